"""The optional packages, and the extra in pyproject.toml that installs each."""

from importlib.util import find_spec

from whynot.errors import MissingDependencyError

EXTRAS_BY_MODULE = {
    **dict.fromkeys(("dask", "distributed", "matplotlib", "scipy"), "evaluate"),
    **dict.fromkeys(("onnxscript", "torch"), "learn"),
    **dict.fromkeys(("lz4", "mcap", "rosbags", "zstandard"), "bags"),
    **dict.fromkeys(("captum", "sklearn"), "inspect"),
}


def is_installed(module_name: str) -> bool:
    """Return True if the top-level module `module_name` can be imported, without importing it."""
    return find_spec(module_name) is not None


def require_modules(feature: str, *module_names: str) -> None:
    """Raise MissingDependencyError for the first of `module_names` that is not installed, naming its extra."""
    for module_name in module_names:
        if not is_installed(module_name):
            raise MissingDependencyError(describe_missing_module(feature, module_name))


def describe_missing_module(feature: str, module_name: str, extra: str | None = None) -> str:
    """Name `extra` as the remedy, by default the smallest one that has the module."""
    extra = extra or EXTRAS_BY_MODULE[module_name]
    return f"{feature} requires {module_name}; in whynot's checkout, run: pip install '.[{extra}]'"
