import json

import numpy as np
import pytest

from whynot import GridMap, Navigator, Settings
from whynot.errors import ConfigError
from whynot.io import validate_model

LONG_FOOTPRINT = [[0.5, 0.2], [0.5, -0.2], [-0.1, -0.2], [-0.1, 0.2]]  # The axle is near the rear.
LONG_FOOTPRINT_TEXT = " [ [.5, 2e-1], [+0.5,-.2],\t[-0.1, -0.2], [-0.1, 0.2] ]\n"


@pytest.mark.parametrize("footprint", [LONG_FOOTPRINT, np.array(LONG_FOOTPRINT), LONG_FOOTPRINT_TEXT])
def test_settings_stores_footprint_as_json(footprint):
    assert json.loads(Settings(footprint=footprint).footprint) == LONG_FOOTPRINT


def test_settings_with_footprint_overrides_robot_radius():
    settings = Settings(footprint=LONG_FOOTPRINT, robot_radius=0.1)
    assert settings.robot_radius == pytest.approx(np.hypot(0.5, 0.2), abs=1e-3)


def test_settings_with_footprint_round_trips_through_json():
    settings = Settings(footprint=LONG_FOOTPRINT, robot_radius=0.1)
    assert Settings(**json.loads(settings.model_dump_json())) == settings


@pytest.mark.parametrize("footprint", ["", "[]", []])
def test_settings_with_empty_footprint_keeps_robot_radius(footprint):
    assert Settings(footprint=footprint, robot_radius=0.3) == Settings(robot_radius=0.3)


def test_settings_with_nearly_circular_footprint_pads_radius():
    assert Settings(footprint=[[0.2, 0], [0, 0.2], [-0.2, 0], [0, -0.2]]).robot_radius == 0.24


@pytest.mark.parametrize(
    "footprint",
    [
        pytest.param("0.5 by 0.4", id="prose"),
        pytest.param("[[0, 0], [1, 0], [0, 1]", id="unclosed"),
        pytest.param([0.5, 0.4], id="not pairs"),
        pytest.param("[" * 100_000, id="deeply nested"),
        pytest.param(LONG_FOOTPRINT[:2], id="two corners"),
        pytest.param(np.multiply(LONG_FOOTPRINT, 100), id="centimeters"),
        pytest.param([*LONG_FOOTPRINT, [np.nan, 0]], id="nan"),
        pytest.param([LONG_FOOTPRINT[index] for index in (0, 2, 1, 3)], id="self-intersecting"),
    ],
)
def test_settings_with_invalid_footprint_raises(footprint):
    with pytest.raises(ConfigError, match="'footprint'"):
        validate_model(Settings, {"footprint": footprint})


def test_settings_with_unordered_thresholds_raises():
    with pytest.raises(ConfigError, match="free_threshold=60"):
        validate_model(Settings, {"free_threshold": 60, "occupied_threshold": 60})


@pytest.mark.parametrize(
    ("door_width_m", "room_to_turn", "is_passable"),
    [(1.2, True, True), (0.8, True, False), (0.6, False, True), (0.4, False, False)],
)
def test_decide_with_long_footprint_uses_only_wide_enough_door(door_width_m, room_to_turn, is_passable):
    cells = np.pad(np.zeros((60, 120), np.int8), 1, constant_values=100)
    cells[:, 60] = 100
    cells[20 : 20 + round(door_width_m / 0.05), 60] = 0
    navigator = Navigator(estimator="geometric", footprint=LONG_FOOTPRINT, room_to_turn=room_to_turn)
    decision = navigator.decide(GridMap(cells, 0.05, (0, 0, 0)), (1.5, 1.5, 0), (4.5, 1.5))
    assert decision.target == ((4.5, 1.5) if is_passable else None)
