"""The pip and colcon metadata match the source, and `make` sets up without damaging existing files."""

import ast
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import PathDistribution, packages_distributions
from pathlib import Path
from xml.etree import ElementTree

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
ROS_MANIFEST = ElementTree.parse(ROOT / "package.xml").getroot()
INDIRECT_PACKAGES = ("coverage", "onnxscript")  # numba and torch import them.


@pytest.fixture(scope="module")
def checkout_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("checkout")
    for name in "src/whynot", "models":
        shutil.copytree(
            ROOT / name, directory / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__", ".*")
        )
    for name in "pyproject.toml", "setup.py", "README.md", "LICENSE":
        shutil.copy(ROOT / name, directory)
    return directory


@pytest.fixture(scope="module")
def wheel(checkout_directory):
    """A wheel, built where an earlier build left a module that has since been deleted."""
    (checkout_directory / "build/lib/whynot").mkdir(parents=True)
    (checkout_directory / "build/lib/whynot/deleted.py").touch()
    build_script = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build_script], cwd=checkout_directory, check=True)
    with zipfile.ZipFile(next(checkout_directory.glob("dist/*.whl"))) as archive:
        yield archive


@pytest.fixture(scope="module")
def distribution(wheel):
    return PathDistribution(next(path for path in zipfile.Path(wheel).iterdir() if path.name.endswith(".dist-info")))


@pytest.fixture(scope="module")
def declared_packages(distribution):
    requirements = (Requirement(line) for line in distribution.requires if 'extra == "dev"' not in line)
    return {canonicalize_name(requirement.name) for requirement in requirements} - {"whynot-nav", *INDIRECT_PACKAGES}


@pytest.fixture(scope="module")
def packages_by_imported_module():
    """For each third-party module that the source imports and ROS does not provide, the packages that provide it."""
    ros_packages = {element.text for element in ROS_MANIFEST if element.tag in ("depend", "exec_depend")}
    modules = find_imported_modules(ROOT / "src/whynot") | find_imported_modules(ROOT / "launch")
    modules -= {"whynot", "whynot_nav", "gz", *ros_packages}  # `make gazebo` installs gz.
    providers = packages_distributions() | {"distributed": ["dask"]}
    return {module: set(map(canonicalize_name, providers.get(module, ()))) for module in modules}


def find_imported_modules(directory):
    nodes = [node for path in directory.rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names


def test_wheel_contains_exactly_source_and_models(checkout_directory, wheel):
    directories_by_prefix = {
        "whynot": checkout_directory / "src/whynot",
        "whynot/models": checkout_directory / "models",
    }
    expected_names = {
        f"{prefix}/{path.relative_to(directory)}"
        for prefix, directory in directories_by_prefix.items()
        for path in directory.rglob("*")
        if path.is_file()
    }
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected_names


def test_imported_modules_are_declared(declared_packages, packages_by_imported_module):
    assert [
        module for module, packages in packages_by_imported_module.items() if not packages & declared_packages
    ] == []


def test_declared_packages_are_imported(declared_packages, packages_by_imported_module):
    assert declared_packages - set().union(*packages_by_imported_module.values()) == set()


def test_plain_install_and_evaluate_extra_exclude_torch(distribution):
    requirements = [Requirement(line) for line in distribution.requires]
    names = {item.name for item in requirements if not item.marker or item.marker.evaluate({"extra": "evaluate"})}
    assert {"onnxruntime", "dask"} <= names
    assert not names & {"torch", "captum", "whynot-nav"}


def test_wheel_version_matches_ros_manifest(distribution):
    assert distribution.version == ROS_MANIFEST.findtext("version")


def test_make_foreign_venv_is_left_unchanged(tmp_path):
    shutil.copy(ROOT / "Makefile", tmp_path)
    for name in "toolchain", "pyproject.toml":
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / ".venv").mkdir()
    (user_file := tmp_path / ".venv/user_file").touch()
    command = "make", ".venv/installed", f"PYTHON={sys.executable}", "PIP=false"
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "a .venv that make did not create" in result.stderr
    assert user_file.exists()


def test_platform_check_non_ascii_directory_reports_problem(tmp_path):
    (directory := tmp_path / "Téléchargements").mkdir()
    assert subprocess.check_output([sys.executable, ROOT / "toolchain/check_platform.py"], cwd=directory)


def test_colcon_command_interpreter_path_with_spaces_spawns_workers(tmp_path):
    (interpreter_path := tmp_path / "my python").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"')
    (tmp_path / "work.py").write_text(
        "from concurrent.futures import ProcessPoolExecutor as Pool\n"
        "from multiprocessing import get_context\n"
        "def main(): return Pool(1, get_context('spawn')).submit(abs, -7).result()"
    )
    template = (ROOT / "cmake/command.in").read_text()
    command_path = tmp_path / "command"
    command_path.write_text(template.replace("@Python3_EXECUTABLE@", str(interpreter_path)).replace("@module@", "work"))
    for path in interpreter_path, command_path:
        path.chmod(0o755)
    assert subprocess.run([command_path]).returncode == 7
