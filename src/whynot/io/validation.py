"""Validates parsed data against pydantic models, with one-line errors that name each invalid key."""

import difflib
import reprlib
from collections.abc import Iterable
from functools import cache
from typing import Any, Self, cast, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from whynot.errors import ConfigError, WhynotError
from whynot.terminal import escape_controls

_MIN_SUGGESTION_SIMILARITY = 0.6
_MIN_MISSPELLING_SIMILARITY = 0.75  # Reached by a four-letter key with two letters swapped.
_MAX_REPORTED_ERROR_COUNT = 5

# YAML aliases can expand a small file into a value that is too large to print.
_SHORT_REPR = reprlib.Repr(maxlevel=3, maxstring=60, maxother=60)


class StrictModel(BaseModel):
    """An immutable model that rejects unknown keys and non-finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def from_superset(cls, superset: Self) -> Self:
        """Copy this model's fields from an instance of a subclass, without validating them again."""
        return cast(Self, cls.model_construct(**{name: getattr(superset, name) for name in cls.model_fields}))


class ExtensibleModel(BaseModel):
    """An immutable model that ignores unknown keys, except likely misspellings of a field that was not given.

    Ignoring those would silently leave the field at its default.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _reject_misspelled_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            known_keys = _get_field_annotations(cls).keys()
            for key in data.keys() - known_keys:
                if suggestion := suggest_key(key, known_keys - data.keys(), _MIN_MISSPELLING_SIMILARITY):
                    raise ConfigError(f"unknown key '{key}'{suggestion}")
        return data


def validate_model[Model: BaseModel](
    model: type[Model], data: Any, *, error_type: type[WhynotError] = ConfigError
) -> Model:
    """Validate the dict `data` as an instance of `model`.

    Raises:
        ConfigError: `data` is invalid; or `error_type`, if that is given. The message is one line that names each
            invalid key. Inside `wrap_read_errors` it becomes a `FileFormatError`.
    """
    if not isinstance(data, dict):
        expected_keys = ", ".join(_get_field_annotations(model))
        raise error_type(f"expected keys and values ({expected_keys}), got {_SHORT_REPR.repr(data):.60}")
    try:
        return model.model_validate(data)
    except ValidationError as error:
        message = "; ".join(_format_error(details, model) for details in error.errors()[:_MAX_REPORTED_ERROR_COUNT])
        raise error_type(escape_controls(message)) from None


def suggest_key(key: Any, known_keys: Iterable[Any], min_similarity: float = _MIN_SUGGESTION_SIMILARITY) -> str:
    """Return " (did you mean 'x'?)" to append to an error message, or "" if no known key is similar to `key`."""
    closest_key = _find_closest_key(key, known_keys, min_similarity)
    return f" (did you mean '{closest_key}'?)" if closest_key else ""


def _format_error(details: Any, model: type[BaseModel]) -> str:
    """Format one entry of `ValidationError.errors()`."""
    location, value = details["loc"], details["input"]
    dotted_key = f"{'.'.join(map(str, location)):.200}"
    known_keys = _get_keys_at(model, location[:-1])
    if details["type"] == "extra_forbidden":
        return f"unknown key '{dotted_key}'{suggest_key(location[-1], known_keys)}"
    if details["type"] == "missing":
        closest_key = _find_closest_key(location[-1], value.keys() - known_keys) if isinstance(value, dict) else None
        return f"'{dotted_key}' is missing" + (f" (is '{closest_key}' a misspelling?)" if closest_key else "")
    message = details["msg"].removeprefix("Value error, ").replace(" after validation", "")
    if not dotted_key:
        return message
    message = message[0].lower() + message[1:]
    if isinstance(value, dict):
        return f"in '{dotted_key}', {message}"
    return f"'{dotted_key}' is {_SHORT_REPR.repr(value):.60}: {message}"


def _find_closest_key(
    key: Any, known_keys: Iterable[Any], min_similarity: float = _MIN_SUGGESTION_SIMILARITY
) -> str | None:
    keys_by_lowercase = {str(known_key).lower(): str(known_key) for known_key in known_keys}
    matches = difflib.get_close_matches(str(key).lower(), keys_by_lowercase, 1, min_similarity)
    return keys_by_lowercase[matches[0]] if matches else None


def _get_keys_at(model: type[BaseModel], location: Iterable[Any]) -> set[str]:
    """Return the keys of the models nested at `location`. Components that are not keys, like indices, are skipped."""
    models = [model]
    for component in location:
        annotations = [_get_field_annotations(parent).get(component) for parent in models]
        models = [nested for annotation in annotations for nested in _find_nested_models(annotation)] or models
    return {key for nested in models for key in _get_field_annotations(nested)}


@cache
def _get_field_annotations(model: type[BaseModel]) -> dict[str, Any]:
    """Return each field's annotation by its key in a file, which is the field's alias if it has one."""
    return {
        field.validation_alias if isinstance(field.validation_alias, str) else name: field.annotation
        for name, field in model.model_fields.items()
    }


def _find_nested_models(annotation: Any) -> list[type[BaseModel]]:
    if hasattr(annotation, "model_fields") and not get_args(annotation):
        return [annotation]
    return [model for argument in get_args(annotation) for model in _find_nested_models(argument)]
