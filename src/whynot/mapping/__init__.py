"""Builds an occupancy grid from scans or a map file, and finds its subgoals and the distances between them.

Start at `grid`, then `planning_map` and `subgoals`. Scans enter at `laser_mapper` or `fused_map`, files at `map_io`.
"""
