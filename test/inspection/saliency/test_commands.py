import json

import numpy as np
import pytest
from support.cli_runner import run_cli
from support.inspection import read_json

from whynot.errors import FileAccessError
from whynot.explaining.explanation import runner_up

pytestmark = pytest.mark.usefixtures("working_directory")

DECISION_ID = 2
OPTIONS = "--decision", DECISION_ID, "--estimator", "maze"


@pytest.fixture(scope="module")
def runner_up_id(maze_trip):
    return runner_up(maze_trip.scenes[DECISION_ID].decision)


def test_saliency_writes_scores_of_each_method(maze_trip):
    run_cli("inspect", "saliency", maze_trip.path, *OPTIONS, "--method=gradient", "--method=sarfa", "--pixels=32")
    attributions = read_json("saliency.json")["attributions"]
    assert [np.shape(attribution["panorama"]["scores"]) for attribution in attributions] == [(4, 16)] * 2


def test_saliency_with_existing_output_raises(maze_trip):
    run_cli("inspect", "saliency", maze_trip.path, *OPTIONS, "--method=gradient")
    with pytest.raises(FileAccessError, match=r"saliency\.png"):
        run_cli("inspect", "saliency", maze_trip.path)


def test_shapley_defaults_to_runner_up(maze_trip, runner_up_id):
    assert "For Subgoal" in run_cli("inspect", "shapley", maze_trip.path, *OPTIONS)
    assert read_json("shapley.json")["subgoal"] == runner_up_id


def test_check_reports_method_and_shapley(maze_trip):
    assert "Like random" in run_cli("inspect", "check", maze_trip.path, *OPTIONS, "--method", "gradient")
    metrics = read_json("check.json")["methods"]
    assert list(metrics) == ["gradient", "shapley"]
    assert list(metrics["gradient"]) == ["likeness", "likeness_of_sizes", "deletion", "random_deletion"]


def test_marks_reports_auc():
    assert "AUC" in run_cli("inspect", "marks", "--mazes", 1, "--seed", 1, "--method", "gradient")


@pytest.fixture(scope="module")
def evidence_output(maze_trip, runner_up_id, tmp_path_factory):
    """The JSON answer of `whynot why-not --evidence` without `--pictures`, and the path of its figure."""
    figure_path = tmp_path_factory.mktemp("evidence") / "evidence.png"
    output = run_cli("why-not", maze_trip.path, runner_up_id, *OPTIONS, "--json", "--evidence", figure_path)
    return json.loads(output), figure_path


def test_why_not_evidence_explains_first_change(evidence_output):
    answer, figure_path = evidence_output
    (attribution,), change = read_json(figure_path.with_suffix(".json"))["attributions"], answer["changes"][0]
    assert (attribution["subgoal"], attribution["property"]) == (change["subgoal"], change["property"])
    assert answer["evidence"]["text"] == attribution["text"]


def test_why_not_evidence_includes_panorama_only_with_pictures(maze_trip, runner_up_id, evidence_output, tmp_path):
    _, figure_path = evidence_output
    run_cli("why-not", maze_trip.path, runner_up_id, *OPTIONS, "--evidence", "with_panorama.png", "--pictures")
    assert (tmp_path / "with_panorama.png").stat().st_size > 1.5 * figure_path.stat().st_size
