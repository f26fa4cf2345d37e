import json
import math
import subprocess
import sys

import numpy as np
import pytest
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

from whynot import Navigator, why_not
from whynot.errors import FileFormatError
from whynot.estimation.loading import load_estimator
from whynot.estimation.tree.estimator import decode_outputs, encode_targets
from whynot.estimation.tree.features import TREE_FEATURE_NAMES

NARROW_LEAF = {"p_success": {"constant": -3}, "success_cost": {}, "exploration_cost": {"constant": 1}}
WIDE_LEAF = {
    "p_success": {"constant": 1, "robot_distance": -0.5},
    "success_cost": {"constant": 2},
    "exploration_cost": {},
}
TREE = {"version": 1, "root": {"feature": "frontier_length", "threshold": 0.9, "up_to": NARROW_LEAF, "over": WIDE_LEAF}}
TREE_JSON = json.dumps(TREE)


@pytest.fixture
def tree_path(tmp_path):
    (path := tmp_path / "tree.json").write_text(TREE_JSON)
    return path


def decide(navigator):
    return navigator.decide(grid_from_ascii(CORRIDOR), CORRIDOR_POSE, (4.5, 8.0))


def test_estimate_follows_leaf_formulas(tree_path):
    decision = decide(navigator := Navigator(estimator=tree_path))
    subgoals_by_id = {subgoal.id: subgoal for subgoal in navigator.subgoals}
    assert {subgoal.length > 0.9 for subgoal in navigator.subgoals} == {True, False}
    for candidate in decision.subgoals:
        subgoal = subgoals_by_id[candidate.id]
        wide_outputs = 1 - 0.5 * math.log1p(subgoal.robot_distance), math.expm1(2), 0
        logit, excess_cost_m, exploration_cost_m = wide_outputs if subgoal.length > 0.9 else (-3, 0, math.expm1(1))
        assert candidate.p_success == pytest.approx(1 / (1 + math.exp(-logit)))
        assert candidate.success_cost == pytest.approx(subgoal.unseen_distance + excess_cost_m)
        assert candidate.exploration_cost == pytest.approx(exploration_cost_m)


def test_accept_with_tree_changes_choice(tree_path):
    decision = decide(navigator := Navigator(estimator=tree_path))
    navigator.accept(why_not(decision, decision.order[1]))
    assert decide(navigator).order[0] == decision.order[1]


def test_pretrained_tree_runs_without_torch_or_sklearn():
    code = (
        "import sys; sys.modules.update(torch=None, sklearn=None); import numpy, whynot;"
        "grid = whynot.GridMap(numpy.zeros((20, 20), int), 0.1);"
        "assert whynot.Navigator(estimator='tree').decide(grid, (1, 1, 0), (9, 1)).order"
    )
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_revision_ignores_file_formatting(tree_path, encoding):
    expected_revision = load_estimator(tree_path).revision
    tree_path.write_bytes(json.dumps(TREE, indent="\t", sort_keys=True).replace("\n", "\r\n").encode(encoding))
    assert load_estimator(tree_path).revision == expected_revision


def test_revision_survives_saving(tree_path):
    tree = load_estimator(tree_path)
    tree.save(tree_path)
    assert load_estimator(tree_path).revision == tree.revision


def test_revision_changes_with_threshold(tree_path):
    original_revision = load_estimator(tree_path).revision
    tree_path.write_text(TREE_JSON.replace("0.9", "0.8"))
    assert load_estimator(tree_path).revision != original_revision


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_pattern"),
    [
        pytest.param("frontier_length", "frontier_lenght", "'frontier_length'", id="misspelled_feature"),
        pytest.param("robot_distance", "robot_dist", "'robot_distance'", id="misspelled_term"),
        pytest.param('"robot_distance"', '"constant"', "'constant'", id="duplicate_term"),
        pytest.param('"version": 1', '"version": 3', "'version'", id="later_version"),
        pytest.param('"over"', '"above"', "over'", id="missing_branch"),
        pytest.param("0.9", "NaN", "threshold", id="nan"),
        pytest.param("-0.5", "1e300", "robot_distance", id="huge_weight"),
        pytest.param(TREE_JSON, TREE_JSON[:50], "line 1", id="truncated"),
        pytest.param(TREE_JSON, "[" * 100_000, "", id="deep_nesting"),
    ],
)
def test_load_invalid_file_raises(tree_path, old_text, new_text, expected_pattern):
    tree_path.write_text(TREE_JSON.replace(old_text, new_text))
    with pytest.raises(FileFormatError, match=rf"tree\.json.*{expected_pattern}"):
        load_estimator(tree_path)


def test_encode_targets_inverts_decode_outputs():
    rng = np.random.default_rng(0)
    features = rng.uniform(0, 50, (99, len(TREE_FEATURE_NAMES))).astype(np.float32)
    outputs = rng.uniform((-9, 0, 0), 6, (99, 3))
    assert encode_targets(decode_outputs(outputs, features), features) == pytest.approx(outputs)
