"""Runs `whynot` commands in the test's process."""

import sys
from contextlib import redirect_stderr
from io import StringIO
from unittest.mock import patch

from typer.testing import CliRunner

from whynot.cli import app, main


def run_cli(*arguments):
    """Run a command and return its stdout. Exceptions propagate."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, env={"COLUMNS": "140"}).stdout


def run_main(command_line):
    """Run a command through the top-level error handler. Return its error message or exit code, or None on success."""
    try:
        with patch.object(sys, "argv", ["whynot", *command_line.split()]), redirect_stderr(StringIO()):
            main()
    except SystemExit as system_exit:
        return system_exit.code or None
