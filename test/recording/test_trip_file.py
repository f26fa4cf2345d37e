import sqlite3
from contextlib import closing

import numpy as np
import pytest
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

from whynot import Navigator, Recorder, Recording
from whynot.errors import FileAccessError, FileFormatError

GOAL = (15.0, 6.0)
PANORAMA = np.random.default_rng(0).integers(256, size=(128, 512, 3), dtype=np.uint8)


def record_trip(path, *, pictures=False):
    """Record three decisions, and return the navigator and the decisions."""
    navigator = Navigator(estimator="geometric", robot_radius=0.2, recorder=Recorder(path, pictures=pictures))
    decisions = [navigator.decide(grid_from_ascii(CORRIDOR), CORRIDOR_POSE, GOAL, panorama=PANORAMA) for _ in range(3)]
    return navigator, decisions


def test_recording_round_trips_decisions_settings_and_map(tmp_path):
    navigator, decisions = record_trip(path := tmp_path / "new/a.trip")
    recording, expected_grid = Recording(path), navigator.observation.terrain.grid

    assert [frame.decision for frame in recording] == decisions
    assert recording.settings == navigator.settings
    grid = recording.last_frame.grid
    assert (grid.origin, grid.resolution) == (expected_grid.origin, expected_grid.resolution)
    np.testing.assert_array_equal(grid.cells, expected_grid.cells)


@pytest.mark.parametrize(("pictures", "expected_view"), [(False, None), (True, (PANORAMA, CORRIDOR_POSE))])
def test_recording_has_panoramas_only_if_requested(tmp_path, pictures, expected_view):
    record_trip(path := tmp_path / "a.trip", pictures=pictures)
    assert Recording(path).has_images is pictures
    np.testing.assert_equal(Recording(path).last_frame.view, expected_view)


def test_recording_newer_format_version_raises(tmp_path):
    record_trip(path := tmp_path / "a.trip")
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 9")
    with pytest.raises(FileFormatError, match=r"a\.trip.*version 9"):
        Recording(path)


def test_recording_truncated_file_raises(tmp_path):
    record_trip(path := tmp_path / "a.trip", pictures=True)
    path.write_bytes(path.read_bytes()[:30_000])
    with pytest.raises(FileFormatError, match=path.name):
        list(Recording(path))


@pytest.mark.parametrize("content", ["", "notes" * 100], ids=["empty", "text"])
def test_recording_other_file_type_raises(tmp_path, content):
    (path := tmp_path / "a.trip").write_text(content)
    with pytest.raises(FileFormatError, match=path.name):
        Recording(path)


def test_recording_missing_file_raises_without_creating_it(tmp_path):
    path = tmp_path / "a.trip"
    with pytest.raises(FileAccessError, match=path.name):
        Recording(path)
    assert not path.exists()
