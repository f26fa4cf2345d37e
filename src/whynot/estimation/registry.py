"""Discovers trainable architectures among the subpackages of `whynot.estimation`."""

import pkgutil
from importlib import import_module
from importlib.util import find_spec

from whynot import estimation
from whynot.errors import ConfigError
from whynot.estimation.architecture import Architecture

DEFAULT_ARCHITECTURE = "crop_transformer"
# Version 1 model files and data sets name neither, since there was only one of each.
VERSION_1_ARCHITECTURE = "crop_transformer"
VERSION_1_FEATURE_SET = "map_crops_v1"


def list_architectures() -> list[str]:
    """Return the names of the subpackages that have a module `architecture`."""
    package_names = (module.name for module in pkgutil.iter_modules(estimation.__path__) if module.ispkg)
    return sorted(name for name in package_names if find_spec(_get_module_name(name)))


def load_architecture(name: str = DEFAULT_ARCHITECTURE) -> Architecture:
    """Import an architecture. `name` may come from an untrusted file, since only listed packages are imported.

    Raises:
        ConfigError: No architecture has that name.
    """
    if name not in (known_names := list_architectures()):
        raise ConfigError(f"unknown architecture {name!r:.60}; expected one of {', '.join(known_names)}")
    return import_module(_get_module_name(name)).ARCHITECTURE


def _get_module_name(architecture_name: str) -> str:
    return f"{estimation.__name__}.{architecture_name}.architecture"
