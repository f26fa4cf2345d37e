"""Workflows of several commands, and the top-level error handler."""

import json

import cv2
import numpy as np
import pytest
from support.cli_runner import run_cli, run_main
from support.onnx_export import skip_onnx_export

from whynot import cli
from whynot.errors import ConfigError
from whynot.mapping.paths import compute_path_length

MAP_YAML = "image: hall.png\nresolution: 0.1\norigin: [0, 0, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
EPISODE_LINE = '{"map": "hall.yaml", "start": [1, 1], "goal": [7, 1]}\n'


def run_command(command_line):
    return run_cli(*command_line.split())


def write_hall(directory):
    """Write the map of an 8 m by 4 m hall with a partition across most of its middle, and one episode in it."""
    pixels = np.pad(np.full((38, 78), 254, np.uint8), 1)
    pixels[12:, 40] = 0
    cv2.imwrite(str(directory / "hall.png"), pixels)
    (directory / "hall.yaml").write_text(MAP_YAML)
    (directory / "trips.jsonl").write_text(EPISODE_LINE)


def raise_from_app(monkeypatch, error):
    def failing_app():
        raise error

    monkeypatch.setattr(cli, "app", failing_app)


@pytest.fixture
def hall_directory(tmp_path, monkeypatch):
    write_hall(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def evaluation(tmp_path_factory):
    """A directory with learned.jsonl (4 episodes) and known.jsonl (5), and the stdout of the first evaluation."""
    directory = tmp_path_factory.mktemp("evaluation")
    write_hall(directory)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        run_command("episodes trips/hall.jsonl --maps hall.yaml --count 5")
        stdout = run_command(
            "evaluate trips/hall.jsonl --planner learned --calibration --out learned.jsonl --limit 4 --jobs 1"
        )
        run_command("evaluate trips/hall.jsonl --planner known_map --out known.jsonl --jobs 1")
    return directory, stdout


def test_evaluate_prints_summary_with_baselines(evaluation):
    _, stdout = evaluation
    assert all(text in stdout for text in ("4 episodes", "learned", "optimistic", "known_map", "Brier skill"))


def test_evaluate_writes_one_run_per_episode(evaluation):
    directory, _ = evaluation
    runs = [json.loads(line) for line in (directory / "learned.jsonl").read_text().splitlines()]
    assert [(run["planner"], run["reached"], run["questions"]) for run in runs] == [("learned", True, 0)] * 4
    for run in runs:
        assert compute_path_length(run["path"]) == pytest.approx(run["distance_m"], abs=0.01)


@pytest.mark.parametrize(
    ("command", "expected_texts"),
    [("compare", ["learned against known"]), ("summarise", ["only 4 ", "learned ", "known ", "Brier skill"])],
)
def test_comparison_command_prints_table_and_saves_plot(evaluation, tmp_path, command, expected_texts):
    directory, _ = evaluation
    stdout = run_cli(command, directory / "learned.jsonl", directory / "known.jsonl", "--plot", tmp_path / "plot.png")
    assert all(text in stdout for text in expected_texts)
    assert cv2.imread(str(tmp_path / "plot.png")).std() > 10


def test_evaluate_noise_and_hazards_arrives_without_violation(hall_directory):
    stdout = run_command("evaluate trips.jsonl --estimator geometric --noisy --hazards --out runs.jsonl --jobs 1")
    run = json.loads((hall_directory / "runs.jsonl").read_text())
    assert "0 trips went over a drop or into glass" in stdout
    assert (run["reached"], run["setup"]["rig"]["noisy"], run["setup"]["rig"]["hazards"]) == (True, True, True)


def test_evaluate_episodes_with_bom_and_crlf_are_read(hall_directory):
    text = f"\ufeff{EPISODE_LINE}\n{EPISODE_LINE}".replace("\n", "\r\n")
    (hall_directory / "trips.jsonl").write_bytes(text.encode())
    assert "2 episodes" in run_command("evaluate trips.jsonl --planner optimistic --jobs 1")


def test_record_label_train_combine_writes_model(hall_directory):
    run_command("evaluate trips.jsonl --estimator geometric --record trips --jobs 1")
    run_command("label data trips --map hall.yaml --jobs 1")
    run_command("train data --start default --epochs 1 --out mine.safetensors")
    with skip_onnx_export():
        run_command("combine mine.safetensors maze --out both.safetensors")
    assert (hall_directory / "both.safetensors").exists()


@pytest.mark.parametrize(
    ("command_line", "episodes_text", "expected_text"),
    [
        ("demo --map missing.yaml", "", "missing.yaml"),
        ("demo --map maze:0 --estimator hall.png", "", "safetensors"),
        ("demo --out hall.png", "", "hall.png"),
        ("evaluate missing.jsonl", "", "missing.jsonl"),
        ("evaluate trips.jsonl", "", "trips.jsonl"),
        ("evaluate trips.jsonl", EPISODE_LINE + "{oops\n", "line 2"),
        ("evaluate trips.jsonl", EPISODE_LINE.replace("7", "NaN"), "'goal.0'"),
        ("evaluate trips.jsonl --radius -1", EPISODE_LINE, "robot_radius"),
        ("evaluate trips.jsonl --planner optimistic --jobs 1", EPISODE_LINE.replace("7", "70"), "(70.00, 1.00)"),
        (
            "evaluate trips.jsonl --planner optimistic --jobs 1",
            EPISODE_LINE + EPISODE_LINE.replace("[1,", "[4.05,"),
            "2 of 2",
        ),
        ("evaluate trips.jsonl --out trips.jsonl --overwrite", EPISODE_LINE, "trips.jsonl"),
        ("evaluate trips.jsonl --planner optimistic --record trips", EPISODE_LINE, "record"),
        ("episodes hall.yaml", "", "hall.yaml"),
        ("collect data --maps nowhere", "", "nowhere"),
        ("label data .", "", "recording"),
        ("label data hall.png --jobs 1", "", "hall.png"),
        ("train . --out hall.png/model", "", "hall.png"),
        ("train . --out model --start default --inputs panorama", "", "--start"),
        ("train . --out model", "", "data"),
    ],
)
def test_main_bad_input_exits_with_one_line(hall_directory, command_line, episodes_text, expected_text):
    (hall_directory / "trips.jsonl").write_text(episodes_text)
    (message,) = run_main(command_line).splitlines()
    assert message.startswith("whynot: ")
    assert expected_text in message


@pytest.mark.parametrize(
    ("error", "expected_text"),
    [(ConfigError("cause"), "cause"), (OSError("cause"), "cause"), (ModuleNotFoundError(name="rosbags"), "[bags]")],
)
def test_main_expected_error_exits_with_message(monkeypatch, error, expected_text):
    raise_from_app(monkeypatch, error)
    assert expected_text in run_main("")


@pytest.mark.parametrize("error", [ValueError("bug"), SystemError("bug"), ModuleNotFoundError(name="misspelled")])
def test_main_unexpected_error_propagates(monkeypatch, error):
    raise_from_app(monkeypatch, error)
    with pytest.raises(type(error)):
        run_main("")


def test_main_interrupt_in_compiled_code_exits_with_130(monkeypatch):
    error = SystemError()
    error.__cause__ = KeyboardInterrupt()
    raise_from_app(monkeypatch, error)
    assert run_main("") == 130
