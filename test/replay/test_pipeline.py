import math
import re

import numpy as np
import pytest
from support.cli_runner import run_cli
from support.robot_logs import (
    END_POSITION,
    SCAN_COUNT,
    START_POSITION,
    build_expected_map,
    make_carmen_lines,
    make_robot_events,
    write_bag,
)

from whynot import Recording, load_map
from whynot.errors import ConfigError, FileAccessError, InvalidInputError
from whynot.replay import Sources, replay_log


@pytest.fixture
def replay_lines(tmp_path):
    """Replay CARMEN lines into tmp_path / "out"."""

    def write_and_replay(lines, **options):
        (tmp_path / "log").write_text("\n".join(lines))
        return replay_log(tmp_path / "log", tmp_path / "out", **{"estimator": "geometric", "stride": 3} | options)

    return write_and_replay


@pytest.fixture(scope="module")
def bag_replay(tmp_path_factory):
    """The output directory and the stdout of `whynot replay` on a bag, with default options."""
    directory = tmp_path_factory.mktemp("replay")
    stdout = run_cli("replay", write_bag(directory / "tour", make_robot_events()), "--out", directory / "out")
    return directory / "out", stdout


@pytest.fixture
def existing_files(replay_lines, tmp_path):
    replay_lines([make_flaser_line(0.02, 0.02, 2.0)])
    return read_files(tmp_path / "out")


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def make_flaser_line(x, y, range_m=0.0):
    """Make a scan that faces along x, with valid returns only straight ahead at `range_m`."""
    return f"FLASER 21 {'0 ' * 5} {f'{range_m} ' * 11} {'0 ' * 4} 81.9 {x} {y} 0 0 0 0"


def test_replay_command_bag_prints_sources_goal_and_outcome(bag_replay):
    _, stdout = bag_replay
    assert "poses from tf in the frame 'map'" in stdout
    assert "The goal is (10.51, 6.52), the farthest that the robot got from its start." in stdout
    assert "until the robot came to the goal" in stdout


def test_replay_command_bag_writes_expected_map(bag_replay):
    output_directory, _ = bag_replay
    assert np.count_nonzero(load_map(output_directory / "map.yaml").cells != build_expected_map().cells) <= 5


def test_replay_command_bag_records_decisions_from_start_to_goal(bag_replay):
    output_directory, _ = bag_replay
    decisions = [frame.decision for frame in Recording(output_directory / "decisions.trip")]
    assert 11 <= len(decisions) <= 15
    assert decisions[0].pose[:2] == pytest.approx(START_POSITION)
    assert max(len(decision.subgoals) for decision in decisions) >= 2
    assert decisions[-1].arrival == pytest.approx(END_POSITION)


def test_replay_command_bag_writes_report_with_explanations(bag_replay):
    output_directory, _ = bag_replay
    assert "I would have preferred" in (output_directory / "report.html").read_text()


def test_replay_command_bag_leaves_no_temporary_files(bag_replay):
    output_directory, _ = bag_replay
    assert sorted(path.name for path in output_directory.parent.iterdir()) == ["out", "tour"]


def test_replay_command_output_can_be_labeled_for_training(bag_replay, tmp_path):
    output_directory, _ = bag_replay
    stdout = run_cli("label", tmp_path / "data", output_directory, "--map", output_directory / "map.yaml", "--jobs", 1)
    assert re.search(r"[1-9]\d* labell?ed decisions", stdout)
    run_cli("train", tmp_path / "data", "--start", "default", "--epochs", 1, "--out", tmp_path / "mine.safetensors")
    assert (tmp_path / "mine.safetensors").exists()


def test_replay_log_goal_reached_early_keeps_mapping_without_deciding(replay_lines):
    result = replay_lines(make_carmen_lines(), goal=(3, 3.5), stride=1)
    assert result.arrived
    assert result.decisions <= 4
    assert np.count_nonzero(result.grid.cells != build_expected_map().cells) <= 5


def test_replay_log_goal_visited_between_decisions_arrives(replay_lines):
    lines = [make_flaser_line(x, 0.02, 4.0) for x in (0, 0.45, 0.9, 1.8, 0.9, 0)]
    assert replay_lines(lines, stride=0.8).arrived


def test_replay_log_goal_never_visited_decides_until_log_ends(replay_lines):
    result = replay_lines(make_carmen_lines("ROBOTLASER1"), goal=(1.5, 6.5))
    last_decision = Recording(result.output_directory / "decisions.trip").last_frame.decision
    assert "never went to the goal" in str(result)
    assert last_decision.pose[:2] == pytest.approx(END_POSITION)


def test_replay_log_stationary_pose_noise_decides_only_at_both_ends(replay_lines):
    lines = [make_flaser_line(x, y, 3.0) for x, y in np.random.default_rng(0).normal(0, 0.02, (300, 2))]
    assert replay_lines(lines, goal=(9, 0), stride=1).decisions == 2


def test_replay_log_pose_in_obstacle_skips_decision(replay_lines):
    lines = [make_flaser_line(0.02, 0.02, 1.0), make_flaser_line(1.02, 0.02), make_flaser_line(1.52, 0.02, 2.0)]
    result = replay_lines(lines, goal=(9, 0), stride=1)
    assert result.decisions == 2
    assert re.search(r"Skipped decisions: 1 .*\(1\.02, 0\.02\)", str(result))


def test_replay_log_pose_outliers_affect_neither_map_nor_goal(replay_lines):
    lines = make_carmen_lines("FLASER")
    result = replay_lines([make_flaser_line(-300, 0, 1.0), *lines[:40], make_flaser_line(400, 300, 1.0), *lines[40:]])
    assert math.dist(result.goal, END_POSITION) < 0.2
    assert (result.scans, result.grid.cells.shape) == (SCAN_COUNT, build_expected_map().cells.shape)
    assert "Skipped scans with a stray pose: 2" in str(result)


def test_replay_log_existing_output_without_overwrite_raises(replay_lines, existing_files, tmp_path):
    with pytest.raises(FileAccessError, match=r"map\.png"):
        replay_lines([make_flaser_line(0.02, 0.02, 1.0)])
    assert read_files(tmp_path / "out") == existing_files


def test_replay_log_failure_with_overwrite_keeps_existing_output(replay_lines, existing_files, tmp_path):
    with pytest.raises(InvalidInputError, match="goal"):
        replay_lines([make_flaser_line(0.02, 0.02, 1.0)], goal=(1.02, 0.02), overwrite=True)
    assert read_files(tmp_path / "out") == existing_files


def test_replay_log_overwrite_replaces_existing_output(replay_lines, existing_files, tmp_path):
    replay_lines([make_flaser_line(0.02, 0.02, 1.0)], overwrite=True)
    files = read_files(tmp_path / "out")
    assert files.keys() == existing_files.keys()
    assert files["map.png"] != existing_files["map.png"]


@pytest.mark.parametrize(
    ("options", "expected_type", "expected_name"),
    [
        ({"goal": (math.nan, 0)}, InvalidInputError, "goal"),
        ({"stride": 0}, ConfigError, "stride"),
        ({"robot_radiu": 1}, ConfigError, "'robot_radius'"),
        ({"sources": Sources(scan="/scan")}, ConfigError, "--scan"),
    ],
)
def test_replay_log_invalid_option_raises(replay_lines, options, expected_type, expected_name):
    with pytest.raises(expected_type, match=expected_name):
        replay_lines(make_carmen_lines(), **options)
