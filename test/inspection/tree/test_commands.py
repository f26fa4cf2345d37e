from contextlib import chdir

import numpy as np
import pytest
from support.cli_runner import run_cli
from support.inspection import is_blank_image, read_json
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

from whynot import Navigator, Recorder
from whynot.errors import FileAccessError


def run_inspect(command_line):
    return run_cli("inspect", *command_line.split())


@pytest.fixture(scope="module")
def tree_directory(tmp_path_factory):
    """A directory with a recording of 40 decisions, a.trip, and the tree fitted to it, tree.json."""
    directory, grid = tmp_path_factory.mktemp("tree"), grid_from_ascii(CORRIDOR)
    navigator = Navigator(estimator="geometric", recorder=Recorder(directory / "a.trip"))
    for goal_x in np.linspace(-6, 14, 40):
        navigator.decide(grid, CORRIDOR_POSE, (goal_x, 8.0))
    with chdir(directory):
        run_inspect("tree a.trip --estimator geometric")
    return directory


@pytest.fixture(autouse=True)
def enter_tree_directory(tree_directory, monkeypatch):
    monkeypatch.chdir(tree_directory)


def test_tree_writes_figure_and_training_metadata():
    training = read_json("tree.json")["training"]
    assert (training["decisions"], training["mimics"]) == (14, "geometric")
    assert not is_blank_image("tree.png")


def test_tree_with_existing_output_raises():
    with pytest.raises(FileAccessError, match=r"tree\.json"):
        run_inspect("tree a.trip --estimator geometric")


def test_goals_with_overwrite_protects_input_tree():
    with pytest.raises(FileAccessError, match=r"tree\.json"):
        run_inspect("goals a.trip --estimator tree.json --out tree.png --overwrite")


def test_fidelity_writes_metrics():
    output = run_inspect("fidelity tree.json --on a.trip --estimator geometric --out metrics.json")
    assert "no switch cost" in output
    assert read_json("metrics.json")["trees"][0]["p_success_error"] < 0.05


def test_fidelity_on_training_data_warns_for_that_tree_only():
    output = run_inspect("fidelity tree.json tree --on a.trip --estimator geometric --most 2")
    assert "tree.json was fitted to a.trip" in output
    assert output.count("was fitted to") == 1


def test_rules_without_recording_lists_rules():
    assert "Rule 1: always" in run_inspect("rules tree.json")


def test_rules_with_recording_traces_each_candidate():
    assert "by rule 1" in run_inspect("rules tree.json a.trip --decision 3 --subgoal 1 --out rules.json")
    traces = read_json("rules.json")["subgoals"]
    assert len(traces) == 3
    assert list(traces[0]["formulas"]["p_success"][0]) == ["feature", "value", "typical", "adds"]
