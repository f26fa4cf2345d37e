"""A corrupt file gives a result or a one-line WhynotError, and no other exception, warning or stderr output.

WHYNOT_FUZZ=50 runs fifty times as many rounds.
"""

import json
import os
import shutil
import sqlite3
import warnings
from contextlib import closing

import cv2
import numpy as np
import pytest
import safetensors
import safetensors.numpy
import yaml
from support import stored_files
from support.robot_logs import make_carmen_lines, make_robot_events, read_log, write_bag_file

from whynot import LaserMapper
from whynot.errors import FileFormatError, WhynotError
from whynot.io.images import read_image
from whynot.keepout.signature_file import read_bindings
from whynot.sensors.masks import ImageMask

ROUND_COUNT = 40 * int(os.environ.get("WHYNOT_FUZZ", 1))
EDGE_NUMBERS = [0, -1, 1, 0.5, 1e-320, 1e-9, 1e6, 1e9, 1e38, 1e308, -1e308, 2**63, 10**400, float("nan"), float("inf")]
EDGE_STRINGS = ["", "1", "é\n\0", "\ud800", "~nobody-at-all/x"]
EDGE_VALUES = [*EDGE_NUMBERS, *EDGE_NUMBERS, None, True, *EDGE_STRINGS, [], [[]], [0] * 99, {}]


def sample_item(items, rng):
    return items[rng.integers(len(items))]


def mutate_value(value, rng):
    """Replace, delete or duplicate one nested element."""
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.05:
        return sample_item(EDGE_VALUES, rng)
    key = sample_item(list(value) if isinstance(value, dict) else range(len(value)), rng)
    if (random_fraction := rng.random()) < 0.08:
        del value[key]
    elif random_fraction < 0.12 and isinstance(value, list):
        value.append(value[key])
    else:
        value[key] = mutate_value(value[key], rng)
    return value


def corrupt_bytes(path, rng):
    content = bytearray(path.read_bytes())
    for _ in range(rng.integers(1, 4)):
        offset = int(len(content) * rng.random() ** sample_item([1, 4], rng))  # Biased toward the header.
        if (operation := rng.integers(6)) == 0:
            del content[offset : offset + sample_item([1, 100, len(content)], rng)]
        elif operation == 1:
            insertions = [b"[" * 2000, b"9" * 9, b"\n", b"\0", b"!!bool ", b"-", content[:offset]]
            content[offset:offset] = sample_item(insertions, rng)
        else:
            content[offset : offset + 1] = sample_item([b"\0", b"\xff", b"9", rng.bytes(1)], rng)
    path.write_bytes(content)


def corrupt_json(path, rng):
    path.write_text(json.dumps(mutate_value(json.loads(path.read_text()), rng), separators=(",", ":")) + "\n")


def corrupt_yaml(path, rng):
    path.write_text(yaml.safe_dump(mutate_value(yaml.safe_load(path.read_text()), rng)))


def corrupt_model_metadata(path, rng):
    with safetensors.safe_open(path, "np") as file:
        metadata = mutate_value(json.loads(file.metadata()["whynot"]), rng)
    path.write_bytes(safetensors.numpy.save(safetensors.numpy.load_file(path), {"whynot": json.dumps(metadata)}))


def corrupt_recording_column(path, rng):
    column = sample_item(["decision", "map", "resolution", "origin", "panorama", "camera"], rng)
    pose_json = json.dumps([sample_item(EDGE_NUMBERS, rng)] * 3)
    value = sample_item([None, b"", b"\x89PNG", "", 0, 1e308, "[" * 2000, pose_json], rng)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"UPDATE moments SET {column} = ? WHERE rowid = ?", (value, int(rng.integers(5))))


def corrupt_carmen_tokens(path, rng):
    lines = [line.split() for line in path.read_text().splitlines()]
    for tokens in lines:
        tokens[sample_item([*range(1, 9), *range(-16, 0)], rng) % len(tokens)] = str(sample_item(EDGE_NUMBERS, rng))
    path.write_text("\n".join(map(" ".join, lines)))


def assert_fails_cleanly(path, corrupt, load, capfd):
    """Call `load` after each of `ROUND_COUNT` corruptions of `path`. At least one must be rejected."""
    original_content, rejection_count = path.read_bytes(), 0
    load()
    for seed in range(ROUND_COUNT):
        path.write_bytes(original_content)
        corrupt(path, np.random.default_rng(seed))
        with warnings.catch_warnings(record=True) as caught_warnings:
            warnings.simplefilter("always")
            try:
                load()
            except WhynotError as error:
                assert "\n" not in str(error), seed
                rejection_count += 1
        assert ([str(warning) for warning in caught_warnings], capfd.readouterr().err) == ([], ""), seed
    assert rejection_count


def read_and_map_log(path, temp_directory):
    """Log readers skip corrupt data, so count any skip as a rejection."""
    _, frames, skip_summary = read_log(path, temp_directory)
    for frame in frames:
        LaserMapper(0.5).add(frame.scan)
    if skip_summary:
        raise FileFormatError(skip_summary.splitlines()[0])


@pytest.fixture(autouse=True)
def silent_opencv():
    """Silence OpenCV's log, as the command line does."""
    previous_level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    yield
    cv2.utils.logging.setLogLevel(previous_level)


@pytest.mark.parametrize(
    ("pattern", "load", "corrupt"),
    [
        pytest.param(pattern, load, corrupt, id=f"{pattern}-{corrupt.__name__}")
        for pattern, load, *format_corruptions in [
            ("map.yaml", stored_files.load_stored_map, corrupt_yaml),
            ("episodes.jsonl", stored_files.load_stored_episodes, corrupt_json),
            ("runs.jsonl", stored_files.load_stored_runs, corrupt_json),
            ("decision.json", stored_files.load_stored_decision, corrupt_json),
            ("asking/decision.json", lambda root: stored_files.load_stored_decision(root / "asking"), corrupt_json),
            ("asking/policy.json", lambda root: stored_files.load_stored_policy(root / "asking"), corrupt_json),
            ("zones.json", stored_files.load_stored_zones, corrupt_json),
            ("*/*.maps.json", lambda root: read_bindings(root / "bound_zones/zones.maps.json"), corrupt_json),
            ("interventions/*", stored_files.load_stored_interventions, corrupt_json),
            ("tree.json", stored_files.decide_with_stored_tree, corrupt_json),
            ("recording.trip", stored_files.load_stored_frames, corrupt_recording_column),
            ("model.safetensors", stored_files.decide_with_stored_model, corrupt_model_metadata),
            ("data/*", stored_files.load_stored_dataset),
        ]
        for corrupt in (corrupt_bytes, *format_corruptions)
    ],
)
def test_stored_file_corrupted_fails_cleanly(tmp_path, capfd, pattern, load, corrupt):
    directory = shutil.copytree(stored_files.STORED_DIRECTORY, tmp_path / "stored")
    assert_fails_cleanly(next(directory.glob(pattern)), corrupt, lambda: load(directory), capfd)


@pytest.mark.parametrize("suffix", [".png", ".pgm", ".bmp"])
def test_image_corrupted_fails_cleanly(tmp_path, capfd, suffix):
    path = tmp_path / f"mask{suffix}"
    path.write_bytes(cv2.imencode(suffix, read_image(stored_files.STORED_DIRECTORY / "map.png")[::8, ::8])[1])
    assert_fails_cleanly(path, corrupt_bytes, lambda: (read_image(path), ImageMask(path)), capfd)


@pytest.mark.parametrize("corrupt", [corrupt_bytes, corrupt_carmen_tokens])
@pytest.mark.parametrize("message_type", ["FLASER", "ROBOTLASER1"])
def test_carmen_log_corrupted_fails_cleanly(tmp_path, capfd, message_type, corrupt):
    (path := tmp_path / "tour.log").write_text("\n".join(make_carmen_lines(message_type)[:8]))
    assert_fails_cleanly(path, corrupt, lambda: read_and_map_log(path, tmp_path), capfd)


@pytest.mark.parametrize(
    ("storage", "compression"),
    [("MCAP", None), ("MCAP", "STORAGE"), ("SQLITE3", None), ("SQLITE3", "MESSAGE"), ("ROS1", None), ("ROS1", "BZ2")],
)
def test_bag_corrupted_fails_cleanly(tmp_path, capfd, storage, compression):
    path = write_bag_file(tmp_path, make_robot_events()[:17], storage, compression)
    assert_fails_cleanly(path, corrupt_bytes, lambda: read_and_map_log(path, tmp_path), capfd)
