"""Small versions of the files that the manual assumes: maps, episodes, a bag and a custom estimator."""

import json
import re
import shutil

import numpy as np
import pytest
from support import robot_logs
from support.manual_pages import ROOT

from whynot.mapping.map_io import save_map
from whynot.simulation.registry import load_world


def write_maps(directory):
    for name in "floors", "PLANS/train", "PLANS/validation":
        (directory / name).mkdir(parents=True)
    for name in "office", "floors/first", *(f"PLANS/train/{name}_first" for name in ("mit", "ros", "mall", "misc")):
        save_map(robot_logs.WORLD.grid, directory / f"{name}.yaml")
    save_map(load_world("maze:1").grid, directory / "PLANS/validation/second.yaml")  # Large enough for wrong turns.


def write_episodes(directory):
    directory.mkdir(parents=True)
    episodes = [
        {"map": "../../../home/office.yaml", "start": robot_logs.START_POSITION, "goal": goal}
        for goal in (robot_logs.END_POSITION, (10.5, 1.5))
    ]
    for name in "paper", "long":
        (directory / f"{name}.jsonl").write_text("\n".join(map(json.dumps, episodes)))


def write_camera_bag(path):
    image_fields = robot_logs.make_rgb_image_fields(np.random.default_rng(0).integers(256, size=(32, 64, 3)))
    image_events = robot_logs.make_image_events("/panorama", "Image", "base_link", image_fields)
    robot_logs.write_bag(path, robot_logs.sort_by_receive_time(robot_logs.make_robot_events() + image_events))


def write_estimator_package(directory):
    directory.mkdir()
    class_source = re.search(r"class WideOpenings:.*?\n\n", (ROOT / "docs/python.md").read_text(), re.DOTALL)[0]
    (directory / "estimators.py").write_text(f"import whynot\n{class_source}")


@pytest.fixture(scope="session")
def example_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("examples")
    write_maps(directory / "home")
    write_episodes(directory / "shared/data/episodes")
    write_camera_bag(directory / "home/my_bag")
    write_estimator_package(directory / "home/my_lab")
    return directory


@pytest.fixture
def working_directory(example_files, tmp_path, monkeypatch):
    """Run the test in its own copy of the example files."""
    shutil.copytree(example_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path / "home")
    monkeypatch.syspath_prepend(tmp_path / "home")
    return tmp_path / "home"
