"""Converts between a nested configuration model and flat names, such as ROS parameters and keyword arguments.

A field whose type is a pydantic model is a group. Every other field is a leaf, and its flat name is its alias or else
its field name, without a prefix. Fields can therefore move between groups while their released names stay the same.
"""

from collections.abc import Iterator, Mapping
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from whynot.errors import ConfigError, WhynotError
from whynot.io.validation import StrictModel, suggest_key, validate_model


class ConfigField(NamedTuple):
    """A leaf of a nested configuration model."""

    path: tuple[str, ...]  # Attribute names, from the root model to the leaf.
    owner: type[BaseModel]  # The innermost model on that path.
    info: FieldInfo


def list_config_fields(model: type[BaseModel]) -> dict[str, ConfigField]:
    """Return the leaves of `model` by flat name, in depth-first order of declaration.

    Raises:
        TypeError: Two leaves have the same flat name, or a model is not a StrictModel.
    """
    fields: dict[str, ConfigField] = {}
    for name, field in _iterate_leaves(model, ()):
        if name in fields:
            paths = " and ".join(".".join(duplicate.path) for duplicate in (fields[name], field))
            raise TypeError(f"{model.__name__} has the flat name {name!r} twice: at {paths}")
        fields[name] = field
    return fields


def build_config[Model: BaseModel](model: type[Model], values: Mapping[str, Any]) -> Model:
    """Validate flat `values`, and return them as an instance of the nested `model`.

    Raises:
        ConfigError: A name is unknown or a value is invalid. The message uses the flat names.
    """
    fields = list_config_fields(model)
    if unknown_names := [name for name in values if name not in fields]:
        raise ConfigError("; ".join(f"unknown key {name!r}{suggest_key(name, fields)}" for name in unknown_names))
    return _build_group(model, values)


def flatten_config(config: BaseModel, *, exclude_unset: bool = False) -> dict[str, Any]:
    """Return the leaves of `config` by flat name, as JSON-compatible values. This is the inverse of `build_config`.

    Args:
        exclude_unset: Omit the leaves that were left at their defaults.
    """
    data = config.model_dump(mode="json", by_alias=False)
    return {
        name: reduce(getitem, field.path, data)
        for name, field in list_config_fields(type(config)).items()
        if not exclude_unset or field.path[-1] in reduce(getattr, field.path[:-1], config).model_fields_set
    }


def _get_group_model(info: FieldInfo) -> type[BaseModel] | None:
    annotation = info.annotation
    if isinstance(annotation, type) and get_origin(annotation) is None and issubclass(annotation, BaseModel):
        return annotation
    return None


def _iterate_leaves(model: type[BaseModel], path: tuple[str, ...]) -> Iterator[tuple[str, ConfigField]]:
    if not issubclass(model, StrictModel):  # A group does not inherit its parent's rejection of NaN and infinity.
        raise TypeError(f"the configuration model {model.__name__} must derive from StrictModel")
    for name, info in model.model_fields.items():
        if group_model := _get_group_model(info):
            yield from _iterate_leaves(group_model, (*path, name))
        else:
            yield info.alias or name, ConfigField((*path, name), model, info)


def _build_group[Model: BaseModel](model: type[Model], values: Mapping[str, Any]) -> Model:
    """Validate each group on its own, innermost first, so that pydantic's error locations are the flat names."""
    data: dict[str, Any] = {}
    error_messages = []
    for name, info in model.model_fields.items():
        key = info.alias or name
        if group_model := _get_group_model(info):
            # The parent's default for a group may differ from the group's own defaults.
            default = None if info.is_required() else info.get_default(call_default_factory=True)
            default_values = flatten_config(default, exclude_unset=True) if isinstance(default, BaseModel) else {}
            try:
                data[key] = _build_group(group_model, {**default_values, **values})
            except ConfigError as error:
                error_messages.append(str(error))
        elif key in values:
            data[key] = values[key]
    if error_messages:  # This model's cross-field validators must not run on the default of an invalid group.
        raise ConfigError("; ".join(error_messages))
    try:
        return validate_model(model, data)
    except WhynotError as error:
        raise ConfigError(str(error)) from None
