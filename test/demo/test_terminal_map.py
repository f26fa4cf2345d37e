import math
from itertools import product
from typing import NamedTuple

import numpy as np
import pytest

from whynot import GridMap, Navigator, Question
from whynot.demo.terminal_map import render_terminal_map
from whynot.simulation.agents import NavigatorAgent
from whynot.simulation.episodes import Episode
from whynot.simulation.robot import GridRobot, RobotConfig
from whynot.simulation.traversability import TraversabilityMap
from whynot.simulation.world import World

ARROW_DIRECTIONS = {"→": 1, ">": 1, "←": -1, "<": -1}


class RenderedMap(NamedTuple):
    lines: list[str]  # Without the legend.
    question: Question
    ascii_only: bool

    def find_label(self, label):
        """Return the position of the one `label` as x + iy, with y up."""
        (position,) = (complex(line.index(label), -row) for row, line in enumerate(self.lines) if label in line)
        return position


@pytest.fixture(scope="module", params=list(product(range(4), [False, True])), ids=str)
def rendered_map(request):
    """A hall, rotated by a multiple of 90 degrees, in which the goal is far ahead of the robot and to its left."""
    quarter_turn_count, ascii_only = request.param
    cells = np.pad(np.zeros((80, 300), np.int8), 1, constant_values=100)
    cells[20:60, 100] = 100  # A partition, with a gap at each end.
    grid = GridMap(cells, 0.1, (40.0, -7.0, quarter_turn_count * math.pi / 2))
    traversability_map, questions = TraversabilityMap(World("hall", grid), 0.22), []
    episode = Episode(map="hall", start=grid.cell_to_world((40, 60)), goal=grid.cell_to_world((70, 280)))
    robot = GridRobot(traversability_map, episode, RobotConfig(camera=False))
    robot.yaw = grid.origin[2]
    NavigatorAgent(Navigator(estimator="geometric", questions=1, ask="first", advisor=questions.append))(robot)
    text = render_terminal_map(traversability_map, questions[0], robot.path, (70, 20), ascii_only=ascii_only)
    return RenderedMap(text.plain.split("\n")[:-2], questions[0], ascii_only)


def test_render_terminal_map_fills_max_size(rendered_map):
    assert len(rendered_map.lines) <= 20
    assert 60 < len(rendered_map.lines[0]) <= 70


def test_render_terminal_map_ascii_only_controls_character_set(rendered_map):
    assert all(line.isascii() for line in rendered_map.lines) == rendered_map.ascii_only


def test_render_terminal_map_keeps_heading_and_handedness(rendered_map):
    robot = rendered_map.find_label("R")
    heading = ARROW_DIRECTIONS[rendered_map.lines[-int(robot.imag)][int(robot.real) + 1]]
    goal_in_robot_frame = (rendered_map.find_label("G") - robot) / heading
    assert goal_in_robot_frame.real > 40
    assert goal_in_robot_frame.imag > 0


def test_render_terminal_map_shows_options_and_shortest_path(rendered_map):
    for option in rendered_map.question.options:
        assert rendered_map.find_label(f"[{option.subgoal}]") != rendered_map.find_label("R")
    assert "+" in "".join(rendered_map.lines)
