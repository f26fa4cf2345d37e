"""Renders the ground-truth map as text for the terminal advisor. Each Braille character holds 4 by 2 dots."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from rich.text import Text

from whynot.assistance.question import Question
from whynot.mapping.grid import FREE, Point
from whynot.simulation.traversability import TraversabilityMap

_MARGIN_M = 8.0
_MIN_DOT_SPACING_M = 0.1
_BRAILLE_BASE_CODE_POINT = 0x2800
_BRAILLE_DOT_BITS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])
_UNICODE_ARROWS = "→↗↑↖←↙↓↘"
_ASCII_ARROWS = ">^<v"

_SOLID_STYLE = "grey0 on grey58"
_UNOBSERVED_STYLE = "grey0 on grey82"
_OBSERVED_STYLE = "grey0 on grey100"
_ROBOT_STYLE = "bold grey100 on blue3"
_GOAL_STYLE = "bold grey100 on red3"
_OPTION_STYLE = "bold grey0 on orange1"
_SUBGOAL_STYLE = "grey0 on wheat1"
_TRAVELED_PATH_STYLE = "grey0 on light_sky_blue1"
_SHORTEST_PATH_STYLE = "grey0 on pale_green1"


class _CharacterCanvas:
    """A grid of styled characters that covers `bounds`, rotated by 90 degrees if it fits better, and never mirrored."""

    def __init__(self, bounds: NDArray[np.complex128], max_column_count: int, max_row_count: int) -> None:
        def fit_bounds(rotation: complex) -> tuple[float, complex, complex]:
            rotated = bounds * rotation
            width_m, height_m = np.ptp(rotated.real), np.ptp(rotated.imag)
            dot_spacing_m = max(
                width_m / (2 * max_column_count - 1), height_m / (4 * max_row_count - 1), _MIN_DOT_SPACING_M
            )
            return dot_spacing_m, complex(rotated.real.min(), rotated.imag.max()), complex(width_m, height_m)

        self.rotation = min((1 + 0j, 1j), key=lambda rotation: fit_bounds(rotation)[0])
        self.dot_spacing_m, self._top_left, size_m = fit_bounds(self.rotation)
        self.shape = int(size_m.imag / self.dot_spacing_m) // 4 + 1, int(size_m.real / self.dot_spacing_m) // 2 + 1
        self.characters = np.full(self.shape, " ")
        self.styles = np.full(self.shape, _SOLID_STYLE, object)
        self._label_mask = np.zeros(self.shape, bool)

    def rasterize_points(self, points: ArrayLike) -> NDArray[np.bool_]:
        """Return a mask of shape (rows, columns, 4, 2) of the dots that contain any of `points`."""
        row_count, column_count = self.shape
        dot_mask = np.zeros((4 * row_count, 2 * column_count), bool)
        rows, columns = self._world_to_dots(points)
        is_inside = (rows >= 0) & (rows < 4 * row_count) & (columns >= 0) & (columns < 2 * column_count)
        dot_mask[rows[is_inside], columns[is_inside]] = True
        return dot_mask.reshape(row_count, 4, column_count, 2).swapaxes(1, 2)

    def draw_label(self, position: Sequence[float], text: str, style: str, *, max_offset: int) -> None:
        """Draw `text` within `max_offset` characters of `position`, unless it would touch another label everywhere."""
        (dot_row,), (dot_column,) = self._world_to_dots([position[:2]])
        steps = range(-max_offset, max_offset + 1)
        offsets = [(row_offset, column_offset) for row_offset in steps for column_offset in steps]
        # A character is twice as high as it is wide.
        for row_offset, column_offset in sorted(offsets, key=lambda offset: math.hypot(2 * offset[0], offset[1])):
            row, start = dot_row // 4 + row_offset, dot_column // 2 - len(text) // 2 + column_offset
            end = start + len(text)
            is_inside = 0 <= row < self.shape[0] and start >= 0 and end <= self.shape[1]
            if is_inside and not self._label_mask[row, max(start - 1, 0) : end + 1].any():
                self.characters[row, start:end], self.styles[row, start:end] = list(text), style
                self._label_mask[row, start:end] = True
                return

    def render_lines(self) -> list[Text]:
        rows = zip(self.characters.tolist(), self.styles, strict=True)
        return [Text.assemble(*zip(characters, styles, strict=True)) for characters, styles in rows]

    def _world_to_dots(self, points: ArrayLike) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        offsets = (_to_complex(points) * self.rotation - self._top_left) / self.dot_spacing_m
        return np.floor(-offsets.imag).astype(np.int64), np.floor(offsets.real).astype(np.int64)


def render_terminal_map(
    traversability_map: TraversabilityMap,
    question: Question,
    traveled_path: Sequence[Point],
    max_size: tuple[int, int],
    *,
    ascii_only: bool,
) -> Text:
    """Render the area around the question within `max_size` (columns, rows), followed by two lines of legend."""
    planning_map, grid = question.resolver.planning_map, traversability_map.world.grid
    robot_position, goal = planning_map.pose[:2], planning_map.goal
    free_mask = grid.cells == FREE
    wall_mask = cv2.dilate(free_mask.view(np.uint8), np.ones((3, 3), np.uint8)) > free_mask
    wall_points = grid.cells_to_world(np.argwhere(wall_mask))
    building_points = np.vstack([grid.cells_to_world(np.argwhere(free_mask)), wall_points])
    observed_points = planning_map.grid.cells_to_world(np.argwhere(planning_map.free))
    shortest_path = traversability_map.plan_shortest_path(robot_position, goal).reshape(-1, 2)
    required_points = np.vstack(
        [robot_position, goal, *(option.position for option in question.options), shortest_path]
    )
    bounds = [required_points.min(0) - _MARGIN_M, required_points.max(0) + _MARGIN_M]
    canvas = _CharacterCanvas(_to_complex(np.clip(bounds, building_points.min(0), building_points.max(0))), *max_size)

    for points, style in (building_points, _UNOBSERVED_STYLE), (observed_points, _OBSERVED_STYLE):
        canvas.styles[canvas.rasterize_points(points).sum((2, 3)) >= _BRAILLE_DOT_BITS.size // 2] = style
    _draw_path(canvas, traveled_path, ".", _TRAVELED_PATH_STYLE)
    shortest_path_mask = _draw_path(canvas, shortest_path, "+", _SHORTEST_PATH_STYLE)
    wall_bits = (canvas.rasterize_points(wall_points) * _BRAILLE_DOT_BITS).sum((2, 3))
    # The shortest path runs along walls, which would hide it. It takes every second character.
    wall_bits[shortest_path_mask & (np.indices(canvas.shape).sum(0) % 2 == 0)] = 0
    canvas.characters[wall_bits > 0] = [
        "#" if ascii_only else chr(_BRAILLE_BASE_CODE_POINT + bits) for bits in wall_bits[wall_bits > 0]
    ]

    arrows = _ASCII_ARROWS if ascii_only else _UNICODE_ARROWS
    heading = planning_map.pose[2] + np.angle(canvas.rotation)
    robot_label = f"R{arrows[round(heading / math.tau * len(arrows)) % len(arrows)]}"
    canvas.draw_label(robot_position, robot_label, _ROBOT_STYLE, max_offset=2)
    canvas.draw_label(goal, "G", _GOAL_STYLE, max_offset=4)
    _draw_subgoals(canvas, question)
    legend = _render_legend(robot_label, width_m=2 * canvas.dot_spacing_m * canvas.shape[1])
    return Text("\n").join([*canvas.render_lines(), *legend])


def _draw_path(canvas: _CharacterCanvas, points: ArrayLike, character: str, style: str) -> NDArray[np.bool_]:
    """Draw a path, and return the mask of its characters."""
    mask = np.asarray(canvas.rasterize_points(points).any((2, 3)))
    canvas.characters[mask], canvas.styles[mask] = character, style
    return mask


def _draw_subgoals(canvas: _CharacterCanvas, question: Question) -> None:
    option_positions = {option.subgoal: option.position for option in question.options}
    for subgoal_id, position in option_positions.items():
        canvas.draw_label(position, f"[{subgoal_id}]", _OPTION_STYLE, max_offset=6)
    for subgoal_id, position in question.decision.positions.items():
        if subgoal_id not in option_positions and subgoal_id in question.decision.order:
            canvas.draw_label(position, str(subgoal_id), _SUBGOAL_STYLE, max_offset=0)


def _render_legend(robot_label: str, width_m: float) -> list[Text]:
    label_entries = [
        (robot_label, _ROBOT_STYLE, "robot"),
        ("G", _GOAL_STYLE, "goal"),
        ("[n]", _OPTION_STYLE, "option"),
        ("n", _SUBGOAL_STYLE, "other subgoal"),
    ]
    background_entries = [
        ("+", _SHORTEST_PATH_STYLE, "shortest way"),
        (".", _TRAVELED_PATH_STYLE, "driven"),
        (" ", _OBSERVED_STYLE, "seen by the robot"),
    ]
    lines = [
        Text("  ").join(Text.assemble((symbol, style), f" {name}") for symbol, style, name in entries)
        for entries in (label_entries, background_entries)
    ]
    lines[-1].append(f"  ({width_m:.0f} m across)")
    return lines


def _to_complex(points: ArrayLike) -> NDArray[np.complex128]:
    return np.asarray(points, np.float64).reshape(-1, 2) @ np.array([1, 1j])
