import pytest
from support.cli_runner import run_cli
from support.inspection import is_blank_image, read_json

from whynot.errors import ConfigError, EstimatorError, InvalidInputError
from whynot.inspection import sensitive_moments

IMPORT_PATH = "no_such_module:name"


@pytest.fixture
def result(dead_end_run):
    return dead_end_run[1]


@pytest.fixture
def import_path_result(result):
    return result.model_copy(update={"setup": result.setup.model_copy(update={"estimator": IMPORT_PATH})})


def test_sensitive_moments_finds_entrance_of_dead_end(result):
    best = min(sensitive_moments(result, count=12), key=lambda sensitivity: sensitivity.distance_change_m)
    assert best.position == pytest.approx((20, 1.5), abs=3)
    assert -best.distance_change_m > 0.5 * (result.distance_m - result.known_map_m) > 5


def test_sensitive_moments_with_other_model_revision_raises(result):
    with pytest.raises(EstimatorError, match="older"):
        sensitive_moments(result.model_copy(update={"model": "older"}))


def test_sensitive_moments_with_irreproducible_distance_raises(result):
    with pytest.raises(InvalidInputError, match=r"distance_m=1\.0"):
        sensitive_moments(result.model_copy(update={"distance_m": 1.0}))


@pytest.mark.parametrize(("estimator", "expected_pattern"), [(None, f"--estimator {IMPORT_PATH}"), ("maze", "maze")])
def test_sensitive_moments_with_unconfirmed_import_path_raises(import_path_result, estimator, expected_pattern):
    with pytest.raises(ConfigError, match=expected_pattern):
        sensitive_moments(import_path_result, estimator=estimator)


def test_sensitive_moments_with_confirmed_import_path_imports_it(import_path_result):
    with pytest.raises(EstimatorError, match="No module named 'no_such_module'"):
        sensitive_moments(import_path_result, estimator=IMPORT_PATH)


def test_moments_command_writes_figure_and_json(dead_end_run, working_directory):
    run_cli("inspect", "moments", dead_end_run[0], "--count=3", "--jobs=1")
    assert not is_blank_image("moments.png")
    expected_keys = ["decision", "driven_m", "place", "chosen", "rival", "rival_place", "margin_m", "change_m"]
    assert list(read_json("moments.json")["moments"][0]) == expected_keys
