"""File I/O and validation of external data: size-limited readers, atomic writers and errors that name the cause.

Start with `wrap_read_errors` in readers.py and `validate_model` in validation.py.
"""

from whynot.io.overwrite_checks import FileKind, check_replaceable, write_output
from whynot.io.readers import (
    MAX_YAML_BYTES,
    expand_user,
    forbid_sql_views,
    get_file_signature,
    parse_json,
    read_bytes,
    read_json,
    read_yaml,
    reject_duplicate_keys,
    wrap_read_errors,
)
from whynot.io.validation import ExtensibleModel, StrictModel, suggest_key, validate_model
from whynot.io.writers import wrap_write_errors, write_atomic, write_or_verify_config

__all__ = [
    "MAX_YAML_BYTES",
    "ExtensibleModel",
    "FileKind",
    "StrictModel",
    "check_replaceable",
    "expand_user",
    "forbid_sql_views",
    "get_file_signature",
    "parse_json",
    "read_bytes",
    "read_json",
    "read_yaml",
    "reject_duplicate_keys",
    "suggest_key",
    "validate_model",
    "wrap_read_errors",
    "wrap_write_errors",
    "write_atomic",
    "write_or_verify_config",
    "write_output",
]
