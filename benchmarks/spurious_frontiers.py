"""Count the spurious subgoals on real laser logs: frontiers of space that the laser has already swept.

python benchmarks/spurious_frontiers.py ../shared/data/logs/*.log.gz
"""

from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import typer

from whynot.mapping.fused_map import FusedMap
from whynot.mapping.grid import GridMap, Mask, Pose, inflate_mask
from whynot.mapping.laser_mapper import LaserMapper
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.scan import Scan
from whynot.mapping.subgoals import find_subgoals
from whynot.replay.factory import open_log
from whynot.replay.log import SensorFrame, SkipLog, Sources
from whynot.simulation.fake_slam import FakeSlam

_MAP_NAMES = "own", "SLAM, shared", "SLAM only"
_SAMPLES_PER_LOG = 12
_MAX_UNSWEPT_DISTANCE_M = 0.5  # From a true frontier to space that has not been swept.
_DISTANT_GOAL = 1000.0, 0.0  # Outside every map, so that any frontier may lead to it.


def compute_swept_mask(scans: list[Scan], grid: GridMap) -> Mask:
    """Rasterize the wedges between adjacent beams, each out to the shorter of its two ranges."""
    mask = np.zeros(grid.cells.shape, np.uint8)
    for scan in scans:
        ranges_m = np.where(scan.has_return, scan.ranges, 0)
        wedge_ranges_m = np.minimum(ranges_m[1:], ranges_m[:-1]).repeat(2)
        bearings = scan.angles.repeat(2)[1:-1] + scan.pose[2]
        outline = scan.pose[:2] + wedge_ranges_m[:, None] * np.column_stack([np.cos(bearings), np.sin(bearings)])
        cells = np.floor(grid.world_to_grid(np.vstack([scan.pose[:2], outline])))
        cv2.fillPoly(mask, [cells[:, ::-1].astype(np.int32)], (1,))
    return mask.view(np.bool_)


def count_subgoals(grid: GridMap, pose: Pose, scans: list[Scan]) -> Counter[str]:
    """Return the "total" and the "spurious" number of subgoals on a map that was built from `scans`."""
    planning_map = PlanningMap(grid, pose, _DISTANT_GOAL)
    unswept = (planning_map.grid.cells < 0) & ~planning_map.blocked & ~compute_swept_mask(scans, planning_map.grid)
    near_unswept = inflate_mask(unswept, _MAX_UNSWEPT_DISTANCE_M, grid.resolution)
    frontiers = [planning_map.grid.world_to_cells(subgoal.frontier) for subgoal in find_subgoals(planning_map)]
    return Counter(total=len(frontiers), spurious=sum(not near_unswept[tuple(cells.T)].any() for cells in frontiers))


def count_subgoals_in_log(frames: list[SensorFrame]) -> dict[str, Counter[str]]:
    """Count subgoals on `LaserMapper`'s map, and on the fake SLAM's map fused with and without `is_shared`."""
    scans, final_mapper, laser_mapper = [frame.scan for frame in frames], LaserMapper(), LaserMapper()
    for scan in scans:
        final_mapper.add(scan)
    slam = FakeSlam(final_mapper.grid, np.random.default_rng(0))
    fused_maps = [FusedMap(final_mapper.grid.crop((-1, -1), (0, 0)), is_shared=shared) for shared in (True, False)]
    mappers = dict(zip(_MAP_NAMES, (laser_mapper, *fused_maps), strict=True))
    counts = {name: Counter[str]() for name in _MAP_NAMES}
    sampled_frame_counts = np.linspace(0, len(scans), _SAMPLES_PER_LOG + 1, dtype=int)[1:]
    for frame_count, frame in enumerate(frames, 1):
        for mapper in mappers.values():
            mapper.add(frame.scan)
        slam.add_scan(frame.scan, frame.pose)
        if frame_count in sampled_frame_counts:
            for fused_map in fused_maps:
                fused_map.update_slam_map(slam.grid)
            for name, mapper in mappers.items():
                counts[name] += count_subgoals(mapper.grid, frame.pose, scans[:frame_count])
    return counts


def print_counts(label: str, counts: dict[str, Counter[str]]) -> None:
    print(label, *(f"{name}: {count['spurious']} of {count['total']}" for name, count in counts.items()), sep="\t")


def main(log_paths: list[Path]) -> None:
    totals = {name: Counter[str]() for name in _MAP_NAMES}
    for path in log_paths:
        with TemporaryDirectory() as temp_directory:
            counts = count_subgoals_in_log(list(open_log(path, Path(temp_directory), Sources()).read_frames(SkipLog())))
        totals = {name: totals[name] + counts[name] for name in totals}
        print_counts(path.name, counts)
    print_counts("all", totals)


if __name__ == "__main__":
    typer.run(main)
