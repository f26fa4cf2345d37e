from pathlib import Path

import pytest

from whynot.errors import FileFormatError
from whynot.keepout.file_watcher import FileWatcher


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "file.txt").write_text("first")
    return path


@pytest.fixture
def watcher(path):
    return FileWatcher(path, "text")


def test_read_if_changed_reads_each_version_once(watcher, path):
    contents = [watcher.read_if_changed(Path.read_text) for _ in range(2)]
    path.write_text("second")
    assert [*contents, watcher.read_if_changed(Path.read_text)] == ["first", None, "second"]


def test_read_if_changed_after_deletion_returns_none(watcher, path):
    watcher.read_if_changed(Path.read_text)
    path.unlink()
    assert watcher.read_if_changed(Path.read_text) is None


def test_read_if_changed_after_failed_read_retries(watcher):
    def fail(path):
        raise FileFormatError(path)

    with pytest.raises(FileFormatError):
        watcher.read_if_changed(fail)
    assert watcher.read_if_changed(Path.read_text) == "first"


def test_read_if_changed_after_mark_as_read_returns_none(watcher):
    watcher.mark_as_read()
    assert watcher.read_if_changed(Path.read_text) is None
