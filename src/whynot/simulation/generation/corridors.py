"""The corridor network of a procedural building, which determines its shape. Lengths are in cells of 0.1 m."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

# The center lines of each footprint's wings, as (is_vertical, position, start, end) in a unit square.
_FOOTPRINTS: dict[str, list[tuple[bool, float, float, float]]] = {
    "bar": [(False, 0, 0, 1)],
    "L": [(False, 0, 0, 1), (True, 0, 0, 1)],
    "T": [(False, 0, 0, 1), (True, 0.5, 0, 1)],
    "Z": [(False, 0, 0, 0.5), (True, 0.5, 0, 0.6), (False, 0.6, 0.5, 1)],
    "cross": [(False, 0.5, 0, 1), (True, 0.5, 0, 1)],
    "U": [(False, 0, 0, 1), (True, 0, 0, 1), (True, 1, 0, 0.8)],
    "H": [(True, 0, 0, 1), (True, 1, 0, 1), (False, 0.5, 0, 1)],
    "courtyard": [(False, 0, 0, 1), (False, 1, 0, 1), (True, 0, 0, 1), (True, 1, 0, 1)],
}
_MIN_WIDTH_CELLS = 17


class Corridor(NamedTuple):
    is_vertical: bool  # True if `start` and `end` are rows and `center` is a column.
    center: int
    start: int
    end: int
    width: int
    room_depths: tuple[int, int]  # On the low and the high side; 0 for no rooms.


def sample_corridors(rng: np.random.Generator) -> list[Corridor]:
    """Sample a network of corridors, in the order in which their rooms must be added."""
    width = int(rng.triangular(_MIN_WIDTH_CELLS, 22, 36))
    if rng.random() < 0.3:
        lane_count = int(rng.choice([2, 3], p=[0.7, 0.3]))
        end, spacing = int(rng.integers(180, 600)), int(rng.integers(70, 190))
        return _sample_block(rng, False, 0, 0, end, width, lane_count, spacing)

    footprint = str(rng.choice(list(_FOOTPRINTS), p=[0.28, 0.16, 0.12, 0.08, 0.06, 0.11, 0.08, 0.11]))
    center_lines = _FOOTPRINTS[footprint]
    length = rng.integers(200, 720) if len(center_lines) < 3 else rng.integers(280, 580)
    breadth = rng.integers(180, 420)
    # A fraction must be jittered identically in every center line, or the lines would no longer meet.
    jittered = {0.5: rng.uniform(0.3, 0.7), 0.8: rng.uniform(0.5, 1)}
    spacings = [int(rng.integers(60, 120)) * (rng.random() < 0.15) for _ in center_lines]
    overrun = max(spacings) // 2
    corridors = []
    for (is_vertical, *fractions), spacing in zip(center_lines, spacings, strict=True):
        along, across = (breadth, length) if is_vertical else (length, breadth)
        position, first, last = (jittered.get(fraction, fraction) for fraction in fractions)
        center, start, end = int(position * across), int(first * along) - overrun, int(last * along) + overrun
        if spacing:
            corridors += _sample_block(rng, is_vertical, center - spacing // 2, start, end, width, 2, spacing)
        else:
            room_depths = (_sample_room_depth(rng), _sample_room_depth(rng) * (rng.random() > 0.15))
            main_corridor = Corridor(is_vertical, center, start, end, _jitter_width(rng, width), room_depths)
            corridors += _sample_wing(rng, main_corridor)
    return corridors


def _sample_wing(rng: np.random.Generator, main_corridor: Corridor) -> list[Corridor]:
    """Return `main_corridor`, at random with an offset middle section and with a dead-end side corridor."""
    is_vertical, center, start, end, width, room_depths = main_corridor
    corridors = [main_corridor]
    if end - start > 300 and rng.random() < 0.25:
        first, last = (int(start + (end - start) * rng.uniform(*span)) for span in ((0.2, 0.4), (0.6, 0.8)))
        offset_center = center + int(rng.integers(20, 70) * rng.choice([-1, 1]))
        corridors = [main_corridor._replace(end=first), main_corridor._replace(start=last)]
        corridors.append(main_corridor._replace(center=offset_center, start=first, end=last))
        low, high = sorted((center, offset_center))
        corridors += [Corridor(not is_vertical, position, low, high, width, room_depths) for position in (first, last)]
    if rng.random() < 0.35:
        parent = corridors[0]
        low, high = sorted((center, center + int(rng.integers(70, 170) * rng.choice([-1, 1]))))
        position, depth = int(rng.integers(parent.start, parent.end)), int(rng.integers(30, 60))
        side_width = int(rng.integers(_MIN_WIDTH_CELLS, 22))
        corridors.append(Corridor(not is_vertical, position, low, high, side_width, (depth, depth)))
    return corridors


def _sample_block(
    rng: np.random.Generator,
    is_vertical: bool,
    first_center: int,
    start: int,
    end: int,
    width: int,
    lane_count: int,
    spacing: int,
) -> list[Corridor]:
    """Sample `lane_count` parallel corridors with rooms between them, and cross corridors that form loops."""
    outer_depth = int(rng.triangular(30, 42, 85))
    centers = [first_center + lane * spacing for lane in range(lane_count)]
    is_single_row = spacing < 90 and rng.random() < 0.5
    inner_depth = spacing if is_single_row else int(spacing * rng.uniform(0.4, 0.6)) - width // 2
    corridors = []
    for lane, center in enumerate(centers):
        room_depths = (spacing if lane else outer_depth, inner_depth if lane < lane_count - 1 else outer_depth)
        corridors.append(Corridor(is_vertical, center, start, end, width, room_depths))
    for low, high in pairwise(centers):
        positions = np.linspace(start, end, max(2, round((end - start) / rng.uniform(120, 350)) + 1)).astype(int)
        positions[1:-1] += rng.integers(-30, 30, len(positions) - 2)
        is_selected = rng.random(len(positions)) < 0.75
        is_selected[rng.integers(len(positions))] = True
        for position in positions[is_selected]:
            room_depths = (outer_depth * int(position == start), outer_depth * int(position == end))
            cross_width = _jitter_width(rng, width)
            corridors.append(Corridor(not is_vertical, int(position), low, high, cross_width, room_depths))
    return corridors


def _sample_room_depth(rng: np.random.Generator) -> int:
    """Sample the depth of a row of offices, or of a row of classrooms and laboratories."""
    return int(rng.integers(32, 60) if rng.random() < 0.45 else rng.integers(60, 125))


def _jitter_width(rng: np.random.Generator, width: int) -> int:
    return max(_MIN_WIDTH_CELLS, int(width * rng.choice([0.75, 1, 1, 1, 1.3])))
