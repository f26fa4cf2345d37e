import json

import pytest
from support.stored_files import STORED_DIRECTORY

from whynot import NeverGo, load_map
from whynot.errors import ConfigError, FileAccessError, FileFormatError, InvalidInputError
from whynot.io import expand_user, read_json, wrap_read_errors


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_read_json_other_encoding_and_whitespace_gives_same_values(tmp_path, encoding):
    values = json.loads((STORED_DIRECTORY / "zones.json").read_text().replace(".0", ""))
    text = json.dumps(values, indent="\t").replace("\n", "\r\n\r\n")
    (path := tmp_path / "zones à l'étage.json").write_bytes(text.encode(encoding))
    assert list(NeverGo(path)) == list(NeverGo(STORED_DIRECTORY / "zones.json"))


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [(b'{"a": 1, "a": 2}', "'a'"), (b"[1,]", "JSON"), (b"[" * 1_000_000, "nested"), (b'"\xff"', "utf-8")],
    ids=["duplicate_key", "syntax_error", "deep_nesting", "invalid_encoding"],
)
def test_read_json_malformed_content_raises_format_error(tmp_path, content, expected_text):
    (path := tmp_path / "values.json").write_bytes(content)
    with pytest.raises(FileFormatError, match=rf"values\.json.*{expected_text}"), wrap_read_errors(path, "values"):
        read_json(path)


def test_read_json_missing_file_raises_access_error(tmp_path):
    path = tmp_path / "missing.json"
    with pytest.raises(FileAccessError, match=r"missing\.json"), wrap_read_errors(path, "values"):
        read_json(path)


@pytest.mark.parametrize(
    ("raised_type", "preserve", "expected_type"),
    [
        (FileAccessError, None, FileAccessError),
        (ConfigError, None, FileFormatError),
        (ConfigError, ConfigError, ConfigError),
        (InvalidInputError, ConfigError, FileFormatError),
        (KeyError, None, KeyError),
    ],
)
def test_wrap_read_errors_nested_error_has_expected_type(tmp_path, raised_type, preserve, expected_type):
    with pytest.raises(expected_type), wrap_read_errors(tmp_path, "values", preserve=preserve):
        raise raised_type("cause")


def test_expand_user_unknown_user_keeps_tilde(tmp_path):
    (tmp_path / "~old map.png").write_bytes((STORED_DIRECTORY / "map.png").read_bytes())
    (tmp_path / "map.yaml").write_text((STORED_DIRECTORY / "map.yaml").read_text().replace("map.png", "~old map.png"))
    assert load_map(tmp_path / "map.yaml").cells.shape == (80, 120)


def test_expand_user_non_path_raises_config_error():
    with pytest.raises(ConfigError, match="42"):
        expand_user(42)
