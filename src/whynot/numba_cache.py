"""Compiles functions with numba, and caches the machine code on disk.

Use this module's `njit` in place of numba's, whose cache has two faults. It misses an edit to a function or constant
that a kernel imports from another file, and it does not read a cache that it cannot write, such as one that was
filled at installation. Nothing here writes to disk, or reads a cache, until a kernel is first called.

Users wait for the compiler after every installation, so write kernels as plain loops over scalars. In a kernel, each
array expression, slice assignment or numpy function compiles its own implementation, which takes up to a second.
`np.empty` is the cheap exception.
"""

import gc
import hashlib
import os
import pickle
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, FunctionCache, NullCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime.nrt import rtsys
from numba.extending import register_jitable

_COMMON_OPTIONS: dict[str, Any] = {"no_cfunc_wrapper": True}  # No kernel is passed as a function pointer.

# By source path. Taken at import, so that a later edit cannot file old code under a new fingerprint.
_source_digests: dict[str, bytes] = {}


def njit(*, cache: bool, **options: Any) -> Callable[[Any], Any]:
    """Return a decorator that compiles a module-level function on its first call, as `numba.njit` does.

    Args:
        cache: Whether to store the machine code on disk.
        options: Passed to `numba.njit`.
    """

    def decorate(function: FunctionType) -> Any:
        _record_source_digest(function)
        kernel = numba.njit(**options | _COMMON_OPTIONS)(function)
        if cache and isinstance(kernel, Dispatcher):  # With NUMBA_DISABLE_JIT, it is the function itself.
            kernel._cache = _KernelCache(function)  # type: ignore[attr-defined]
            kernel.compile = _pause_garbage_collection()(kernel.compile)  # type: ignore[method-assign]
        return kernel

    return decorate


def jit_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call `function`, which is compiled and cached as part of them. A call from Python is interpreted.

    This compiles faster than `njit`, which also generates code to convert each argument from Python.
    """
    _record_source_digest(function)
    register_jitable(**_COMMON_OPTIONS)(function)
    return function


def _record_source_digest(function: Callable[..., Any]) -> None:
    source_path = function.__code__.co_filename
    _source_digests[source_path] = hashlib.sha256(Path(source_path).read_bytes()).digest()


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """The compiler allocates so many objects that it would trigger hundreds of collections."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _import_compiler_without_scipy() -> None:
    """Keep numba from importing scipy.linalg, which takes 15 MB and half a second, and which no kernel needs."""
    if "scipy.linalg" not in sys.modules and "numba.np.arraymath" not in sys.modules:
        sys.modules["scipy.linalg"] = None  # type: ignore[assignment]
        try:
            import_module("numba.np.arraymath")
        finally:
            del sys.modules["scipy.linalg"]


class _KernelCache(NullCache):
    """The cache of one kernel. Its file names hold a fingerprint of its inputs, so stale code is never opened."""

    def __init__(self, function: FunctionType) -> None:
        self._function = function

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        for directory in self._iter_directories():
            try:
                if (compiled := self._open(directory).load_overload(signature, target_context)) is not None:
                    return compiled
            except (EOFError, pickle.UnpicklingError):  # A power failure may truncate a file that was just written.
                with suppress(OSError):
                    self._open(directory).flush()
            except OSError:
                continue
        _import_compiler_without_scipy()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        *_, directory = self._iter_directories()
        with suppress(OSError, EOFError, pickle.UnpicklingError):  # On a full disk, the next process compiles again.
            self._open(directory).save_overload(signature, compiled)
            for path in directory.glob(f"{_get_file_stem(self._function)}-*.nb[ic]"):
                if self._fingerprint not in path.name:
                    path.unlink(missing_ok=True)

    @cached_property
    def _fingerprint(self) -> str:
        """Computed on first use, because a kernel may refer to globals that are defined below it."""
        # By content and not by modification time, since a robot may start with its clock unset.
        return hashlib.sha256(b"\0".join(_iter_compiler_inputs(self._function, set()))).hexdigest()[:16]

    def _open(self, directory: Path) -> FunctionCache:
        return _DirectoryCache(self._function, _Locator(directory, self._fingerprint, self._function))

    def _iter_directories(self) -> Iterator[Path]:
        """Yield the directories to load from, in order. New code is saved in the last."""
        source_directory = Path(self._function.__code__.co_filename).absolute().parent
        name = f"{source_directory.name}-{hashlib.sha256(bytes(source_directory)).hexdigest()[:16]}"
        if override_directory := numba.config.CACHE_DIR:  # type: ignore[attr-defined]
            yield Path(override_directory, name)
            return
        yield (in_tree := source_directory / "__pycache__")
        if not os.access(in_tree if in_tree.exists() else source_directory, os.W_OK):
            yield _get_private_directory() / name


@dataclass(frozen=True)
class _Locator:
    """Implements numba's cache locator interface for one directory."""

    directory: Path
    fingerprint: str
    function: FunctionType

    @property
    def _py_file(self) -> str:
        """numba names it when it warns that a function cannot be cached."""
        return self.function.__code__.co_filename

    def get_cache_path(self) -> str:
        return str(self.directory)

    def ensure_cache_path(self) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)

    def get_source_stamp(self) -> str:
        return self.fingerprint

    def get_disambiguator(self) -> str:
        return self.fingerprint


class _CacheImpl(CompileResultCacheImpl):
    """Takes a locator, where numba's searches a process-wide list."""

    def __init__(self, function: FunctionType, locator: _Locator) -> None:
        self._lineno, self._locator = function.__code__.co_firstlineno, locator
        self._filename_base = self.get_filename_base(_get_file_stem(function), sys.abiflags)


class _DirectoryCache(FunctionCache):
    def __init__(self, function: FunctionType, locator: _Locator) -> None:
        self._impl_class = partial(_CacheImpl, locator=locator)  # type: ignore[assignment]
        super().__init__(function)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Initialize only numba's runtime. The base method also imports the whole compiler."""
        rtsys.initialize(target_context)
        return self._load_overload(signature, target_context)


def _get_file_stem(function: FunctionType) -> str:
    return f"{Path(function.__code__.co_filename).stem}.{function.__qualname__}"


def _iter_compiler_inputs(value: Any, visited: set[FunctionType]) -> Iterator[bytes]:
    """Yield what numba compiles in for `value`: a kernel's source file and, recursively, the globals that it names."""
    if isinstance(value, Dispatcher):
        value = value.py_func
    if isinstance(value, FunctionType):
        if value not in visited and value.__code__.co_filename in _source_digests:
            visited.add(value)
            yield _source_digests[value.__code__.co_filename]
            # A named tuple may arrive as an argument, and so appear in no function body.
            record_types = [other for other in value.__globals__.values() if _is_named_tuple_type(other)]
            named_globals = [value.__globals__.get(name) for name in _iter_names(value.__code__)]
            yield from _iter_compiler_inputs((value.__defaults__, *record_types, *named_globals), visited)
    elif isinstance(value, tuple):
        yield b"("
        for item in value:
            yield from _iter_compiler_inputs(item, visited)
        yield b")"
    elif isinstance(value, np.ndarray | np.generic):
        yield f"{value.dtype} {value.shape}".encode() + value.tobytes()
    elif isinstance(value, int | float | complex | str | bytes):
        yield repr(value).encode()
    elif _is_named_tuple_type(value):
        yield f"{value.__module__}.{value.__qualname__}{value._fields}".encode()


def _is_named_tuple_type(value: Any) -> bool:
    return isinstance(value, type) and hasattr(value, "_fields")


def _iter_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_names(constant)


@cache
def _get_private_directory() -> Path:
    """Return a directory that no other user can write to, since loading from a cache runs its code."""
    cache_home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (there may be no home)
    for directory in Path(cache_home, "whynot"), Path(tempfile.gettempdir(), f"whynot-{os.getuid()}"):
        with suppress(OSError):
            if directory.is_absolute():
                directory.mkdir(0o700, parents=True, exist_ok=True)
                status = directory.lstat()
                is_private = (status.st_uid, stat.S_IMODE(status.st_mode)) == (os.getuid(), 0o700)
                if is_private and os.access(directory, os.W_OK):
                    return directory
    return Path(tempfile.mkdtemp(prefix="whynot-"))
