"""One run of `whynot demo` without options, which several test files need."""

from contextlib import chdir

import pytest
from support.shared_directory import create_shared_directory


def _run_demo(directory):
    from support.cli_runner import run_cli  # Every session loads this plugin, and few need the command line.

    with chdir(directory):
        (directory / "stdout").write_text(run_cli("demo"))


@pytest.fixture(scope="session")
def default_demo(tmp_path_factory):
    """The output directory, which tests must not modify, and stdout."""
    directory = create_shared_directory(tmp_path_factory, "default_demo", _run_demo)
    return directory / "out", (directory / "stdout").read_text()
