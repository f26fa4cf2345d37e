"""Procedural buildings: a floor plan, then its walls, doors, pillars and furniture. Lengths are in cells."""

from collections import defaultdict
from enum import IntEnum
from typing import NamedTuple

import cv2
import numpy as np

from whynot.simulation.generation.floor_plan import FloorPlan, Space, sample_floor_plan
from whynot.simulation.generation.furniture import CLEARANCE_M, add_boxes, add_furniture
from whynot.simulation.semantic_labels import crop_to_reachable
from whynot.simulation.world import LabelGrid, SemanticClass, World

_RESOLUTION_M = 0.1
_MIN_DOOR_WIDTH_CELLS = 8
_MAX_DOOR_WIDTH_CELLS = 18
_LARGE_ROOM_AREA_CELLS = 4500


class _Partition(NamedTuple):
    """A straight wall between two spaces, after row `line`, or after column `line` if it is vertical."""

    is_vertical: bool
    line: int
    start: int
    end: int
    space_before: int
    space_after: int


class _DoorKind(IntEnum):
    """What a door would connect, from the most to the least preferred."""

    FRONT = 0
    WITHIN_SUITE = 1
    BACK_OF_SUITE = 2
    BETWEEN_NEIGHBORS = 3


def generate_building(seed: int) -> World:
    """Generate one floor of an office, school or laboratory, all reachable by a robot of radius `CLEARANCE_M`."""
    rng = np.random.default_rng(seed)
    plan = sample_floor_plan(rng)
    wall_thickness = int(rng.choice([1, 2, 3, 4], p=[0.45, 0.33, 0.15, 0.07]))
    labels = _rasterize_plan(plan, wall_thickness)
    door_width = int(rng.integers(_MIN_DOOR_WIDTH_CELLS, 12))
    p_alcove = rng.choice([0, 0.1, 0.7], p=[0.6, 0.25, 0.15])
    for partition in _select_door_partitions(plan, wall_thickness, rng):
        _cut_door(labels, plan, partition, wall_thickness, door_width, bool(rng.random() < p_alcove), rng)
    labels = crop_to_reachable(labels, CLEARANCE_M, _RESOLUTION_M)
    if rng.random() < 0.4:
        _add_pillars(labels, rng)
    if rng.random() < 0.7:
        add_furniture(labels, _RESOLUTION_M, rng.triangular(0.03, 0.25, 1.0), rng)
    return World.from_labels(f"building:{seed}", labels, _RESOLUTION_M)


def _rasterize_plan(plan: FloorPlan, wall_thickness: int) -> LabelGrid:
    """Label each cell by its space, with a wall along every boundary between spaces."""
    labels = np.array([space.label for space in plan.spaces], np.uint8).take(plan.space_ids)
    kernel, anchor = np.ones((wall_thickness + 1, wall_thickness + 1), np.uint8), (wall_thickness // 2,) * 2
    labels[cv2.morphologyEx(plan.space_ids, cv2.MORPH_GRADIENT, kernel, anchor=anchor) > 0] = SemanticClass.WALL
    return labels


def _find_partitions(plan: FloorPlan, min_length: int) -> list[_Partition]:
    partitions = []
    for is_vertical, space_ids in ((False, plan.space_ids), (True, np.ascontiguousarray(plan.space_ids.T))):
        flat_ids, width = space_ids.ravel(), space_ids.shape[1]
        cells = np.flatnonzero(flat_ids[:-width] != flat_ids[width:])
        # The key is constant along a run of consecutive cells between the same two spaces.
        run_keys = np.stack([cells - np.arange(len(cells)), flat_ids[cells], flat_ids[cells + width]])
        run_starts = np.flatnonzero(np.diff(run_keys, prepend=-1).any(axis=0))
        run_lengths = np.diff(run_starts, append=len(cells))
        for cell, length in zip(cells[run_starts].tolist(), run_lengths.tolist(), strict=True):
            (line, start), sides = divmod(cell, width), (int(flat_ids[cell]), int(flat_ids[cell + width]))
            if length >= min_length and all(plan.spaces[side].label != SemanticClass.WALL for side in sides):
                partitions.append(_Partition(is_vertical, line, start, start + length, *sides))
    return partitions


def _select_door_partitions(plan: FloorPlan, wall_thickness: int, rng: np.random.Generator) -> list[_Partition]:
    """Select a minimum spanning tree of doors by `_DoorKind`, and random extra ones. A partition may occur twice."""
    partitions_by_pair = defaultdict(list)
    for partition in _find_partitions(plan, _MIN_DOOR_WIDTH_CELLS + 2 * wall_thickness + 2):
        partitions_by_pair[frozenset((partition.space_before, partition.space_after))].append(partition)
    p_second_door = rng.uniform(0.05, 0.7)
    p_loop_by_kind = (1.0, rng.uniform(0, 0.3), rng.uniform(0, 0.6), rng.choice([0.01, 0.06, 0.15, 0.35]))
    kinds = {pair: _classify_door(*(plan.spaces[side] for side in pair)) for pair in partitions_by_pair}
    components, selected = np.arange(len(plan.spaces)), []
    for pair in sorted(partitions_by_pair, key=lambda pair: kinds[pair] + rng.random()):
        first, second = pair
        if components[first] == components[second] and rng.random() >= p_loop_by_kind[kinds[pair]]:
            continue
        components[components == components[first]] = components[second]
        candidates = partitions_by_pair[pair]
        rng.shuffle(candidates)
        selected.append(candidates[0])
        is_large = max(plan.spaces[side].area for side in pair) > _LARGE_ROOM_AREA_CELLS
        second_door_weight = 1 if is_large else 0.4 * (len(candidates) > 1)
        if kinds[pair] == _DoorKind.FRONT and rng.random() < p_second_door * second_door_weight:
            selected.append(candidates[-1])
    return selected


def _classify_door(first: Space, second: Space) -> _DoorKind:
    if SemanticClass.HALLWAY in (first.label, second.label):
        return _DoorKind.BACK_OF_SUITE if first.is_inner or second.is_inner else _DoorKind.FRONT
    if first.suite_id == second.suite_id and not (first.is_inner and second.is_inner):
        return _DoorKind.WITHIN_SUITE
    return _DoorKind.BETWEEN_NEIGHBORS


def _cut_door(
    labels: LabelGrid,
    plan: FloorPlan,
    partition: _Partition,
    wall_thickness: int,
    width: int,
    is_recessed: bool,
    rng: np.random.Generator,
) -> None:
    view = labels.T if partition.is_vertical else labels
    before, after = plan.spaces[partition.space_before], plan.spaces[partition.space_after]
    if rng.random() < (0.35 if max(before.area, after.area) > _LARGE_ROOM_AREA_CELLS else 0.06):
        width = int(rng.integers(13, _MAX_DOOR_WIDTH_CELLS + 1))
    first, last = partition.start + wall_thickness + 1, partition.end - wall_thickness - 1
    width = min(width, last - first)
    # Most doors are near a corner of their room.
    left = first + round((last - first - width) * rng.beta(0.5, 0.5))
    top = partition.line + 1 - (wall_thickness + 1) // 2
    if (view[top, left - 1 : left + width + 1] == SemanticClass.DOOR).any():
        return
    if is_recessed and before.label != after.label:
        room_view = view[top:] if after.label == SemanticClass.ROOM else view[top + wall_thickness - 1 :: -1]
        if _cut_alcove(room_view, left, width, wall_thickness, int(rng.integers(5, 11))):
            return
    view[top : top + wall_thickness, left : left + width] = SemanticClass.DOOR


def _cut_alcove(view: LabelGrid, left: int, width: int, wall_thickness: int, depth: int) -> bool:
    """Recess a door from the hallway, and return False if it does not fit. The first rows of `view` are the wall."""
    columns = slice(left - 1 - wall_thickness, left + width + 1 + wall_thickness)
    neighborhood = view[: depth + wall_thickness + 12, max(columns.start - 9, 0) : columns.stop + 9]
    room_side = view[wall_thickness : len(neighborhood), columns]
    if (neighborhood == SemanticClass.DOOR).any() or (room_side != SemanticClass.ROOM).any():
        return False
    view[: depth + wall_thickness, columns] = SemanticClass.WALL
    view[:depth, left - 1 : left + width + 1] = SemanticClass.HALLWAY
    view[depth : depth + wall_thickness, left : left + width] = SemanticClass.DOOR
    return True


def _add_pillars(labels: LabelGrid, rng: np.random.Generator) -> None:
    axes = [np.arange(rng.integers(50), length, rng.integers(45, 85)) for length in labels.shape]
    cells = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    sizes = np.full_like(cells, rng.integers(3, 8))
    add_boxes(labels, _RESOLUTION_M, SemanticClass.WALL, cells, sizes, np.zeros(len(cells), np.bool_), rng)
