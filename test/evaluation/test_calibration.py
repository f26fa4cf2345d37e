import pytest

from whynot.evaluation.calibration import Calibration


@pytest.fixture
def calibration():
    """Ten predictions of 0.9 with six successes, and ten of 0.1 with one."""
    return Calibration.from_predictions([0.9] * 10 + [0.1] * 10, [1] * 6 + [0] * 4 + [1] + [0] * 9)


def test_expected_calibration_error_matches_definition(calibration):
    assert calibration.expected_calibration_error == pytest.approx(0.15)


def test_brier_skill_matches_definition(calibration):
    assert calibration.brier_skill == pytest.approx(1 - (3.3 + 0.9) / 20 / (0.35 * 0.65))
