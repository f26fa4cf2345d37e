import math

import pytest
from pydantic import BaseModel, Field, model_validator

from whynot.errors import ConfigError
from whynot.io import StrictModel
from whynot.io.flat_config import build_config, flatten_config, list_config_fields


class RetryConfig(StrictModel):
    max_retries: int = Field(2, ge=0)
    delay_s: float = Field(20.0, alias="retry_after")


class TripConfig(StrictModel):
    retry: RetryConfig = RetryConfig(max_retries=4)
    timeout: float = 60.0

    @model_validator(mode="after")
    def _validate_timeout(self):
        if self.timeout <= self.retry.delay_s:
            raise ConfigError("timeout must exceed retry_after")
        return self


class NodeConfig(StrictModel):
    frame: str = "map"
    trip: TripConfig = Field(default_factory=TripConfig)
    topics: tuple[str, ...] = ()


def test_list_config_fields_nested_model_returns_leaves_in_order():
    paths = [(name, field.path) for name, field in list_config_fields(NodeConfig).items()]
    assert paths == [
        ("frame", ("frame",)),
        ("max_retries", ("trip", "retry", "max_retries")),
        ("retry_after", ("trip", "retry", "delay_s")),
        ("timeout", ("trip", "timeout")),
        ("topics", ("topics",)),
    ]


def test_list_config_fields_duplicate_name_raises():
    class DuplicateConfig(NodeConfig):
        timeout: float = 1.0

    with pytest.raises(TypeError, match=r"trip\.timeout"):
        list_config_fields(DuplicateConfig)


def test_list_config_fields_lax_group_raises():
    class LaxConfig(BaseModel):
        speed: float = 1.0

    class ParentConfig(StrictModel):
        lax: LaxConfig = LaxConfig()

    with pytest.raises(TypeError, match="LaxConfig"):
        list_config_fields(ParentConfig)


def test_build_config_no_values_returns_defaults():
    assert build_config(NodeConfig, {}) == NodeConfig()


def test_build_config_partial_group_keeps_parent_default():
    assert build_config(NodeConfig, {"retry_after": 5}).trip.retry == RetryConfig(max_retries=4, retry_after=5)


@pytest.mark.parametrize(
    ("values", "expected_name"),
    [
        ({"max_retries": -1}, "'max_retries'"),
        ({"retry_after": math.nan}, "'retry_after'"),
        ({"retry_after": 90}, "timeout"),
        ({"max_retrys": 1}, "'max_retries'"),
        ({"trip": {}}, "'trip'"),
        ({"delay_s": 1}, "'delay_s'"),
    ],
    ids=["out_of_range", "nan", "cross_field", "misspelled", "group_name", "aliased_field_name"],
)
def test_build_config_invalid_value_names_flat_key(values, expected_name):
    with pytest.raises(ConfigError, match=expected_name):
        build_config(NodeConfig, values)


def test_flatten_config_built_config_round_trips():
    values = {"frame": "world", "max_retries": 1, "retry_after": 5.0, "timeout": 9.0, "topics": ["a"]}
    assert flatten_config(build_config(NodeConfig, values)) == values


def test_flatten_config_exclude_unset_omits_defaults():
    config = build_config(NodeConfig, {"timeout": 60, "max_retries": 1})
    assert flatten_config(config, exclude_unset=True) == {"timeout": 60, "max_retries": 1}
