"""Selects the reader for a log by its content."""

from pathlib import Path

from whynot.config import Settings
from whynot.errors import ConfigError, FileAccessError, FileFormatError
from whynot.replay.carmen import CarmenLogReader
from whynot.replay.compression import read_magic_bytes
from whynot.replay.log import LogReader, SkipLog, Sources

_BAG_MAGICS = b"\x89MCAP", b"SQLite", b"#ROSBAG"


def open_log(
    path: Path, temp_directory: Path, sources: Sources, *, find_camera: bool = False, settings: Settings | None = None
) -> LogReader:
    """Open a bag or a CARMEN log, whatever its file name.

    Args:
        temp_directory: For decompressed copies. It must exist for as long as the log is read.
        find_camera: Whether to detect a camera topic if `sources` names none.
        settings: The robot's footprint, for filtering its own body out of scans.

    Raises:
        ConfigError: `sources` does not match the log, or omits a source that has several candidates.
        FileError: The log is not a regular file or a directory, or has no usable scans or poses.
    """
    if path.name == "metadata.yaml":
        path = path.parent
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise FileAccessError("the log is read more than once, so it cannot be a pipe or a device")
    header = b"" if path.is_dir() else read_magic_bytes(path, SkipLog())
    if path.is_dir() or header.startswith(_BAG_MAGICS):
        from whynot.replay.bags.bag_log import BagLogReader  # Needs the extra [bags].

        return BagLogReader(path, temp_directory, sources, find_camera=find_camera, settings=settings or Settings())
    if b"\0" in header:
        raise FileFormatError("expected a bag or a plain-text CARMEN log, got another binary format")
    if find_camera:
        raise ConfigError("--pictures applies only to bags, and the log is not a bag")
    return CarmenLogReader(path, sources, settings or Settings())
