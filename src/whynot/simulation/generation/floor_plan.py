"""The rooms and hallways of a procedural building, without walls or doors. Lengths are in cells of 0.1 m."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from whynot.mapping.grid import compute_bounding_box, crop_padded
from whynot.simulation.generation.corridors import Corridor, sample_corridors
from whynot.simulation.world import SemanticClass

_MIN_ROOM_WIDTH_CELLS = 19
_MARGIN_CELLS = 220  # Around the corridors; enough for the deepest room.
_HALLWAY_SPACE_ID = 1

_Span = tuple[int, int]
_SpaceIds = NDArray[np.int16]


class Space(NamedTuple):
    """A room, a hallway or a solid block."""

    label: SemanticClass
    suite_id: int = 0  # Rooms of one suite open into each other.
    is_inner: bool = False  # Entered from its suite, even if it borders a hallway.
    area: int = 0


@dataclass(frozen=True)
class FloorPlan:
    space_ids: _SpaceIds  # Each cell's index in `spaces`. Space 0 is solid.
    spaces: list[Space]


def sample_floor_plan(rng: np.random.Generator) -> FloorPlan:
    corridors = sample_corridors(rng)
    builder = _FloorPlanBuilder(rng, corridors)
    for corridor in corridors:
        builder.add_hallway(corridor)
    builder.split_disconnected_hallways()
    for corridor in corridors:
        builder.add_side_rooms(corridor, side=0)
        builder.add_side_rooms(corridor, side=1)
    for corridor in corridors:
        builder.add_end_rooms(corridor)
    (top, left), (bottom, right) = compute_bounding_box(builder.space_ids > 0)
    space_ids = crop_padded(builder.space_ids, (top - 5, left - 5), (bottom + 5, right + 5), 0)
    return FloorPlan(np.ascontiguousarray(np.rot90(space_ids, int(rng.integers(4)))), builder.spaces)


class _FloorPlanBuilder:
    """Builds a floor plan greedily: each new space takes the unassigned cells of its rectangle."""

    def __init__(self, rng: np.random.Generator, corridors: list[Corridor]) -> None:
        endpoints = np.array(
            [
                (position, corridor.center) if corridor.is_vertical else (corridor.center, position)
                for corridor in corridors
                for position in (corridor.start, corridor.end)
            ]
        )
        self._rng = rng
        self._origin = endpoints.min(axis=0) - _MARGIN_CELLS
        self.space_ids = np.zeros(endpoints.max(axis=0) + _MARGIN_CELLS - self._origin, np.int16)
        self.spaces = [Space(SemanticClass.WALL), Space(SemanticClass.HALLWAY)]
        self._suite_count = 0
        self._office_width = int(rng.integers(27, 48))
        self._p_suite = rng.uniform(0, 0.75)
        self._p_solid = rng.choice([0.01, 0.05, 0.12, 0.45], p=[0.35, 0.35, 0.22, 0.08])
        self._p_irregular_width = rng.uniform(0.05, 0.7)
        self._p_irregular_depth = rng.choice([0, 0.15, 0.6])

    def add_hallway(self, corridor: Corridor) -> None:
        """Add the corridor itself, at random with a lobby."""
        across, along = _get_extent(corridor)
        self._get_view(corridor.is_vertical, across, along)[:] = _HALLWAY_SPACE_ID
        if self._rng.random() < 0.25:
            inner_position = int(self._rng.integers(corridor.start, corridor.end))
            position = int(self._rng.choice([corridor.start, inner_position, corridor.end]))
            low, high, backward, forward = self._rng.integers([0, 0, 20, 20], 60)
            lobby_extent = (across[0] - low, across[1] + high), (position - backward, position + forward)
            self._get_view(corridor.is_vertical, *lobby_extent)[:] = _HALLWAY_SPACE_ID

    def split_disconnected_hallways(self) -> None:
        """Make each connected component of hallway a separate space, so that doors will connect them."""
        hallways = self.space_ids.astype(np.uint8)
        component_count, components = cv2.connectedComponents(hallways, connectivity=4, ltype=cv2.CV_16U)
        self.space_ids = components.astype(np.int16)
        self.spaces += [Space(SemanticClass.HALLWAY)] * (component_count - 2)

    def add_side_rooms(self, corridor: Corridor, side: int) -> None:
        """Add a row of rooms along the low (`side` 0) or the high (`side` 1) side of `corridor`."""
        default_depth, rng = corridor.room_depths[side], self._rng
        if not default_depth:
            return
        across, (position, end) = _get_extent(corridor)
        position -= int(rng.choice([0, min(default_depth, 50)]))
        end += int(rng.choice([0, min(default_depth, 50)]))
        default_width = self._office_width if default_depth < 60 else int(default_depth * rng.uniform(0.6, 1.3))
        while position < end:
            width, depth = default_width, default_depth
            if rng.random() < self._p_irregular_width:
                width = int(width * rng.uniform(0.6, 2.2))
            width = max(width, _MIN_ROOM_WIDTH_CELLS + 3)
            if end - position - width < _MIN_ROOM_WIDTH_CELLS + 3:
                width = end - position
            if rng.random() < self._p_irregular_depth:
                depth = max(25, depth + int(rng.integers(-15, 25)))
            outward = (across[1], across[1] + depth) if side else (across[0] - depth, across[0])
            lot = self._get_view(corridor.is_vertical, outward, (position, position + width))
            self._fill_lot(lot[:: 1 if side else -1, :: rng.choice([-1, 1])])
            position += width

    def add_end_rooms(self, corridor: Corridor) -> None:
        """Add, at random, a stairwell, an office or a large hall beyond each end of `corridor`."""
        across, (start, end) = _get_extent(corridor)
        for position, direction in ((start, -1), (end, 1)):
            if self._rng.random() < 0.45:
                is_hall = self._rng.random() < 0.3
                length = int(self._rng.integers(90, 190) if is_hall else self._rng.integers(30, 70))
                low, high = self._rng.integers(40, 100, 2) if is_hall else np.minimum(corridor.room_depths, 60)
                far_end = position + direction * length
                along = (min(position, far_end), max(position, far_end))
                lot = self._get_view(corridor.is_vertical, (across[0] - low, across[1] + high), along)
                if lot.astype(bool).mean() < 0.5:
                    self._fill_lot(lot.T[::direction])

    def _fill_lot(self, lot: _SpaceIds) -> None:
        """Fill a rectangle, whose row 0 borders the hallway, with one space or a suite of rooms."""
        rng, (depth, width) = self._rng, lot.shape
        self._suite_count += 1
        if rng.random() < self._p_solid:
            self._add_space(lot, SemanticClass.WALL)
        elif rng.random() < 0.05 and width < 70:
            self._extend_hallway(lot)
        elif depth < 55 or rng.random() > self._p_suite:
            self._add_space(lot)
        elif width >= 75 and depth >= 70 and rng.random() < 0.4:
            # A passage leads away from the hallway, between two rows of offices.
            center = width // 2
            passage = lot[:, center - 10 : center + 10]
            if rng.random() < 0.5:
                self._extend_hallway(passage)
            else:
                self._add_space(passage)
            self._add_offices(lot[:, : center - 10].T)
            self._add_offices(lot[:, center + 10 :].T)
        else:
            # An outer room, with offices behind it and at random beside it.
            outer_depth = depth - int(rng.integers(26, min(48, depth - 24)))
            self._add_offices(lot[outer_depth:])
            if width > 65 and rng.random() < 0.5:
                self._add_offices(lot[:outer_depth, : int(rng.integers(25, 38))].T)
            self._add_space(lot[:outer_depth])

    def _add_offices(self, strip: _SpaceIds) -> None:
        for office in np.array_split(strip, max(1, strip.shape[1] // self._office_width), axis=1):
            self._add_space(office, is_inner=True)

    def _extend_hallway(self, lot: _SpaceIds) -> None:
        if not lot.any():
            lot[:] = _HALLWAY_SPACE_ID

    def _add_space(self, lot: _SpaceIds, label: SemanticClass = SemanticClass.ROOM, is_inner: bool = False) -> None:
        """Add a space for each unassigned component of `lot` that is wide enough for a room."""
        unassigned = (lot == 0).astype(np.uint8)
        if min(lot.shape) < _MIN_ROOM_WIDTH_CELLS or not unassigned.any():
            return
        component_count, components = 2, unassigned
        if not unassigned.all():
            kernel = np.ones((_MIN_ROOM_WIDTH_CELLS, _MIN_ROOM_WIDTH_CELLS), np.uint8)
            wide_enough = cv2.morphologyEx(unassigned, cv2.MORPH_OPEN, kernel, borderValue=(0,))
            component_count, components = cv2.connectedComponents(wide_enough, connectivity=4)
        for component in range(1, component_count):
            mask = components == component
            lot[mask] = len(self.spaces)
            self.spaces.append(Space(label, self._suite_count, is_inner, int(np.count_nonzero(mask))))

    def _get_view(self, is_vertical: bool, across: _Span, along: _Span) -> _SpaceIds:
        """Return a writable view of a rectangle, with axis 1 along the corridor."""
        space_ids, (top, left) = (self.space_ids, self._origin)
        if is_vertical:
            space_ids, top, left = space_ids.T, left, top
        return space_ids[across[0] - top : across[1] - top, along[0] - left : along[1] - left]


def _get_extent(corridor: Corridor) -> tuple[_Span, _Span]:
    """Return the spans across and along `corridor`, extended at each end by half its width to fill corners."""
    half_width = corridor.width // 2
    across = (corridor.center - half_width, corridor.center - half_width + corridor.width)
    return across, (corridor.start - half_width, corridor.end - half_width + corridor.width)
