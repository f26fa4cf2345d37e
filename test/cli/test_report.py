import shutil

import pytest
from support.cli_runner import run_cli
from support.stored_files import STORED_DIRECTORY

from whynot import Recording
from whynot.errors import FileAccessError
from whynot.visualization.images import encode_panorama


@pytest.fixture
def recording_path(tmp_path):
    shutil.copy(STORED_DIRECTORY / "version2/recording.trip", tmp_path / "a.trip")
    return tmp_path / "a.trip"


def test_report_existing_output_raises(recording_path):
    recording_path.with_suffix(".html").write_text("notes")
    with pytest.raises(FileAccessError, match="--overwrite"):
        run_cli("report", recording_path)


def test_report_output_equal_to_input_raises(recording_path):
    with pytest.raises(FileAccessError, match=r"a\.trip"):
        run_cli("report", recording_path, "--out", recording_path, "--overwrite")


def test_report_overwrite_replaces_file_beside_recording(recording_path):
    (report_path := recording_path.with_suffix(".html")).write_text("notes")
    assert run_cli("report", recording_path, "--overwrite").endswith(f"{report_path}\n")
    assert report_path.read_text().startswith("<!doctype html>")


@pytest.mark.parametrize("options", [[], ["--pictures"]])
def test_report_includes_panorama_only_with_pictures(tmp_path, options):
    recording_path = shutil.copy(STORED_DIRECTORY / "recording.trip", tmp_path)
    run_cli("report", recording_path, *options)
    panorama_url = encode_panorama(Recording(recording_path).last_frame.view.panorama)
    assert (panorama_url in (tmp_path / "recording.html").read_text()) == bool(options)
