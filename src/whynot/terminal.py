"""Escapes text before it is printed or logged, since parts of it may come from a file, a bag or a request."""

import logging
import re
from typing import TextIO

# C0 and C1 controls except tab and newline; line separators and bidirectional overrides; lone surrogates.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_controls(text: str) -> str:
    """Replace each character that a terminal would interpret with its Python escape sequence. Idempotent."""
    return _CONTROL_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def print_text(*values: object, sep: str = " ", file: TextIO | None = None, flush: bool = False) -> None:
    """Print `values` with control characters escaped."""
    print(escape_controls(sep.join(map(str, values))), file=file, flush=flush)


def escape_log_record(record: logging.LogRecord) -> bool:
    """Escape the message of `record`. As a logging filter, it drops no record."""
    record.msg, record.args = escape_controls(record.getMessage()), None
    return True
