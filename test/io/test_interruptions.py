"""Each command that writes files is killed, or finds its disk full, at a random byte of one of its outputs."""

import os
import re
import shutil
import signal
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from support.interrupted_commands import run_interrupted, run_uninterrupted
from support.onnx_export import skip_onnx_export
from support.robot_logs import make_carmen_lines
from support.stored_files import STORED_DIRECTORY

from whynot import Recording
from whynot.errors import FileError
from whynot.estimation.trained_model import load_model, save_model

ROUND_COUNT = int(os.environ.get("WHYNOT_FUZZ", 1))
USER_FILE_NAMES = "mine.jsonl", "mine.safetensors", "mine.html", "mine.png", "tour/map.yaml", "tour/report.html"
OVERWRITING_COMMANDS = [
    "episodes mine.jsonl --maps map.yaml --count 3",
    "train data --start model-0.safetensors --epochs 1 --batch 2 --out mine.safetensors",
    "combine model-0.safetensors model-0.safetensors --out mine.safetensors",
    "report recording.trip --out mine.html",
    "compare runs.jsonl --plot mine.png",
    "inspect shapley recording.trip --out mine.png",
    "inspect tree recording.trip --estimator geometric --out tree.json",
    "replay tour.log --estimator geometric --resolution 0.1 --stride 8 --out tour",
    "evaluate twice.jsonl --planner known_map --jobs 1 --out mine.jsonl",
]
RESUMABLE_COMMANDS = [
    "evaluate twice.jsonl --estimator geometric --camera off --jobs 1 --out new.jsonl --record trips",
    "label data recording.trip --jobs 1",  # This replaces the shard that has images.
    "collect more --maps map.yaml --generated-share 0 --no-varied --trips 1 --jobs 1",
    "intervene episodes.jsonl --estimator geometric --out new --worst 1 --keep 0 --jobs 1",
]


@pytest.fixture(scope="module")
def call_in_subprocess():
    """Call a function in a process without other tests' threads, so that it can fork."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield lambda function, *arguments, **keywords: pool.submit(function, *arguments, **keywords).result()


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    directory = shutil.copytree(STORED_DIRECTORY, tmp_path_factory.mktemp("template") / "files")
    with skip_onnx_export():
        save_model(directory / "model-0.safetensors", load_model(directory / "model.safetensors").network, {})
    (directory / "tour.log").write_text("\n".join(make_carmen_lines()[::3]))
    (directory / "twice.jsonl").write_text(
        '{"map": "map.yaml", "start": [1.5, 1.5], "goal": [4.5, 3.5]}\n'
        '{"map": "map.yaml", "start": [4.5, 3.5], "goal": [1.5, 1.5]}\n'
    )
    (directory / "tour").mkdir()
    for name in USER_FILE_NAMES:
        (directory / name).write_text("A user's own.")
    return directory


def get_command_name(command_line):
    return command_line.split()[0]


def read_files(directory):
    """Return each file's content by relative path, without an intervention's trip id, which differs in each run."""
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): re.sub(rb'"trip":\d+', b"", path.read_bytes()) for path in paths}


def is_hidden(name):
    return "/." in f"/{name}"


def reset_directory(directory, template_directory):
    shutil.rmtree(directory, ignore_errors=True)
    return shutil.copytree(template_directory, directory)


def read_recorded_decisions(path):
    try:
        return list(Recording(path).decisions())
    except FileError:  # Truncated before its first decision.
        return []


def assert_no_file_lost_or_partial(directory, initial_files, expected_directory):
    """`expected_directory` holds the result of an uninterrupted run."""
    files, expected_files = read_files(directory), read_files(expected_directory)
    assert initial_files.keys() <= files.keys() or expected_files.keys() <= files.keys()
    for name, content in files.items():
        is_complete = content in (initial_files.get(name), expected_files.get(name))
        if is_complete or is_hidden(name) or name.endswith(".trip-journal"):
            continue
        if name.endswith(".trip"):
            decisions = read_recorded_decisions(directory / name)
            assert decisions == read_recorded_decisions(expected_directory / name)[: len(decisions)]
        else:  # A runs file, whose reader ignores an incomplete last line.
            assert name.endswith(".jsonl") and content.startswith(b'{"planner"')
            assert expected_files[name].startswith(content)


@pytest.mark.parametrize("command_line", OVERWRITING_COMMANDS, ids=get_command_name)
def test_command_without_overwrite_changes_no_file(call_in_subprocess, template_directory, tmp_path, command_line):
    directory = reset_directory(tmp_path / "work", template_directory)
    assert "--overwrite" in call_in_subprocess(run_uninterrupted, command_line, directory)
    assert read_files(directory) == read_files(template_directory)


@pytest.mark.parametrize(
    "command_line",
    [*(f"{command_line} --overwrite" for command_line in OVERWRITING_COMMANDS), *RESUMABLE_COMMANDS],
    ids=get_command_name,
)
def test_command_interrupted_loses_no_data(call_in_subprocess, template_directory, tmp_path, command_line):
    directory = reset_directory(tmp_path / "work", template_directory)
    initial_files, rng = read_files(template_directory), np.random.default_rng(0)
    assert call_in_subprocess(run_uninterrupted, command_line, directory) is None
    expected_directory = shutil.copytree(directory, tmp_path / "expected")
    expected_files = read_files(expected_directory)
    output_sizes = sorted(
        len(content) for name, content in expected_files.items() if content != initial_files.get(name)
    )
    for _ in range(ROUND_COUNT):
        for kill in False, True:
            reset_directory(directory, template_directory)
            max_file_bytes = int(rng.integers(rng.choice(output_sizes)))
            exit_code, message = call_in_subprocess(run_interrupted, command_line, directory, max_file_bytes, kill=kill)
            if kill:
                assert exit_code == -signal.SIGXFSZ
            else:
                assert (exit_code, message.count("\n")) == (1, 0)
                assert message.startswith("whynot: cannot ")
                assert not any(map(is_hidden, read_files(directory)))
            assert_no_file_lost_or_partial(directory, initial_files, expected_directory)
        assert call_in_subprocess(run_uninterrupted, command_line, directory) is None
        visible_files = {name: content for name, content in read_files(directory).items() if not is_hidden(name)}
        assert visible_files == expected_files
