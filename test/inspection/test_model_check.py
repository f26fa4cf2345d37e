import shutil
import sqlite3
from contextlib import closing

import pytest
from support.cli_runner import run_cli
from support.inspection import read_json
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

from whynot import Estimate, Navigator, Recorder, save_report, why_not
from whynot.errors import WhynotError
from whynot.explaining.explanation import runner_up
from whynot.inspection import Scene, attribute
from whynot.inspection.model_check import ModelMismatchError

GOAL = (15.0, 6.0)


class ConstantEstimator:
    def __init__(self, p_success):
        self.p_success = p_success

    def estimate(self, observation, subgoals):
        return [Estimate(self.p_success, 30.0, 5.0) for _ in subgoals]


def record_trip(path, estimator, *, intervene=False):
    """Record two decisions, with an intervention between them if `intervene` is set, and return the second."""
    navigator, grid = Navigator(estimator=estimator, recorder=Recorder(path)), grid_from_ascii(CORRIDOR)
    first_decision = navigator.decide(grid, CORRIDOR_POSE, GOAL)
    if intervene:
        navigator.accept(why_not(first_decision, runner_up(first_decision)))
    return navigator.decide(grid, CORRIDOR_POSE, GOAL)


def downgrade_to_version_1(path):
    with closing(sqlite3.connect(path)) as database:
        database.executescript("DROP TABLE models; PRAGMA user_version = 1;")


@pytest.fixture(scope="module")
def tree_recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("recording") / "a.trip"
    record_trip(path, "tree")
    return path


@pytest.mark.parametrize(
    "command",
    [
        "report a.trip --evidence",
        "why-not a.trip 0 --evidence out.png",
        "inspect saliency a.trip",
        "inspect check a.trip",
        "inspect goals a.trip",
    ],
)
def test_command_with_other_model_names_recorded_one(tree_recording, working_directory, command):
    shutil.copy(tree_recording, "a.trip")
    with pytest.raises(WhynotError, match="--estimator tree"):
        run_cli(*command.split())
    assert [path.name for path in working_directory.iterdir()] == ["a.trip"]


def test_saliency_command_with_what_if_allows_other_model(tree_recording, tmp_path):
    options = "--estimator", "geometric", "--pixels", 64, "--what-if", "--out", tmp_path / "out.png"
    run_cli("inspect", "saliency", tree_recording, *options)
    assert "from another estimator" in read_json(tmp_path / "out.json")["attributions"][0]["text"]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(("estimator", "other_estimator"), [("default", "maze"), ("geometric", "default")])
def test_recorded_scene_after_intervention_accepts_only_recorded_model(tmp_path, version, estimator, other_estimator):
    decision = record_trip(path := tmp_path / "a.trip", estimator, intervene=True)
    if version == 1:
        downgrade_to_version_1(path)

    text = attribute(Scene.recorded(path, decision.id, estimator), pixels=64).text

    assert "from an intervention" in text
    with pytest.raises(ModelMismatchError, match="--estimator" if version == 1 else f"--estimator {estimator}"):
        Scene.recorded(path, decision.id, other_estimator)


def test_save_report_without_revision_rejects_other_estimates(tmp_path):
    record_trip(tmp_path / "a.trip", ConstantEstimator(0.61))
    with pytest.raises(WhynotError, match=r"ConstantEstimator.*decision 0"):
        save_report(tmp_path / "a.trip", tmp_path / "a.html", evidence=ConstantEstimator(0.95))


def test_save_report_without_revision_accepts_same_estimates(tmp_path):
    record_trip(tmp_path / "a.trip", ConstantEstimator(0.61))
    save_report(tmp_path / "a.trip", tmp_path / "a.html", evidence=ConstantEstimator(0.61), evidence_for=1)
    assert "is 61%" in (tmp_path / "a.html").read_text()
