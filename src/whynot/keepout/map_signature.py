"""Extracts a map's signature, a coarse copy of its walls and free space, and compares it with another map."""

from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from whynot.mapping.grid import FREE, OCCUPIED, UNKNOWN, GridMap, Mask, Point, compute_bounding_box, inflate_mask
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.resampling import resample_max

RESOLUTION_M = 0.1
MAX_RADIUS_M = 200.0  # A signature is cropped to this distance from the robot, along each axis.
WINDOW_RADIUS_M = 8.0  # Maps are compared this far around a position.
_SEARCH_RADIUS_M = 12.0  # Largest translation that is tried as a better alignment.
_WALL_TOLERANCE_M = 0.2  # Walls this close to each other are the same wall.
_MAX_CLUTTER_LENGTH_M = 0.75  # Smaller obstacles, such as people and chairs, are not walls.
_MIN_WALL_CELLS = 30
_MIN_CONFLICT_CELLS = 20
_MAX_CONFLICT_FRACTION = 0.35
_MAX_RESIDUAL_FRACTION = 0.4  # Of the conflicts, left by an alignment that counts as better.


class MatchResult(Enum):
    MATCH = auto()
    MISMATCH = auto()
    INCONCLUSIVE = auto()  # The maps overlap, but with too few walls to tell.
    DISJOINT = auto()


class _Layers(NamedTuple):
    walls: Mask
    near_walls: Mask
    open_space: Mask  # Free, and near neither a wall nor unknown space.


def extract_signature(raw_map: PlanningMap, center: Point, radius_m: float) -> GridMap:
    """Resample the map around `center` on the signature grid, whose cells are aligned with the map frame."""
    grid = raw_map.grid
    corners = np.clip(grid.corners, np.subtract(center, radius_m), np.add(center, radius_m))
    signature = _make_empty_signature(corners)
    cells = grid.world_to_cells(signature.corners)
    low = np.clip(cells.min(0), 0, np.subtract(grid.cells.shape, 1))
    cropped = grid.crop(low.tolist(), np.clip(cells.max(0) + 1, low + 1, grid.cells.shape).tolist())
    is_free = cropped.cells.view(np.uint8) <= raw_map.settings.free_threshold
    is_wall = cropped.cells >= raw_map.settings.occupied_threshold
    # Ranked, so that a wall outweighs free space, and free space outweighs unknown.
    ranks = resample_max(replace(cropped, cells=is_free + 2 * is_wall.view(np.int8)), signature)
    # The inside of a solid block is unknown to a laser, so only the faces of walls count.
    is_face = (ranks == 2) & inflate_mask(ranks == 1, RESOLUTION_M, RESOLUTION_M)
    signature.cells[ranks == 1], signature.cells[is_face] = FREE, OCCUPIED
    return signature


def merge_signatures(signatures: list[GridMap], center: Point) -> GridMap:
    """Take each cell from the first signature that knows it, within `MAX_RADIUS_M` of `center`."""
    corners = np.concatenate([signature.corners for signature in signatures])
    merged = _make_empty_signature(np.clip(corners, np.subtract(center, MAX_RADIUS_M), np.add(center, MAX_RADIUS_M)))
    for signature in signatures:
        np.copyto(merged.cells, signature.align_to(merged).cells, where=merged.cells == UNKNOWN)
    low, high = compute_bounding_box(merged.cells != UNKNOWN)
    return merged if low == high else merged.crop(low, high)


def has_walls(signature: GridMap) -> bool:
    """Return True if `signature` has enough walls to identify a map."""
    return int(np.count_nonzero(signature.cells == OCCUPIED)) >= _MIN_WALL_CELLS


def compare_signatures(reference: GridMap, window: GridMap, max_shift_m: float) -> MatchResult:
    """Test whether `window` of the live map lies where `reference` has it, to within `max_shift_m`.

    A conflict is a wall cell of either map in the open space of the other. People, doors and furniture cause
    conflicts too, so the maps mismatch only if conflicts are a large fraction of the walls, or if a larger
    translation removes most of them. The second test catches a shift along a corridor, where the side walls agree.
    """
    margin = round(_SEARCH_RADIUS_M / RESOLUTION_M)
    search_area = reference.align_to(window.crop((-margin, -margin), np.add(window.cells.shape, margin).tolist()))
    unshifted = np.s_[margin:-margin, margin:-margin]
    if not ((search_area.cells[unshifted] != UNKNOWN) & (window.cells != UNKNOWN)).any():
        return MatchResult.DISJOINT
    stored, live = _compute_comparison_masks(search_area), _compute_comparison_masks(window)
    pairs = (stored.near_walls, live.walls), (stored.open_space, live.walls), (stored.walls, live.open_space)
    agreement_count, added_count, removed_count = (
        np.count_nonzero(first[unshifted] & second) for first, second in pairs
    )
    if added_count + removed_count < _MIN_CONFLICT_CELLS:
        return MatchResult.MATCH if agreement_count >= _MIN_WALL_CELLS else MatchResult.INCONCLUSIVE

    # The same counts for every translation.
    agreements, additions, removals = (_correlate(*pair) for pair in pairs)
    conflicts = additions + removals
    scores = agreements - conflicts
    offsets_m = np.arange(-margin, margin + 1) * RESOLUTION_M
    is_allowed = np.hypot(offsets_m[:, None], offsets_m) <= max_shift_m
    best_allowed = np.unravel_index(np.where(is_allowed, scores, -np.inf).argmax(), scores.shape)
    best_overall = np.unravel_index(scores.argmax(), scores.shape)
    if conflicts[best_allowed] < _MIN_CONFLICT_CELLS:
        return MatchResult.MATCH if agreements[best_allowed] >= _MIN_WALL_CELLS else MatchResult.INCONCLUSIVE
    is_different = conflicts[best_allowed] > _MAX_CONFLICT_FRACTION * (
        conflicts[best_allowed] + agreements[best_allowed]
    )
    is_shifted = conflicts[best_overall] < _MAX_RESIDUAL_FRACTION * conflicts[best_allowed] and (
        agreements[best_overall] > agreements[best_allowed]
    )
    return MatchResult.MISMATCH if is_different or is_shifted else MatchResult.MATCH


def _make_empty_signature(points: ArrayLike) -> GridMap:
    """Make an unknown signature that covers `points`."""
    indices = np.asarray(points) / RESOLUTION_M
    low, high = np.floor(indices.min(0)), np.floor(indices.max(0)) + 1
    (x, y), (column_count, row_count) = low * RESOLUTION_M, (high - low).astype(int)
    return GridMap(np.full((row_count, column_count), UNKNOWN, np.int8), RESOLUTION_M, (x, y, 0.0))


def _compute_comparison_masks(signature: GridMap) -> _Layers:
    is_occupied = signature.cells == OCCUPIED
    near_walls = inflate_mask(is_occupied, _WALL_TOLERANCE_M, RESOLUTION_M)
    # Beams that graze a distant wall leave gaps in it, so the edge of free space may be a wall too.
    near_unknown = inflate_mask(signature.cells == UNKNOWN, _WALL_TOLERANCE_M, RESOLUTION_M)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(is_occupied.view(np.uint8))
    lengths_m = stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(1) * RESOLUTION_M
    return _Layers(is_occupied & (lengths_m > _MAX_CLUTTER_LENGTH_M)[labels], near_walls, ~(near_walls | near_unknown))


def _correlate(image: Mask, template: Mask) -> NDArray[np.float32]:
    """Count the cells that both have, for each position of `template` inside `image`."""
    return np.rint(cv2.matchTemplate(image.view(np.uint8), template.view(np.uint8), cv2.TM_CCORR))
