"""Semantic labels of a world's cells, inferred from its geometry if the map has none."""

import zlib
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from whynot.errors import InvalidInputError
from whynot.mapping.grid import FREE, Mask, compute_bounding_box, crop_padded, inflate_mask
from whynot.numba_cache import njit
from whynot.simulation.world import LabelGrid, SemanticClass, World, get_floor_mask

_INFERENCE_RESOLUTION_M = 0.1
_MAX_CLUTTER_LENGTH_M = 3.0
_MAX_PARTITION_THICKNESS_M = 0.25
_MAX_DOOR_WIDTH_M = 2.0
_MIN_ROOM_WIDTH_M = 1.2
_MIN_DOOR_NARROWING_M = 0.35  # A door is at least this much narrower than the spaces on both sides.
_MIN_HALLWAY_ASPECT_RATIO = 4.0
_MIN_HALLWAY_NEIGHBOR_COUNT = 5  # A region with this many neighbors is a hallway, whatever its aspect ratio.
_CROP_MARGIN_CELLS = 4


def get_semantic_labels(world: World) -> LabelGrid:
    """Return `world.labels`, or infer them if it is None. Exactly the free cells have a floor label."""
    if world.labels is not None:
        return world.labels
    shape, free_bits = world.grid.cells.shape, np.packbits(world.grid.cells == FREE).tobytes()
    compressed_labels = _infer_compressed_labels(free_bits, shape, world.grid.resolution)
    return np.frombuffer(zlib.decompress(compressed_labels), np.uint8).reshape(shape).copy()


@lru_cache(maxsize=256)
def _infer_compressed_labels(free_bits: bytes, shape: tuple[int, int], resolution_m: float) -> bytes:
    """Cached, because episodes return to a map. With the key and result compressed, an entry takes about 100 kB."""
    free_mask = np.unpackbits(np.frombuffer(free_bits, np.uint8), count=shape[0] * shape[1]).reshape(shape) > 0
    step = max(1, round(_INFERENCE_RESOLUTION_M / resolution_m))
    # A coarse cell is free only if all of its fine cells are, which preserves thin walls.
    coarse_free = cv2.erode(free_mask.view(np.uint8), np.ones((step, step), np.uint8), anchor=(0, 0))[::step, ::step]
    clutter_mask, floor_labels = _infer_labels(np.pad(coarse_free > 0, 1), resolution_m * step)
    solid_labels = np.where(clutter_mask, np.uint8(SemanticClass.CLUTTER), np.uint8(SemanticClass.WALL))
    fine_floor_labels, fine_solid_labels = (
        labels[1:-1, 1:-1].repeat(step, 0).repeat(step, 1)[: len(free_mask), : free_mask.shape[1]]
        for labels in (floor_labels, solid_labels)
    )
    return zlib.compress(np.where(free_mask, fine_floor_labels, fine_solid_labels).tobytes(), level=1)


def crop_to_reachable(labels: LabelGrid, radius_m: float, resolution_m: float) -> LabelGrid:
    """Crop to the largest component that a robot of `radius_m` can traverse, and replace all other floor with wall.

    Raises:
        InvalidInputError: The robot fits nowhere.
    """
    floor_mask = get_floor_mask(labels)
    reachable = _get_largest_component(floor_mask & ~inflate_mask(~floor_mask, radius_m, resolution_m))
    if not reachable.any():
        raise InvalidInputError(f"the map has no free space for a robot of radius {radius_m} m")
    # Grow out to the walls and into the corners, one cell at a time so as not to cross a thin wall.
    for _ in range(round(3 * radius_m / resolution_m)):
        reachable = floor_mask & cv2.dilate(reachable.view(np.uint8), np.ones((3, 3), np.uint8)).view(np.bool_)
    reachable = _get_largest_component(reachable)
    (top, left), (bottom, right) = compute_bounding_box(reachable)
    low = top - _CROP_MARGIN_CELLS, left - _CROP_MARGIN_CELLS
    high = bottom + _CROP_MARGIN_CELLS, right + _CROP_MARGIN_CELLS
    return crop_padded(labels * (reachable | ~floor_mask), low, high, SemanticClass.WALL)


def _get_largest_component(mask: Mask) -> Mask:
    component_count, components = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    return mask if component_count <= 2 else components == np.bincount(np.asarray(components[mask], np.int32)).argmax()


def _infer_labels(free_mask: Mask, resolution_m: float) -> tuple[Mask, LabelGrid]:
    """Return the clutter mask, and the floor label of each cell or of its neighbor. The border must be solid."""
    clutter_mask = _find_clutter(free_mask, resolution_m)
    clearances = cv2.distanceTransform((free_mask | clutter_mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    widths_m = (2 * clearances - 1).clip(0) * resolution_m
    cells = np.flatnonzero(widths_m)
    widths_cm = np.minimum(widths_m.ravel()[cells] * 100, 30_000).astype(np.int16)
    cells_by_width = cells[np.argsort(-widths_cm, kind="stable")]
    regions, max_widths_m = _segment_by_watershed(widths_m.ravel(), cells_by_width, free_mask.shape[1])
    regions = regions.reshape(free_mask.shape)

    door_mask, adjacent_pairs = np.zeros_like(free_mask), []
    for first, second in ((np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])):
        is_boundary = (regions[first] != regions[second]) & (regions[first] > 0) & (regions[second] > 0)
        door_mask[first] |= is_boundary
        door_mask[second] |= is_boundary
        adjacent_pairs.append(np.sort([regions[first][is_boundary], regions[second][is_boundary]], axis=0))
    neighbor_counts = np.bincount(np.unique(np.hstack(adjacent_pairs), axis=1).ravel(), minlength=len(max_widths_m))
    areas_m2 = np.bincount(regions.ravel(), minlength=len(max_widths_m)) * resolution_m**2
    is_elongated = areas_m2 > _MIN_HALLWAY_ASPECT_RATIO * max_widths_m**2
    is_hallway = is_elongated | (neighbor_counts >= _MIN_HALLWAY_NEIGHBOR_COUNT)
    labels = np.where(is_hallway, np.uint8(SemanticClass.HALLWAY), np.uint8(SemanticClass.ROOM)).take(regions)
    labels[door_mask] = SemanticClass.DOOR
    labels[regions == 0] = np.iinfo(np.uint8).max
    neighbor_labels = np.minimum(cv2.erode(labels, np.ones((3, 3), np.uint8)), np.uint8(SemanticClass.ROOM))
    return clutter_mask, np.where(regions > 0, labels, neighbor_labels)


def _find_clutter(free_mask: Mask, resolution_m: float) -> Mask:
    """Return the small free-standing obstacles, except thin ones, which are wall segments between two doors."""
    _, components, stats, _ = cv2.connectedComponentsWithStats((~free_mask).view(np.uint8))
    lengths_m = stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1) * resolution_m
    areas_m2 = stats[:, cv2.CC_STAT_AREA] * resolution_m**2
    is_partition = (lengths_m > 1) & (areas_m2 < _MAX_PARTITION_THICKNESS_M * lengths_m)
    is_clutter = (lengths_m <= _MAX_CLUTTER_LENGTH_M) & ~is_partition
    is_clutter[[0, components[0, 0]]] = False
    return is_clutter.take(np.asarray(components, np.int32))


@njit(cache=True)
def _segment_by_watershed(
    widths_m: NDArray[np.floating], cells_by_width: NDArray[np.intp], column_count: int
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Grow regions from their widest cells, and merge two where they meet, unless they meet at a door.

    Args:
        widths_m: The width of the free space at each cell of the flattened grid.
        cells_by_width: The flat indices of the free cells, widest first.

    Returns:
        The region id of each flattened cell (0 if solid), and the maximum width of each region.
    """
    regions, parents, max_widths_m = np.zeros(len(widths_m), np.int32), [0], [0.0]
    for cell in cells_by_width:
        width_m, region, best_width_m = widths_m[cell], 0, 0.0
        for neighbor in (cell - 1, cell + 1, cell - column_count, cell + column_count):
            if regions[neighbor] and widths_m[neighbor] > best_width_m:
                region, best_width_m = _find_root(parents, regions[neighbor]), widths_m[neighbor]
        if not region:
            region = len(parents)
            parents.append(region)
            max_widths_m.append(float(width_m))
        for neighbor in (cell - 1, cell + 1, cell - column_count, cell + column_count):
            other = _find_root(parents, regions[neighbor])
            if other and other != region:
                room_width_m = min(max_widths_m[region], max_widths_m[other])
                if (
                    width_m > _MAX_DOOR_WIDTH_M
                    or room_width_m < _MIN_ROOM_WIDTH_M
                    or room_width_m - width_m < _MIN_DOOR_NARROWING_M
                ):
                    # Keep the lower id, whose region started at the wider cell.
                    region, other = min(region, other), max(region, other)
                    parents[other] = region
        regions[cell] = region
    for cell in cells_by_width:
        regions[cell] = _find_root(parents, regions[cell])
    return regions, np.array(max_widths_m)


@njit(cache=True, inline="always")
def _find_root(parents: list[int], start: int) -> int:
    """Return the root of `start` in a union-find forest, with path halving."""
    region = int(start)
    while parents[region] != region:
        parents[region] = parents[parents[region]]
        region = parents[region]
    return region
