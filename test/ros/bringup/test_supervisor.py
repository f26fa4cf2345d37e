"""The supervisor, with stub nodes that report on standard output."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

pytest.importorskip("whynot_nav")

from whynot.ros.bringup import supervisor
from whynot.ros.common.spin import EXIT_CANNOT_START, EXIT_INTERNAL_ERROR

SCRIPT = """
import os, signal, sys
from functools import partial
from whynot.ros.bringup import supervisor

def run_stub_node(name):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGUSR1])
    os.write(1, f"{name} {os.getpid()}\\n".encode())
    if signal.sigwait([signal.SIGTERM, signal.SIGUSR1]) == signal.SIGUSR1:
        return supervisor.EXIT_CANNOT_START
    os.write(1, f"{name}-stopped\\n".encode())
    return 0

supervisor._RESPAWN_DELAY_S, supervisor._POLL_PERIOD_S, supervisor._STOP_TIMEOUT_S = 0, 0.02, 2
sys.exit(supervisor.Supervisor({name: partial(run_stub_node, name) for name in ("mapper", "planner")}).run())
"""


@pytest.fixture
def supervised_nodes():
    """Yield the supervisor's process, and the pid of each node by name."""
    command = [sys.executable, "-c", SCRIPT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            yield process, {name: int(pid) for name, pid in (process.stdout.readline().split() for _ in range(2))}
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_supervisor_killed_node_is_respawned_alone(supervised_nodes):
    process, pids = supervised_nodes
    os.kill(pids["mapper"], signal.SIGKILL)
    assert process.stdout.readline().startswith("mapper ")
    process.send_signal(signal.SIGINT)
    assert sorted(process.stdout.read().split()) == ["mapper-stopped", "planner-stopped"]
    assert process.wait() == 0


def test_supervisor_node_that_cannot_start_stops_others(supervised_nodes):
    process, pids = supervised_nodes
    os.kill(pids["mapper"], signal.SIGUSR1)
    assert process.stdout.read().split() == ["planner-stopped"]
    assert process.wait() == EXIT_CANNOT_START


def test_supervisor_when_killed_stops_nodes_with_sigterm(supervised_nodes):
    process, _ = supervised_nodes
    process.kill()
    assert sorted(process.stdout.read().split()) == ["mapper-stopped", "planner-stopped"]


def test_supervisor_hung_node_is_killed_after_stop_timeout(supervised_nodes):
    process, pids = supervised_nodes
    os.kill(pids["mapper"], signal.SIGSTOP)
    process.terminate()
    assert process.stdout.read().split() == ["planner-stopped"]
    assert process.wait() == EXIT_INTERNAL_ERROR


def test_main_unknown_node_name_cannot_start(monkeypatch, capsys):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(sys, "argv", ["supervisor", "maper", "--ros-args"])
    assert supervisor.main() == EXIT_CANNOT_START
    assert "got ['maper']" in capsys.readouterr().err
