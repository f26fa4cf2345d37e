import subprocess
import sys

import pytest
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

from whynot import Navigator, why_not
from whynot.errors import EstimatorError

PLUGIN_SOURCE = """
class Westward:
    def estimate(self, observation, subgoals):
        return [(0.95 if subgoal.position[0] < 2 else 0.01, 0, 30) for subgoal in subgoals]

instance = Westward()
def make_estimator(): return Westward()
def raise_error(): raise RuntimeError("no license")
number = 3
"""


def decide(estimator):
    return Navigator(estimator=estimator).decide(grid_from_ascii(CORRIDOR), CORRIDOR_POSE, (20, 1.25))


@pytest.fixture(autouse=True)
def plugin_module(tmp_path, monkeypatch):
    (tmp_path / "estimator_plugin.py").write_text(PLUGIN_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize("name", ["Westward", "instance", "make_estimator"])
def test_imported_estimator_determines_target(name):
    assert decide(f"estimator_plugin:{name}").target[0] < 2


def test_imported_estimator_success_cost_is_clamped():
    subgoals = decide("estimator_plugin:Westward").subgoals
    assert all(subgoal.success_cost == subgoal.least_success_cost > 0 for subgoal in subgoals)


def test_imported_estimator_decision_is_explainable():
    decision = decide("estimator_plugin:Westward")
    assert why_not(decision, decision.order[1]).changes


@pytest.mark.parametrize(
    ("source", "expected_pattern"),
    [
        ("nowhere:thing", "ModuleNotFoundError"),
        ("estimator_plugin:missing", "AttributeError"),
        ("estimator_plugin:raise_error", "no license"),
        ("estimator_plugin:number", "estimator_plugin:number"),
        ("defualt", "'defualt'.*default"),
        (3, "3"),
    ],
)
def test_load_estimator_invalid_source_raises(source, expected_pattern):
    with pytest.raises(EstimatorError, match=expected_pattern):
        Navigator(estimator=source)


def test_planning_help_and_data_collection_do_not_import_torch():
    code = (
        "import sys, whynot, whynot.cli, whynot.data.collection as collection; whynot.Navigator(estimator='geometric');"
        "whynot.why_not; collection.ShardWriter(); print(*sys.modules)"
    )
    module_names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"whynot.planning.planner", "whynot.estimation.crop_transformer.features"} <= set(module_names)
    assert "torch" not in module_names
