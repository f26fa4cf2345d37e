"""The materials, lamps and floor marks of a world, shared by the built-in renderer and Gazebo."""

import zlib
from pathlib import PurePath

import cv2
import numpy as np
from numpy.typing import NDArray

from whynot.errors import InvalidInputError
from whynot.mapping.grid import Floats, Mask
from whynot.mapping.paths import compute_cumulative_distances
from whynot.simulation.camera.materials import (
    DOOR_FRAME_ID,
    DOOR_ID,
    FURNITURE_IDS,
    HALLWAY_ID,
    ROOM_IDS,
    WALL_ID,
    MaterialIds,
    Theme,
    sample_palette,
)
from whynot.simulation.semantic_labels import get_semantic_labels
from whynot.simulation.world import LabelGrid, SemanticClass, World

DOOR_FRAME_WIDTH_M = 0.1
MARK_RADIUS_M = 0.2
MARK_SPACING_M = 0.55
BORDER_CELLS = 3  # Wall padding around the map, which terminates every ray.
_LAMP_LENGTH_M = 1.2
_LAMP_WIDTH_M = 0.3


class SceneAppearance:
    """Assigns materials, ceiling lamps and floor marks to a world. Its grids are padded by `BORDER_CELLS`.

    Args:
        seed: Selects the palette, together with the stem of `world.name`.
        guide_path: Shape (n, 2): a path from the start to the goal, marked on the floor only if `world.is_guided`.
    """

    def __init__(
        self, world: World, *, seed: int = 0, guide_path: NDArray | None = None, theme: Theme = "office"
    ) -> None:
        labels = np.pad(get_semantic_labels(world), BORDER_CELLS)
        self.rng = np.random.default_rng([zlib.crc32(PurePath(world.name).stem.encode()), seed])
        self.palette = sample_palette(self.rng, theme)
        self.material_ids = _assign_materials(labels, world.grid.resolution)
        self.lamp_mask = _compute_lamp_mask(labels, world.grid.resolution)
        self.mark_positions = np.empty((0, 2))
        if world.is_guided and guide_path is not None:
            self.mark_positions = _compute_mark_positions(guide_path)


def _assign_materials(labels: LabelGrid, resolution_m: float) -> MaterialIds:
    material_ids = np.where(labels == np.uint8(SemanticClass.HALLWAY), np.uint8(HALLWAY_ID), np.uint8(WALL_ID))
    for label, id_range in ((SemanticClass.ROOM, ROOM_IDS), (SemanticClass.CLUTTER, FURNITURE_IDS)):
        mask = labels == np.uint8(label)
        _, components = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
        material_ids[mask] = id_range.start + components[mask] % len(id_range)
    door_mask = labels == np.uint8(SemanticClass.DOOR)
    near_door = cv2.dilate(door_mask.view(np.uint8), _make_square_kernel(DOOR_FRAME_WIDTH_M, resolution_m)) > 0
    material_ids[near_door & (material_ids == WALL_ID)] = DOOR_FRAME_ID
    material_ids[door_mask] = DOOR_ID
    return material_ids


def _compute_lamp_mask(labels: LabelGrid, resolution_m: float) -> Mask:
    """Return a dashed line along the center of each hallway."""
    hallway = (labels == np.uint8(SemanticClass.HALLWAY)) | (labels == np.uint8(SemanticClass.CLUTTER))
    clearance_m = cv2.distanceTransform(hallway.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_3) * resolution_m
    local_max_m = cv2.dilate(clearance_m, _make_square_kernel(0.5, resolution_m))
    center_line = (clearance_m > local_max_m - _LAMP_WIDTH_M / 2) & (clearance_m > 0.3)
    rows, columns = (np.arange(length) * resolution_m // _LAMP_LENGTH_M % 2 == 0 for length in labels.shape)
    return center_line & (rows[:, None] ^ columns)


def _make_square_kernel(radius_m: float, resolution_m: float) -> NDArray[np.uint8]:
    return np.ones((2 * max(1, round(radius_m / resolution_m)) + 1,) * 2, np.uint8)


def _compute_mark_positions(guide_path: NDArray) -> Floats:
    points = np.asarray(guide_path, np.float64)
    if points.ndim != 2 or points.shape[1] != 2 or not len(points) or not np.isfinite(points).all():
        raise InvalidInputError(f"guide_path must be finite with shape (n, 2) and n >= 1, got {points!r:.80}")
    distances_m = compute_cumulative_distances(points)
    mark_distances_m = np.linspace(0, distances_m[-1], round(distances_m[-1] / MARK_SPACING_M) + 1)
    return np.column_stack([np.interp(mark_distances_m, distances_m, axis) for axis in points.T])
