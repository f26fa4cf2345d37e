"""Package exports that are imported on first use, so that a process loads only the stages that it runs."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def make_lazy_getattr(package: str, modules_by_name: Mapping[str, str]) -> Callable[[str], Any]:
    """Return a module-level `__getattr__` for `package`.

    Args:
        package: The exporting package's `__name__`.
        modules_by_name: The module that defines each exported name. A subpackage is listed as its own module.
    """

    def import_export(name: str) -> Any:
        if name not in modules_by_name:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(modules_by_name[name])
        return module if module.__name__ == f"{package}.{name}" else getattr(module, name)

    return import_export
