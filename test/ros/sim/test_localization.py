import numpy as np
import pytest

from whynot import GridMap, Scan
from whynot.ros.sim.localization import FakeLocalizer, LocalizationParameters

POSE = (2.0, 2.0, 0.0)
WORLD_GRID = GridMap(np.pad(np.zeros((78, 78), np.int8), 1, constant_values=100), 0.05)
SCAN = Scan(POSE, np.radians(np.arange(360)), np.full(360, 1.5), 12.0)


@pytest.mark.parametrize("is_noisy", [False, True])
def test_update_with_slam_returns_one_map_per_period(is_noisy):
    parameters = LocalizationParameters(noisy=is_noisy, slam_period=2.0)
    localizer = FakeLocalizer(parameters, WORLD_GRID, POSE, np.random.default_rng(0))
    assert [localizer.update(SCAN, now_s) is not None for now_s in (0.0, 1.0, 2.0)] == [True, False, True]
