import os
import time

import pytest
from pydantic import Field

from whynot.errors import ConfigError, FileAccessError
from whynot.io import StrictModel, write_atomic, write_or_verify_config


class JobConfig(StrictModel):
    episode_count: int = Field(1, alias="trips")


def test_write_atomic_symbolic_link_keeps_link_and_permissions(tmp_path):
    (target_path := tmp_path / ("long" * 60)).touch(0o600)
    (link_path := tmp_path / "link").symlink_to(target_path)

    write_atomic(link_path, b"new")

    assert link_path.is_symlink()
    assert (target_path.read_bytes(), target_path.stat().st_mode & 0o777) == (b"new", 0o600)


def test_write_atomic_removes_only_stale_temp_files(tmp_path):
    retained_ages_s = {".live.json.3c4d.whynot-partial": 60, ".unrelated.partial": 7200}
    for name, age_s in {".old.json.1a2b.whynot-partial": 7200, **retained_ages_s}.items():
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time.time() - age_s,) * 2)

    write_atomic(tmp_path / "new.json", b"{}")

    assert {path.name for path in tmp_path.iterdir()} == {"new.json", *retained_ages_s}


def test_write_atomic_parent_is_a_file_raises_access_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(FileAccessError, match=r"new\.json"):
        write_atomic(tmp_path / "file/new.json", b"{}")


def test_write_or_verify_config_same_config_passes(tmp_path):
    for _ in range(2):
        write_or_verify_config(tmp_path / "job.json", JobConfig(trips=2))


def test_write_or_verify_config_changed_value_names_stored_key(tmp_path):
    write_or_verify_config(tmp_path / "job.json", JobConfig(trips=2))
    with pytest.raises(ConfigError, match="trips"):
        write_or_verify_config(tmp_path / "job.json", JobConfig(trips=3))
