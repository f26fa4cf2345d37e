"""Loads an estimator from a name, a file or an import path."""

import re
from importlib import import_module
from pathlib import Path

from whynot.errors import EstimatorError
from whynot.estimation.baselines import GeometricEstimator, OptimisticEstimator
from whynot.estimation.protocol import Estimator, get_revision
from whynot.io import expand_user

PRETRAINED_DIRECTORY = Path(__file__).parents[1] / "models"
_BASELINES: dict[str, type[Estimator]] = {"geometric": GeometricEstimator, "optimistic": OptimisticEstimator}


def load_estimator(source: Estimator | str | Path = "default") -> Estimator:
    """Return the estimator that `source` identifies.

    Args:
        source: An estimator, a pretrained model's name, "geometric", "optimistic", a model file, a tree's .json file,
            or "package.module:name". That name may be an estimator, or a class or function that takes no arguments
            and returns one.

    Raises:
        EstimatorError: `source` does not identify an estimator.
        FileError: The file cannot be read.
    """
    if not isinstance(source, str | Path):
        return _validate_estimator(source, repr(source))
    name = str(source)
    if name in _BASELINES:
        return _BASELINES[name]()
    if is_import_path(name):
        return _import_estimator(name)
    path = find_model_file(name)
    if path.suffix.lower() == ".json":
        from whynot.estimation.tree.estimator import TreeEstimator

        return TreeEstimator.load(path)
    # Imported here, so that only processes that run a network load ONNX Runtime.
    from whynot.estimation.learned import LearnedEstimator

    return LearnedEstimator.load(path)


def is_import_path(name: str) -> bool:
    """Return True if loading `name` would import a module, which a name that was read from a file must never do."""
    return bool(re.fullmatch(r"[\w.]+:\w+", name))


def find_model_file(name: str) -> Path:
    """Return the file for a pretrained model's name or a path. Raises EstimatorError if it does not exist."""
    path = resolve_model_path(name)
    if not path.exists():
        known_names = ", ".join([*sorted(_get_pretrained_paths()), *_BASELINES])
        raise EstimatorError(
            f"there is no estimator {name!r}: give a model file, package.module:name, or one of {known_names}"
        )
    return path


def resolve_model_path(name: str) -> Path:
    """Return the file that `name` would be loaded from, whether or not it exists."""
    return _get_pretrained_paths().get(name, expand_user(name))


def find_builtin_estimator(revision: str) -> str | None:
    """Return the name of the baseline or pretrained model that has `revision`, if there is one."""
    names = [*_BASELINES, *_get_pretrained_paths()]
    return next((name for name in names if get_revision(load_estimator(name), name) == revision), None)


def _get_pretrained_paths() -> dict[str, Path]:
    return {path.stem: path for path in PRETRAINED_DIRECTORY.glob("*") if path.suffix in (".safetensors", ".json")}


def _import_estimator(import_path: str) -> Estimator:
    module_name, attribute_name = import_path.split(":")
    try:
        value = getattr(import_module(module_name), attribute_name)
        if isinstance(value, type) or (callable(value) and not isinstance(value, Estimator)):
            value = value()
    except Exception as error:  # Third-party code may raise anything.
        raise EstimatorError(f"cannot load the estimator {import_path}: {type(error).__name__}: {error}") from error
    return _validate_estimator(value, import_path)


def _validate_estimator(value: object, name: str) -> Estimator:
    if isinstance(value, type) or not isinstance(value, Estimator):
        raise EstimatorError(
            f"{name} is not an estimator; expected an object with a method estimate(observation, subgoals)"
        )
    return value
