"""Regions that the robot must not enter: never-go zones, a boundary, and keepout masks.

Start at `regions` for the types and `overlay` for their effect on planning. `zone_store` persists the zones, and
`map_verifier` checks that they belong to the current map.
"""
