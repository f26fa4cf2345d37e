"""Starts nodes from a fork server that has already imported them, which saves seconds of CPU time for each.

A forked node is still a separate process with its own arguments, signal handlers, DDS participant and exit status.
"""

import importlib
import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

from whynot.ros.testing.launcher import NodeLauncher


class ForkedProcess:
    """The subset of `subprocess.Popen` that NodeLauncher uses, for the command `python -m MODULE ARGUMENT...`."""

    def __init__(self, command, *, env, stdout, stderr):
        assert command[:2] == [sys.executable, "-m"] and stderr == subprocess.STDOUT
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["pytest", "support.node_preload"])  # Each child imports the main script.
        self._process = context.Process(target=_run_module, args=(command[2:], dict(env), stdout.name))
        with mock.patch.dict(
            os.environ, env
        ):  # The first call starts the server, whose libraries read OMP_NUM_THREADS.
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self._process.name, timeout)
        return self.poll()

    def send_signal(self, signal_number):
        if self.poll() is None:
            os.kill(self.pid, signal_number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


class ForkingLauncher(NodeLauncher):
    def start(self, node, parameters, **options):
        with mock.patch("subprocess.Popen", ForkedProcess):
            super().start(node, parameters, **options)


def _run_module(argv, environment, log_path):
    with Path(log_path).open("a") as log_file:
        for stream in sys.stdout, sys.stderr:
            os.dup2(log_file.fileno(), stream.fileno())
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = argv
    sys.exit(importlib.import_module(argv[0]).main())
