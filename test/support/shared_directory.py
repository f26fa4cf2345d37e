"""Directories whose contents are expensive to create, and which all xdist workers of one session share."""

import os
import shutil

from filelock import FileLock


def create_shared_directory(tmp_path_factory, name, write_contents):
    """Return the directory `name`. Only the first caller runs `write_contents(directory)`; the others wait for it."""
    base_directory = tmp_path_factory.getbasetemp()
    directory = (base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory) / name
    completion_marker = directory.with_suffix(".complete")
    with FileLock(directory.with_suffix(".lock")):
        if not completion_marker.exists():
            shutil.rmtree(directory, ignore_errors=True)  # An earlier caller may have failed partway.
            directory.mkdir()
            write_contents(directory)
            completion_marker.touch()
    return directory
