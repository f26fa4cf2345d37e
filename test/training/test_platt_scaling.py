import numpy as np
import pytest
from scipy.special import logit
from support.cli_runner import run_cli
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

from whynot import Navigator


def get_estimates(estimator):
    decision = Navigator(estimator=estimator).decide(grid_from_ascii(CORRIDOR), CORRIDOR_POSE, (9.0, 6.0))
    return np.array(
        [(logit(s.p_success), s.success_cost, s.exploration_cost) for _, s in sorted(decision.candidates_by_id.items())]
    )


def test_calibrate_maps_log_odds_and_keeps_costs(tmp_path):
    run_cli("calibrate", "default", "--scale", 0.5, "--offset", -1, "--out", tmp_path / "model")
    assert get_estimates(tmp_path / "model") == pytest.approx(
        get_estimates("default") * (0.5, 1, 1) - (1, 0, 0), abs=0.01
    )
