import json

import pytest
from pydantic import Field
from support.stored_files import STORED_DIRECTORY

from whynot import Decision, NeverGo
from whynot.errors import ConfigError, FileFormatError, InvalidInputError, WhynotError
from whynot.io import ExtensibleModel, StrictModel, validate_model


class StrictConfig(StrictModel):
    delay_s: float = Field(1.0, alias="retry_after")


class ExtensibleConfig(ExtensibleModel):
    delay_s: float = Field(1.0, alias="retry_after")


@pytest.mark.parametrize(
    ("valid_text", "invalid_text", "expected_pattern"),
    [
        ('"radius":0.5', '"Raduis":0.5', r"'zones\.1\.Raduis'.*'radius'"),
        ('"name":"plant"', '"nmae":"plant"', r"'zones\.1\.name'.*'nmae'"),
        ('"radius":0.5', '"radius":0', r"'zones\.1'"),
        ("[[10.5,", "[[1e300,", r"'zones\.1\.places\.0\.0'.*1e\+300"),
    ],
    ids=["unknown_key", "missing_key", "invalid_combination", "invalid_value"],
)
def test_validate_model_nested_error_names_its_location(tmp_path, valid_text, invalid_text, expected_pattern):
    path = tmp_path / "zones.json"
    path.write_text((STORED_DIRECTORY / "zones.json").read_text().replace(valid_text, invalid_text))
    with pytest.raises(FileFormatError, match=expected_pattern):
        NeverGo(path)


def test_validate_model_misspelled_key_in_union_suggests_member_key():
    with pytest.raises(WhynotError, match=r"shap'.*'shape'"):
        Decision.from_dict(json.loads((STORED_DIRECTORY / "decision.json").read_text().replace("shape", "shap")))


@pytest.mark.parametrize("model", [StrictConfig, ExtensibleConfig])
def test_validate_model_misspelled_alias_suggests_alias(model):
    with pytest.raises(ConfigError, match="'retry_after'"):
        validate_model(model, {"retry_aftre": 2})


def test_validate_model_extensible_model_ignores_unrelated_key():
    assert validate_model(ExtensibleConfig, {"retry_after": 2, "comment": ""}).delay_s == 2


@pytest.mark.parametrize("data", [[], {"retry_after": "soon"}])
def test_validate_model_error_type_replaces_config_error(data):
    with pytest.raises(InvalidInputError, match="retry_after"):
        validate_model(StrictConfig, data, error_type=InvalidInputError)
