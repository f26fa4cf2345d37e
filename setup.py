"""pyproject.toml describes the package. This only keeps each build apart from the last."""

from tempfile import TemporaryDirectory

from setuptools import setup

# setuptools never empties its build folder, so a module that has been deleted would be in every later wheel.
with TemporaryDirectory() as folder:
    setup(options={"build": {"build_base": folder}})
