"""Data augmentation for floor plans, so that a few real buildings give many training worlds."""

import math

import cv2
import numpy as np

from whynot.mapping.grid import Floats
from whynot.simulation.generation.furniture import add_furniture
from whynot.simulation.semantic_labels import crop_to_reachable, get_semantic_labels
from whynot.simulation.world import LabelGrid, SemanticClass, World, get_floor_mask

_MAX_STRETCH_FACTOR = 1.3
_FINE_RESOLUTION_M = 0.05
_COARSE_RESOLUTION_M = 0.1
_MAX_FINE_CELL_COUNT = 4_000_000
_ROBOT_RADIUS_M = 0.25  # Floor that this robot cannot reach is removed.
_MIN_RETAINED_FLOOR_FRACTION = 0.85  # After doors are closed or narrowed.
_NEW_DOOR_WIDTH_M = 1.0
_NEW_DOOR_CLEARANCE_M = 0.8  # Depth of free floor on each side.
_MAX_NEW_DOOR_WALL_THICKNESS_M = 0.4
_ATTEMPTS_PER_NEW_DOOR = 40


def augment_world(world: World, rng: np.random.Generator, *, allow_fine_cells: bool = True) -> World:
    """Mirror and stretch `world`, and at random rotate it, roughen its walls, add furniture or change its doors.

    The result has the same name but its own frame, so positions in `world` are not valid in it.

    Args:
        allow_fine_cells: If False, the walls are not roughened, and the result has cells of 0.1 m.
    """
    resolution_m = world.grid.resolution
    source_labels = np.pad(get_semantic_labels(world), 1)
    if rng.random() < 0.3:
        source_labels = close_doors(source_labels, resolution_m, rng)
    if rng.random() < 0.3:
        open_doors(source_labels, resolution_m, int(rng.integers(1, 7)), rng)

    stretch, mirror = _MAX_STRETCH_FACTOR ** rng.uniform(-1, 1, 2), rng.choice([-1, 1], 2)
    angle = rng.uniform(0, math.tau) if rng.random() < 0.2 else rng.integers(2) * math.pi / 2
    upsampling = resolution_m / _FINE_RESOLUTION_M
    can_roughen = allow_fine_cells and upsampling > 1 and source_labels.size * upsampling**2 < _MAX_FINE_CELL_COUNT
    is_rough = rng.random() < 0.5 and can_roughen
    output_resolution_m = _FINE_RESOLUTION_M if is_rough else resolution_m if allow_fine_cells else _COARSE_RESOLUTION_M
    scale, resolution_m = resolution_m / output_resolution_m, output_resolution_m
    matrix = scale * np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]) * mirror
    # Shrinking can make the doors too narrow to pass. In that case, stretch by the reciprocal factors.
    for factors in (stretch, np.maximum(stretch, 1 / stretch)):
        warped = warp_labels(source_labels, matrix * factors)
        if is_rough:
            _roughen_walls(warped, rng)
        labels = crop_to_reachable(warped, _ROBOT_RADIUS_M, resolution_m)
        if get_floor_mask(labels).sum() >= _MIN_RETAINED_FLOOR_FRACTION * get_floor_mask(warped).sum():
            break
    if rng.random() < 0.35:
        add_furniture(labels, resolution_m, rng.uniform(0.05, 0.6), rng)
    return World.from_labels(world.name, labels, resolution_m, is_guided=world.is_guided)


def warp_labels(labels: LabelGrid, matrix: Floats) -> LabelGrid:
    """Apply the 2x2 linear map `matrix` to (column, row) coordinates, without opening a gap in any wall."""
    row_count, column_count = labels.shape
    corners = np.array([(0, 0), (column_count, 0), (0, row_count), (column_count, row_count)]) @ matrix.T
    affine = np.column_stack([matrix, 4 - corners.min(axis=0)])
    size = np.ceil(np.ptp(corners, axis=0)).astype(int) + 8
    warped = np.asarray(cv2.warpAffine(labels, affine, size.tolist(), flags=cv2.INTER_NEAREST), np.uint8)
    # Nearest-neighbor sampling can miss a thin wall, so redraw the contours of all solid cells as 4-connected lines.
    contours, _ = cv2.findContours((~get_floor_mask(labels)).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    lines = [cv2.transform(contour.astype(np.float32), affine).round().astype(np.int32) for contour in contours]
    contour_image = cv2.polylines(np.zeros_like(warped), lines, True, (1,), lineType=cv2.LINE_4)
    gap_mask = (contour_image > 0) & get_floor_mask(warped)
    near_clutter = cv2.dilate((warped == np.uint8(SemanticClass.CLUTTER)).view(np.uint8), np.ones((3, 3), np.uint8))
    warped[gap_mask] = np.where(near_clutter[gap_mask], SemanticClass.CLUTTER, SemanticClass.WALL)
    return warped


def close_doors(labels: LabelGrid, resolution_m: float, rng: np.random.Generator) -> LabelGrid:
    """Return a copy with a few doors replaced by wall, or `labels` if too much floor would become unreachable."""
    component_count, door_ids = cv2.connectedComponents((labels == np.uint8(SemanticClass.DOOR)).view(np.uint8))
    is_retained = np.append(True, rng.random(component_count - 1) > rng.uniform(0.03, 0.2))
    closed_labels = labels * is_retained.take(door_ids)
    area_before, area_after = (
        get_floor_mask(crop_to_reachable(variant, _ROBOT_RADIUS_M, resolution_m)).sum()
        for variant in (labels, closed_labels)
    )
    return closed_labels if area_after >= _MIN_RETAINED_FLOOR_FRACTION * area_before else labels


def open_doors(labels: LabelGrid, resolution_m: float, door_count: int, rng: np.random.Generator) -> None:
    """Cut up to `door_count` doors, in place, into thin axis-aligned walls that have free floor on both sides."""
    width, clearance, max_thickness = (
        max(1, round(length_m / resolution_m))
        for length_m in (_NEW_DOOR_WIDTH_M, _NEW_DOOR_CLEARANCE_M, _MAX_NEW_DOOR_WALL_THICKNESS_M)
    )
    remaining_count = door_count
    for _ in range(_ATTEMPTS_PER_NEW_DOOR * door_count):
        view = labels.T if rng.random() < 0.5 else labels
        top, left = rng.integers(view.shape)
        strip = view[top:, left : left + width + 2]
        is_row_free = strip.min(axis=1) >= SemanticClass.HALLWAY
        # The strip must begin with free floor, cross a wall, and reach free floor again.
        transitions = np.flatnonzero(np.diff(is_row_free))[:3] + 1
        if not is_row_free[0] or len(transitions) < 3:
            continue
        wall_start, wall_end, floor_end = transitions
        wall = strip[wall_start:wall_end]
        has_clearance = min(wall_start, floor_end - wall_end) >= clearance
        if has_clearance and len(wall) <= max_thickness and (wall == SemanticClass.WALL).all():
            wall[:, 1:-1] = SemanticClass.DOOR
            remaining_count -= 1
            if not remaining_count:
                return


def _roughen_walls(labels: LabelGrid, rng: np.random.Generator) -> None:
    """Thicken random patches of wall in place, as mapping errors do. Doorways keep their width."""
    kernel = np.ones((3, 3), np.uint8)
    doorways = cv2.dilate((labels == np.uint8(SemanticClass.DOOR)).view(np.uint8), kernel, iterations=4)
    near_wall = cv2.dilate((labels == np.uint8(SemanticClass.WALL)).view(np.uint8), kernel) > doorways
    rows, columns = np.divmod(np.flatnonzero(near_wall & get_floor_mask(labels)), labels.shape[1])
    patch_size = int(rng.integers(3, 9))
    patch_noise = rng.random((len(labels) // patch_size + 1, labels.shape[1] // patch_size + 1), np.float32)
    noise = patch_noise[rows // patch_size, columns // patch_size] + rng.normal(0, 0.2, len(rows))
    becomes_wall = noise < rng.uniform(0.2, 0.5)
    labels[rows[becomes_wall], columns[becomes_wall]] = SemanticClass.WALL
