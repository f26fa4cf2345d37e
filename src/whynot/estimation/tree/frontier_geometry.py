"""Measures each subgoal's whole frontier in its map crop. The subgoal itself is next to a wall, and says less."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whynot.estimation.crop_transformer.crops import CROP_SIZE_PX, FRONTIER_INTENSITY, PATH_CHANNEL
from whynot.mapping.distance_field import GridGraph
from whynot.mapping.grid import Floats, Mask
from whynot.numba_cache import njit

Fractions = NDArray[np.float32]  # Of each pixel's area.

_DIRECTIONS = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])  # In (row, column): along, across, and their opposites.
_MAX_BLOCKED_FRACTION = 0.65  # A pixel above this stops a ray.


class CrossingLine(NamedTuple):
    """Arrays over n subgoals: a wall-aligned line through the frontier, like the center line of a corridor."""

    free_length_m: Floats  # Behind the frontier.
    unseen_length_m: Floats  # Beyond the frontier, up to a wall.
    direction: NDArray[np.int64]  # Shape (n, 2): along and across.


class FrontierGeometry:
    """Geometry of n subgoals at one crop scale.

    Args:
        crops: Shape (n, height, width, channels).
        resolution_m: The crops' pixel size.
        goal_offsets_m: Shape (n, 2): along and across, from each subgoal to the goal.
    """

    def __init__(self, crops: NDArray[np.uint8], resolution_m: float, goal_offsets_m: Floats) -> None:
        self._resolution_m = resolution_m
        self.blocked: Fractions = crops[..., 0] * np.float32(1 / 255)
        self.free: Fractions = np.minimum(crops[..., 1] * np.float32(1 / 255), 1 - self.blocked)
        intensities, center = crops[..., PATH_CHANNEL], CROP_SIZE_PX // 2
        self._path_mask = (intensities > 0) & (intensities < FRONTIER_INTENSITY)
        rows, columns = np.ogrid[:CROP_SIZE_PX, :CROP_SIZE_PX]
        goal_column, goal_row = np.floor(goal_offsets_m.T / resolution_m + CROP_SIZE_PX / 2 + 1e-3)[..., None, None]
        # The goal is drawn with the frontier's intensity.
        self._frontier_mask = (intensities == FRONTIER_INTENSITY) & ~((rows == goal_row) & (columns == goal_column))
        self._frontier_mask[:, center, center] = True
        in_row_range = (rows >= center) & (rows <= np.maximum(goal_row, center))
        self._goal_box_mask = in_row_range & (columns >= center) & (columns <= np.maximum(goal_column, center))

    @property
    def bounding_box_sides_m(self) -> Floats:
        """The shorter and the longer side of the frontier's bounding box, shape (2, n)."""
        projections = [self._frontier_mask.any(axis) for axis in (1, 2)]
        sides_px = [CROP_SIZE_PX - 1 - mask[:, ::-1].argmax(1) - mask.argmax(1) for mask in projections]
        return np.sort(sides_px, 0) * self._resolution_m

    @property
    def blocked_fraction_toward_goal(self) -> Floats:
        """The blocked fraction of the box between the subgoal and the goal."""
        return (self.blocked * self._goal_box_mask).sum((1, 2)) / self._goal_box_mask.sum((1, 2))

    @property
    def free_path_length_m(self) -> Floats:
        """The length of the path to the goal that crosses known free space."""
        return np.asarray((self.free * self._path_mask).sum((1, 2)) * self._resolution_m)

    def find_crossing_line(self) -> CrossingLine:
        """Return the line with the greatest product of free length behind and unseen length beyond."""
        free_px, unseen_px, direction_indices = _find_best_lines(self.blocked, self.free, self._frontier_mask)
        directions = _DIRECTIONS[direction_indices, ::-1]
        return CrossingLine(free_px * self._resolution_m, unseen_px * self._resolution_m, directions)

    def compute_unseen_areas(self, radii_m: Sequence[float]) -> list[Floats]:
        """Return the square meters of unseen space within each path distance of the frontier."""
        return self._compute_areas((self.blocked + self.free < 0.5) & (self.blocked < 0.4), radii_m)

    def compute_free_areas(self, radii_m: Sequence[float]) -> list[Floats]:
        """Return the square meters of known free space within each path distance of the frontier."""
        return self._compute_areas(self.free > 0.6, radii_m)

    def _compute_areas(self, traversable: Mask, radii_m: Sequence[float]) -> list[Floats]:
        # One search serves all the crops, stacked vertically with impassable borders.
        traversable, sources = (
            np.pad(mask, ((0, 0), (1, 1), (1, 1))).reshape(-1, CROP_SIZE_PX + 2)
            for mask in (traversable | self._frontier_mask, self._frontier_mask)
        )
        field = GridGraph(traversable, self._resolution_m).compute_distances(np.argwhere(sources))
        distance_units = field.distance_units.reshape(len(self.blocked), -1)
        return [
            np.asarray((distance_units < round(radius_m / field.graph.unit_m)).sum(1) * self._resolution_m**2)
            for radius_m in radii_m
        ]


@njit(cache=True)
def _find_best_lines(
    blocked: Fractions, free: Fractions, frontier_mask: Mask
) -> tuple[NDArray, NDArray, NDArray[np.int64]]:
    """Return each crop's best free length and unseen length in pixels, and the index of that line's direction."""
    count = len(blocked)
    best_free_px, best_unseen_px, best_directions = np.zeros(count), np.zeros(count), np.zeros(count, np.int64)
    for index, row, column in np.argwhere(frontier_mask):
        for direction, (row_step, column_step) in enumerate(_DIRECTIONS):
            free_px = _cast_ray(blocked[index], free[index], row, column, -row_step, -column_step)[0]
            unseen_px = _cast_ray(blocked[index], free[index], row, column, row_step, column_step)[1]
            if (free_px + 0.1) * (unseen_px + 0.1) > (best_free_px[index] + 0.1) * (best_unseen_px[index] + 0.1):
                best_free_px[index], best_unseen_px[index], best_directions[index] = free_px, unseen_px, direction
    return best_free_px, best_unseen_px, best_directions


@njit(cache=True)
def _cast_ray(
    blocked: Fractions, free: Fractions, row: int, column: int, row_step: int, column_step: int
) -> tuple[float, float]:
    """Return the free length and the remaining length in pixels, up to a wall or the crop's edge."""
    free_px = total_px = 0.0
    while 0 <= row < CROP_SIZE_PX and 0 <= column < CROP_SIZE_PX and blocked[row, column] <= _MAX_BLOCKED_FRACTION:
        free_px, total_px = free_px + free[row, column], total_px + 1
        row, column = row + row_step, column + column_step
    return free_px, total_px - free_px
