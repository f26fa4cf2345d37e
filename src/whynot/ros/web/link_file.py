"""Hands the live page's link to its owner. The token stays out of ROS logs, which go to `/rosout` and so into bags."""

import re
from contextlib import suppress
from pathlib import Path

from whynot.errors import FileFormatError
from whynot.io import read_bytes, wrap_read_errors, wrap_write_errors, write_atomic

_MAX_FILE_BYTES = 10_000
_OWNER_ONLY_MODE = 0o600
_TOKEN_PATTERN = re.compile(rb"#token=([\w-]{32,})\s*$")


def read_token(path: Path) -> str | None:
    """Return the token of the link in `path`, or None if there is no such file.

    Raises:
        FileError: The file is unreadable, or has no token of at least 32 characters.
    """
    with wrap_read_errors(path, "link"):
        if not path.exists():
            return None
        if not (match := _TOKEN_PATTERN.search(read_bytes(path, _MAX_FILE_BYTES))):
            raise FileFormatError("expected a link that ends in #token= and at least 32 characters; delete the file")
        return match[1].decode()


def publish_link(link: str, path: Path) -> None:
    """Write `link` to a file that only its owner can read, and to the controlling terminal if there is one.

    Standard output is not used, since ros2 launch and systemd copy it to their logs.
    """
    with wrap_write_errors(path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(_OWNER_ONLY_MODE)
        path.chmod(_OWNER_ONLY_MODE)  # write_atomic keeps the mode.
    write_atomic(path, f"{link}\n".encode())
    with suppress(OSError), Path("/dev/tty").open("w") as terminal:
        terminal.write(f"Open the live page: {link}\n")
