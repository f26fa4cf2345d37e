"""Divides a panorama and a map into square patches, and masks them with baseline values."""

import math
from copy import copy
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from whynot.estimation.protocol import Observation, Panorama
from whynot.mapping.grid import UNKNOWN, Floats, Mask
from whynot.mapping.planning_map import PlanningMap

PatchLabels = NDArray[np.int64]

_MIN_MAP_PATCH_SIZE_M = 1.0
_MAP_EQUIVALENT_SIZE_PX = 192  # The known map gets as many patches as a square image of this side would.


class PatchGrid:
    """The patches of the panorama from which a subgoal is estimated, followed by those of the known map.

    A masked map patch is unknown space, and a masked panorama patch shows `baseline_panorama`.

    Attributes:
        pixel_labels: The patch index of each pixel of the panorama.
        cell_labels: The patch index of each cell of the grid, or `patch_count` for a cell that is never masked.
        map_patch_size_cells: It grows with `panorama_patch_size_px`, and with the known area.
    """

    def __init__(self, observation: Observation, subgoal_id: int, panorama_patch_size_px: int) -> None:
        self._observation, self.panorama_patch_size_px = observation, panorama_patch_size_px
        self.view, self.grid = observation.views.get(subgoal_id), observation.terrain.grid
        self.panorama: Panorama = self.view.panorama if self.view else np.zeros((0, 0, 3), np.uint8)
        self.baseline_panorama = _make_baseline_panorama(self.panorama) if self.view else self.panorama
        self.pixel_labels = _label_squares(self.panorama.shape[:2], panorama_patch_size_px)
        self.panorama_patch_count = int(self.pixel_labels.max(initial=-1)) + 1

        known_mask = self.grid.cells != UNKNOWN
        size_cells = math.sqrt(np.count_nonzero(known_mask)) * panorama_patch_size_px / _MAP_EQUIVALENT_SIZE_PX
        self.map_patch_size_cells = math.ceil(max(_MIN_MAP_PATCH_SIZE_M / self.grid.resolution, size_cells))
        square_labels = _label_squares(known_mask.shape, self.map_patch_size_cells)
        has_known_cells = np.bincount(square_labels[known_mask], minlength=square_labels.max() + 1) > 0
        self.patch_count = self.panorama_patch_count + int(has_known_cells.sum())
        patch_indices = self.panorama_patch_count + has_known_cells.cumsum() - 1
        self.cell_labels: PatchLabels = np.where(has_known_cells, patch_indices, self.patch_count)[square_labels]

    def shares_panorama(self, subgoal_id: int) -> bool:
        """Return True if that subgoal is estimated from this panorama."""
        view = self._observation.views.get(subgoal_id)
        return view is not None and view.panorama is self.panorama

    def randomize_baseline(self, rng: np.random.Generator) -> "PatchGrid":
        """Return a copy whose baseline is the panorama itself, rotated by a random yaw."""
        patches = copy(self)
        if self.view:
            width = self.panorama.shape[1]
            patches.baseline_panorama = np.roll(self.panorama, rng.integers(width // 8, width - width // 8), axis=1)
        return patches

    def mask_observation(self, visible_mask: Mask) -> Observation:
        """Return the observation with each patch masked for which `visible_mask` is False."""
        is_masked = np.append(~visible_mask, False)
        planning_map, views = self._observation.terrain, self._observation.views
        if self.view and is_masked[: self.panorama_patch_count].any():
            panorama = np.where(is_masked[self.pixel_labels, None], self.baseline_panorama, self.panorama)
            masked_view = self.view._replace(panorama=panorama)
            views = {
                subgoal_id: masked_view if self.shares_panorama(subgoal_id) else view
                for subgoal_id, view in views.items()
            }
        if is_masked[self.panorama_patch_count :].any():
            planning_map = _mask_planning_map(planning_map, is_masked[self.cell_labels])
        return Observation(planning_map, views)

    def label_blocks(self) -> PatchLabels:
        """Group the patches into blocks of 2 by 2. Return each patch's block index, counted from 0 without gaps."""
        block_labels = np.zeros(self.patch_count + 1, np.int64)  # The last is for the cells that are never masked.
        for labels, stride in (
            (self.pixel_labels, self.panorama_patch_size_px),
            (self.cell_labels, self.map_patch_size_cells),
        ):
            patch_indices = labels[::stride, ::stride]
            block_labels[patch_indices] = block_labels.max() + 1 + _label_squares(patch_indices.shape, 2)
        return np.unique(block_labels[:-1], return_inverse=True)[1]

    def arrange_on_panorama(self, scores: Floats) -> Floats:
        """Return the panorama's scores as (rows, columns) from the top left. It is empty without a panorama."""
        stride = self.panorama_patch_size_px
        return scores[self.pixel_labels[::stride, ::stride]]

    def arrange_on_map(self, scores: Floats) -> Floats:
        """Return the map's scores as (rows, columns) from the grid's origin, with 0 for unknown space."""
        stride = self.map_patch_size_cells
        return np.append(scores, 0.0)[self.cell_labels[::stride, ::stride]]


def _mask_planning_map(planning_map: PlanningMap, cell_mask: Mask) -> PlanningMap:
    """Return a copy in which the cells of `cell_mask` are unknown. Reachability and distances keep their values."""
    masked_map = copy(planning_map)
    # These are cached properties, which would otherwise be computed from the masked grid.
    masked_map.reachable = planning_map.reachable
    masked_map.unseen_distance_field = planning_map.unseen_distance_field
    masked_map.reachable_goal = planning_map.reachable_goal
    masked_map.obstacles = planning_map.obstacles & ~cell_mask
    masked_map.free = planning_map.free & ~cell_mask
    masked_map.blocked = planning_map.blocked & ~cell_mask
    masked_map.grid = replace(planning_map.grid, cells=np.where(cell_mask, np.int8(UNKNOWN), planning_map.grid.cells))
    return masked_map


def _make_baseline_panorama(panorama: Panorama) -> Panorama:
    """Make a featureless panorama: each row's median chroma, with its median luma over a window of 90 degrees.

    A blur would keep the color of a mark on the floor, and black is out of distribution.
    """
    ycrcb = cv2.cvtColor(panorama, cv2.COLOR_RGB2YCrCb)
    step_px = panorama.shape[1] // 64
    ycrcb[..., 0] = np.median([np.roll(ycrcb[..., 0], shift * step_px, axis=1) for shift in range(-8, 9)], axis=0)
    ycrcb[..., 1:] = np.median(ycrcb[..., 1:], axis=1, keepdims=True)
    return np.asarray(cv2.cvtColor(ycrcb, cv2.COLOR_YCrCb2RGB), np.uint8)


def _label_squares(shape: tuple[int, ...], side: int) -> PatchLabels:
    """Label each element of a 2D array with the row-major index of its `side` by `side` square."""
    rows, columns = (np.arange(length) // side for length in shape)
    return rows[:, None] * math.ceil(shape[1] / side) + columns
