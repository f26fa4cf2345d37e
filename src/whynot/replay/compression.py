"""Opens files that may be compressed or truncated, with a limit on their decompressed size."""

import bz2
import gzip
import lzma
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from io import BufferedReader, BytesIO, RawIOBase
from pathlib import Path
from typing import IO, Any

from whynot.errors import FileFormatError
from whynot.replay.log import SkipLog

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
MAX_RECORD_BYTES = 500_000_000  # For one message, or one chunk of messages.
READ_BLOCK_BYTES = 1 << 16

_MAX_COMPRESSION_RATIO = 1000  # For a whole file.
_MIN_DECOMPRESSION_LIMIT_BYTES = 20_000_000


def _open_zstd(file: IO[bytes]) -> IO[bytes]:
    import zstandard  # In the extra [bags], which CARMEN logs do not otherwise need.

    return zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)


def _open_lz4(file: IO[bytes]) -> IO[bytes]:
    import lz4.frame

    return lz4.frame.open(file)


_OPENERS_BY_MAGIC: dict[bytes, Callable] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x04\x22\x4d\x18": _open_lz4,
    ZSTD_MAGIC: _open_zstd,
}


class _BoundedDecompressor(RawIOBase):
    """Raises FileFormatError after `max_bytes`, since a small file can decompress to more than any memory or disk."""

    def __init__(self, compressed_file: IO[bytes], opener: Callable, max_bytes: int) -> None:
        self._stream = opener(compressed_file)
        self._max_bytes = self._remaining_bytes = max_bytes

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        byte_count = self._stream.readinto1(buffer)
        self._remaining_bytes -= byte_count
        if self._remaining_bytes < 0:
            raise FileFormatError(f"decompressed size exceeds the limit of {self._max_bytes / 1e6:,.0f} MB")
        return byte_count


def is_compressed(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_find_opener(file.read(8)))


def decompress(data: bytes) -> bytes:
    """Decompress a message or a chunk. It is streamed, since the size that it declares may be false."""
    if not (opener := _find_opener(data)):
        raise FileFormatError(f"unknown compression format with magic bytes {data[:4].hex()}")
    stream = _BoundedDecompressor(BytesIO(data), opener, MAX_RECORD_BYTES)
    return b"".join(iter(partial(stream.read, READ_BLOCK_BYTES), b""))


@contextmanager
def open_truncation_tolerant(path: Path, skip_log: SkipLog) -> Iterator[IO[bytes]]:
    """Open `path` for reading, decompressed. An exception ends the block, and becomes a warning in `skip_log`."""
    with path.open("rb") as file:
        opener = _find_opener(file.peek(8))
        max_bytes = max(_MAX_COMPRESSION_RATIO * path.stat().st_size, _MIN_DECOMPRESSION_LIMIT_BYTES)
        stream = BufferedReader(_BoundedDecompressor(file, opener, max_bytes)) if opener else file
        try:
            yield stream
        except Exception as error:  # On corrupt input each decoder raises its own errors, including MemoryError.
            cause = f"{error!s:.100}" or "unexpected end of file"
            skip_log.add_warning(f"{path.name} is cut off or damaged ({cause}), and was read only that far.")


def read_magic_bytes(path: Path, skip_log: SkipLog) -> bytes:
    """Return the first 16 decompressed bytes, or b"" if decompression fails."""
    with open_truncation_tolerant(path, skip_log) as file:
        return file.read(16)
    return b""


def _find_opener(header: bytes) -> Callable | None:
    return next((opener for magic, opener in _OPENERS_BY_MAGIC.items() if header.startswith(magic)), None)
