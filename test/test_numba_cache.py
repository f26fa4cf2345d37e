import importlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numba
import pytest

import whynot
from whynot import numba_cache

PACKAGE_DIRECTORY = Path(whynot.__file__).parent
CALLEE_SOURCE = """
from whynot.numba_cache import njit

@njit(cache=False)
def scale(value):
    return 2 * value
"""
KERNEL_SOURCE = """
from probe_callee import scale
from probe_constants import OFFSET, TABLE

from whynot.numba_cache import njit

@njit(cache=True)
def compute(value):
    return scale(value) + OFFSET + TABLE[0]
"""
CONSTANTS_SOURCE = "import numpy as np\nOFFSET = 100\nTABLE = np.array([1000])\n"


@pytest.fixture(autouse=True)
def isolated_cache_directories(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    numba_cache._get_private_directory.cache_clear()
    yield
    numba_cache._get_private_directory.cache_clear()


@pytest.fixture
def source_directory(tmp_path, monkeypatch):
    """A directory on `sys.path` with a kernel that uses a function and constants from two other modules."""
    (directory := tmp_path / "site").mkdir()
    (directory / "probe_callee.py").write_text(CALLEE_SOURCE)
    (directory / "probe_constants.py").write_text(CONSTANTS_SOURCE)
    (directory / "probe_kernel.py").write_text(KERNEL_SOURCE)
    monkeypatch.syspath_prepend(directory)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return directory


def import_kernel():
    """Import the kernel anew, as another process would."""
    for name in "probe_kernel", "probe_callee", "probe_constants":
        sys.modules.pop(name, None)
    return importlib.import_module("probe_kernel").compute


def run_kernel():
    """Return the result of a newly imported kernel, and whether its code came from a cache."""
    kernel = import_kernel()
    return kernel(1), bool(kernel.stats.cache_hits)


def replace_text(path, old_text, new_text):
    path.write_text(path.read_text().replace(old_text, new_text))


def make_read_only(directory, monkeypatch):
    """Permissions would not stop root, so the check is mocked."""
    access = os.access
    monkeypatch.setattr(
        os, "access", lambda path, mode: not Path(path).is_relative_to(directory) and access(path, mode)
    )


def test_njit_with_unchanged_sources_loads_cached_code(source_directory):
    assert [run_kernel(), run_kernel()] == [(1102, False), (1102, True)]


@pytest.mark.parametrize(
    ("file_name", "old_text", "new_text", "expected"),
    [
        ("probe_kernel.py", "+ OFFSET", "- OFFSET", 902),
        ("probe_callee.py", "2 *", "3 *", 1103),
        ("probe_constants.py", "= 100", "= 200", 1202),
        ("probe_constants.py", "[1000]", "[2000]", 2102),
    ],
)
def test_njit_after_edit_to_dependency_recompiles(source_directory, file_name, old_text, new_text, expected):
    run_kernel()
    replace_text(source_directory / file_name, old_text, new_text)
    assert run_kernel() == (expected, False)


def test_njit_after_edit_to_jit_helper_recompiles(source_directory):
    replace_text(source_directory / "probe_callee.py", "njit(cache=False)", "njit")
    replace_text(source_directory / "probe_callee.py", "njit", "jit_helper")
    assert [run_kernel(), run_kernel()] == [(1102, False), (1102, True)]
    replace_text(source_directory / "probe_callee.py", "2 *", "3 *")
    assert run_kernel() == (1103, False)


def test_njit_with_cached_code_does_not_import_compiler(source_directory):
    run_kernel()
    code = "import sys, probe_kernel; print(probe_kernel.compute(1), 'numba.np.arraymath' in sys.modules)"
    environment = os.environ | {"NUMBA_CACHE_DIR": ""}
    output = subprocess.check_output([sys.executable, "-c", code], cwd=source_directory, env=environment, text=True)
    assert output.split() == ["1102", "False"]


def test_njit_after_edit_removes_superseded_files(source_directory):
    run_kernel()
    replace_text(source_directory / "probe_callee.py", "2 *", "3 *")
    run_kernel()
    assert sorted(path.suffix for path in (source_directory / "__pycache__").iterdir()) == [".nbc", ".nbi"]


def test_njit_with_edit_between_import_and_call_caches_no_stale_code(source_directory):
    kernel = import_kernel()
    replace_text(source_directory / "probe_callee.py", "2 *", "3 *")
    kernel(1)
    assert run_kernel() == (1103, False)


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
def test_njit_with_truncated_cache_file_repairs_it(source_directory, suffix):
    run_kernel()
    next(source_directory.rglob(f"*{suffix}")).write_bytes(b"")
    assert [run_kernel(), run_kernel()] == [(1102, False), (1102, True)]


def test_njit_before_first_call_writes_nothing(source_directory, tmp_path):
    expected_paths = set(tmp_path.rglob("*"))
    import_kernel()
    assert set(tmp_path.rglob("*")) == expected_paths


def test_njit_in_read_only_installation_loads_installed_code(source_directory, tmp_path, monkeypatch):
    run_kernel()
    make_read_only(source_directory, monkeypatch)
    assert run_kernel() == (1102, True)
    assert not (tmp_path / "cache").exists()


def test_njit_in_read_only_installation_caches_in_private_directory(source_directory, tmp_path, monkeypatch):
    make_read_only(source_directory, monkeypatch)
    assert [run_kernel(), run_kernel()] == [(1102, False), (1102, True)]
    assert [path.is_relative_to(tmp_path / "cache/whynot") for path in tmp_path.rglob("*.nbi")] == [True]


def test_njit_with_numba_cache_dir_uses_only_that_directory(source_directory, tmp_path, monkeypatch):
    run_kernel()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "override"))
    assert [run_kernel(), run_kernel()] == [(1102, False), (1102, True)]
    assert list((tmp_path / "override").rglob("*.nbi"))


@pytest.fixture
def fallback_directory(tmp_path):
    """The private directory of a user whose cache home cannot be created."""
    (tmp_path / "cache").touch()
    directory = numba_cache._get_private_directory()
    numba_cache._get_private_directory.cache_clear()
    return directory


def test_private_directory_without_cache_home_is_in_temp_directory(fallback_directory, tmp_path):
    assert fallback_directory == numba_cache._get_private_directory() == tmp_path / f"whynot-{os.getuid()}"


def test_private_directory_that_others_can_write_is_not_used(fallback_directory):
    fallback_directory.chmod(0o777)
    assert numba_cache._get_private_directory() != fallback_directory


def test_private_directory_that_is_symlink_is_not_used(fallback_directory, tmp_path):
    fallback_directory.symlink_to(fallback_directory.rename(tmp_path / "target"))
    assert numba_cache._get_private_directory().resolve() != fallback_directory.resolve()


def test_package_compiles_only_through_numba_cache():
    direct_use = re.compile(r"from numba import .*jit|numba\.n?jit\(")
    paths = [path for path in PACKAGE_DIRECTORY.rglob("*.py") if direct_use.search(path.read_text())]
    assert paths == [Path(numba_cache.__file__)]


def test_source_files_named_in_package_exist():
    repository = Path(__file__).parents[1]
    missing_files = [
        (path, name)
        for path in PACKAGE_DIRECTORY.rglob("*.py")
        for name in re.findall(r"\w[\w./]*\.py\b", path.read_text())
        if not any((root / name).exists() for root in (*path.parents, repository, repository / "launch"))
    ]
    assert missing_files == []


@pytest.mark.parametrize("is_writable", [True, False])
def test_import_changes_no_file_or_environment_variable(is_writable):
    code = f"""
import os, sys
os.access = lambda *arguments, **options: {is_writable}
events = []
def record(event, arguments):
    is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if is_write or event in ("os.remove", "os.rename", "os.mkdir", "os.rmdir", "os.putenv", "os.unsetenv"):
        events.append((event, arguments))
sys.addaudithook(record)
import whynot
assert not events, events
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-B", "-c", code], check=True)
