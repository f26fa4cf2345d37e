import os
import shutil

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imsave
from support.cli_runner import run_cli
from support.robot_logs import make_carmen_lines
from support.stored_files import STORED_DIRECTORY

from whynot import load_map, save_report
from whynot.cli.output import save_inspection_json
from whynot.errors import FileAccessError
from whynot.estimation.tree.estimator import TreeEstimator
from whynot.io import FileKind, check_replaceable
from whynot.mapping.map_io import save_map
from whynot.visualization.plots.figures import save_figure

KINDS_BY_FILE_NAME = {
    "recording.trip": FileKind.RECORDING,
    "report.html": FileKind.REPORT,
    "figure.png": FileKind.FIGURE,
    "figure.svg": FileKind.FIGURE,
    "figure.pdf": FileKind.FIGURE,
    "map.png": FileKind.IMAGE,
    "model.safetensors": FileKind.MODEL,
    "episodes.jsonl": FileKind.EPISODES,
    "runs.jsonl": FileKind.RUNS,
    "tree.json": FileKind.TREE,
    "asking/policy.json": FileKind.POLICY,
    "inspection.json": FileKind.INSPECTION,
    "zones.json": FileKind.OTHER,
    "decision.json": FileKind.OTHER,
    "interventions/intervention-1.json": FileKind.OTHER,
    "trials/trial-0.json": FileKind.OTHER,
    "homepage.html": FileKind.OTHER,
}


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory):
    directory = shutil.copytree(STORED_DIRECTORY, tmp_path_factory.mktemp("examples") / "files")
    save_report(directory / "recording.trip", directory / "report.html")
    for suffix in FileKind.FIGURE.suffixes:
        save_figure(Figure(), directory / f"figure{suffix}")
    save_inspection_json(directory / "inspection.json", {"subgoals": []})
    (directory / "homepage.html").write_text("<!DOCTYPE html><p>Welcome")
    (directory / "tour.log").write_text("\n".join(make_carmen_lines()[::3]))
    (directory / "notes.txt").write_text("Battery: 80%")
    shutil.copy(directory / "recording.trip", directory / "b.trip")
    (directory / "link.safetensors").symlink_to("model.safetensors")
    (directory / "tour").mkdir()
    shutil.copy(directory / "recording.trip", directory / "tour/report.html")
    return directory


@pytest.fixture
def unchanged_directory(example_directory, monkeypatch):
    """Run the test in the example directory, and fail it if any file there has changed."""

    def read_files():
        return {path: path.read_bytes() for path in example_directory.rglob("*") if path.is_file()}

    monkeypatch.chdir(example_directory)
    original_files = read_files()
    yield example_directory
    assert read_files() == original_files


@pytest.mark.parametrize(("name", "actual_kind"), KINDS_BY_FILE_NAME.items())
def test_check_replaceable_any_suffix_accepts_only_same_kind(example_directory, tmp_path, name, actual_kind):
    for kind in set(FileKind) - {FileKind.OTHER}:
        path = shutil.copy(example_directory / name, tmp_path / f"output{kind.suffixes[0]}")
        if kind is actual_kind:
            check_replaceable(path, kind)
        else:
            with pytest.raises(FileAccessError, match=f"{actual_kind.description}.*{kind.description}"):
                check_replaceable(path, kind)


def test_check_replaceable_accepts_empty_file(tmp_path):
    (tmp_path / "tmp1234").touch()
    check_replaceable(tmp_path / "tmp1234", FileKind.REPORT)


def test_check_replaceable_rejects_pipe(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with pytest.raises(FileAccessError, match="fifo"):
        check_replaceable(tmp_path / "fifo", FileKind.REPORT)


def test_check_replaceable_rejects_map_image_saved_by_matplotlib(tmp_path):
    imsave(tmp_path / "floor.png", np.eye(3))
    (tmp_path / "office.yaml").write_text("image: floor.png\n")
    with pytest.raises(FileAccessError, match=FileKind.IMAGE.description):
        check_replaceable(tmp_path / "floor.png", FileKind.FIGURE)


@pytest.mark.parametrize(
    "save",
    [
        lambda path: save_report("recording.trip", path),
        lambda path: TreeEstimator.load("tree.json").save(path),
        lambda path: save_map(load_map("map.yaml"), path),
    ],
)
@pytest.mark.parametrize("name", ["b.trip", "notes.txt"])
def test_save_functions_reject_other_kind_of_file(unchanged_directory, save, name):
    with pytest.raises(FileAccessError, match=name):
        save(name)


@pytest.mark.parametrize(
    "command",
    [
        "report recording.trip --out b.trip",
        "episodes runs.jsonl --count 1",
        "evaluate episodes.jsonl --out recording.trip",
        "compare runs.jsonl --plot map.png",
        "summarise runs.jsonl --plot map.png",
        "train data --out tree.json",
        "train data --start link.safetensors --out model.safetensors",
        "combine model.safetensors default --out model.safetensors",
        "train-asking episodes.jsonl --out zones.json",
        "why-not recording.trip 0 --evidence zones.png",
        "inspect shapley decision.json --out decision.png",
        "inspect check recording.trip --out decision.json",
        "inspect marks --out tree.json",
        "inspect tree recording.trip --estimator tree.json --out tree.json",
        "inspect fidelity tree.json --on recording.trip --out tree.json",
        "inspect rules tree recording.trip --out asking/policy.json",
        "inspect rollouts map.yaml --out map.png",
        "replay tour.log --out tour",
        "replay tour.log --mask map.png --out .",
    ],
)
def test_overwrite_option_input_or_other_kind_is_rejected(unchanged_directory, command):
    with pytest.raises(FileAccessError, match=r"write to another file$"):
        run_cli(*command.split(), "--overwrite")
