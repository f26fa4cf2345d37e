import json

import pytest
from support.cli_runner import run_cli

from whynot.errors import WhynotError
from whynot.simulation.traversability import draw_episodes


def run_intervene(directory, *extra_arguments):
    options = "--out", directory / "out", "--worst", 2, "--keep", 1, "--jobs", 1
    return run_cli("intervene", directory / "mazes.jsonl", *options, *extra_arguments)


def get_trial_mtimes(directory):
    return {path: path.stat().st_mtime_ns for path in (directory / "out").glob("trial-*")}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("intervene")
    episodes = draw_episodes([], "maze", 5, radius=0.22, seed=5)
    (directory / "mazes.jsonl").write_text("".join(episode.model_dump_json() + "\n" for episode in episodes))
    return directory


@pytest.fixture(scope="module", autouse=True)
def first_output(directory):
    return run_intervene(directory)


@pytest.fixture(scope="module")
def trials(directory):
    return [json.loads(path.read_text()) for path in (directory / "out").glob("trial-*.json")]


def test_intervene_reports_kept_model(first_output):
    assert "With 1 kept: all others" in first_output


def test_intervene_changes_next_decision(trials):
    assert [trial["took_effect"] for trial in trials] == [True, True]


def test_intervene_shortens_worst_episodes(directory, trials):
    results_before = [json.loads(line) for line in (directory / "out/before.jsonl").read_text().splitlines()]
    assert sum(trial["distance_m"] - results_before[trial["episode"]]["distance_m"] for trial in trials) < -2


def test_intervene_second_run_reuses_trials(directory, first_output):
    expected_mtimes = get_trial_mtimes(directory)
    assert run_intervene(directory) == first_output
    assert get_trial_mtimes(directory) == expected_mtimes


def test_intervene_changed_option_raises(directory):
    with pytest.raises(WhynotError, match="worst"):
        run_intervene(directory, "--worst", 3)
