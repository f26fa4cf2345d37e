"""`supervisor NODE... --ros-args ...`: runs each node in its own process, and respawns one that exits.

The nodes are forked after the imports and the numba kernels that they have in common are loaded, so they share that
memory and that start-up time. The supervisor itself never joins the ROS graph, and no node depends on it or on another
node's process to run. If it is killed, every node shuts down as on SIGTERM, so the planner cancels its Nav2 goal.
"""

import ctypes
import gc
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from multiprocessing.process import BaseProcess

import cv2

from whynot.ros.common.node_models import NODE_MODULES, load_parameter_models
from whynot.ros.common.parameter_sources import split_arguments
from whynot.ros.common.spin import (
    EXIT_CANNOT_START,
    EXIT_INTERNAL_ERROR,
    get_stop_signals,
    import_type_support_without_generator,
    report_start_failure,
)
from whynot.terminal import print_text
from whynot.warmup import warm_up

_RESPAWN_DELAY_S = 2.0
_POLL_PERIOD_S = 0.5
_STOP_TIMEOUT_S = 9.0  # By default, ros2 launch kills the supervisor after 10 s, which would orphan a hung node.
_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15  # From linux/prctl.h.


class Supervisor:
    """Runs each function of `main_functions`, which are keyed by node name and return an exit status, in a process."""

    def __init__(self, main_functions: Mapping[str, Callable[[], int]]) -> None:
        self._main_functions = main_functions
        self._processes: dict[str, BaseProcess] = {}
        self._start_times_s = dict.fromkeys(main_functions, 0.0)  # In monotonic time, for the nodes that do not run.

    def run(self) -> int:
        """Supervise until a stop signal, or until a node cannot start. Stop every node, and return the exit status."""
        stop_signals = get_stop_signals()
        # With no handlers to inherit, a node cannot lose a signal that arrives while it is being forked.
        signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals)
        try:
            while can_continue := self._respawn_nodes():
                if signal.sigtimedwait(stop_signals, _POLL_PERIOD_S):
                    break
        finally:
            has_stopped_cleanly = self._stop_nodes()
        if not can_continue:
            return EXIT_CANNOT_START
        return 0 if has_stopped_cleanly else EXIT_INTERNAL_ERROR

    def _respawn_nodes(self) -> bool:
        """Start the nodes that are due. Return False if one has exited with EXIT_CANNOT_START."""
        for name, process in list(self._processes.items()):
            if process.exitcode == EXIT_CANNOT_START:
                _log(f"The {name} cannot start, so all nodes are stopping")
                return False
            if (exit_status := process.exitcode) is not None:
                _log(f"The {name} exited with status {exit_status}; respawning it in {_RESPAWN_DELAY_S:g} s")
                self._processes.pop(name).close()
                self._start_times_s[name] = time.monotonic() + _RESPAWN_DELAY_S
        for name, main_function in self._main_functions.items():
            if name not in self._processes and time.monotonic() >= self._start_times_s[name]:
                arguments = name, main_function, os.getpid()
                process = multiprocessing.get_context("fork").Process(target=_run_forked_node, args=arguments)
                process.start()
                self._processes[name] = process
                _log(f"Started the {name} with pid {process.pid}")
        return True

    def _stop_nodes(self) -> bool:
        """Stop the nodes, killing any that outlasts the timeout. Return True if none failed."""
        for process in self._processes.values():
            process.terminate()
        deadline_s = time.monotonic() + _STOP_TIMEOUT_S
        for name, process in self._processes.items():
            process.join(max(deadline_s - time.monotonic(), 0))
            if process.is_alive():
                _log(f"The {name} did not stop within {_STOP_TIMEOUT_S:g} s; killing it")
                process.kill()
                process.join()
        # A node that is not ready yet has no handlers, and nothing to shut down.
        clean_statuses = {0, *(-stop_signal for stop_signal in get_stop_signals())}
        return all(process.exitcode in clean_statuses for process in self._processes.values())


def _run_forked_node(name: str, main_function: Callable[[], int], supervisor_pid: int) -> None:
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_NAME, f"whynot_{name}".encode())  # For top and pkill. Linux keeps 15 characters.
    prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
    if os.getppid() != supervisor_pid:  # The supervisor died before the call above.
        return
    signal.pthread_sigmask(signal.SIG_UNBLOCK, get_stop_signals())
    cv2.setNumThreads(-1)  # The default.
    sys.exit(main_function())


def _run_node_module(name: str) -> int:
    """Call after the fork, so that only the estimator imports the inference libraries."""
    return import_module(NODE_MODULES[name]).main()


def _load_shared_code() -> None:
    """Load what every node needs, without starting a thread or a DDS participant, since neither survives a fork."""
    cv2.setNumThreads(1)
    import_type_support_without_generator()
    load_parameter_models()
    warm_up()
    gc.freeze()  # A collection would write to every object, and so copy its page.


def _log(message: str) -> None:
    print_text(message, file=sys.stderr, flush=True)


def main() -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Until the nodes start, there is nothing to shut down safely.
    ros_arguments, names = split_arguments(sys.argv)
    if not names or not set(names) <= NODE_MODULES.keys():
        return report_start_failure(f"expected node names from {', '.join(NODE_MODULES)}; got {names}")
    sys.argv[1:] = ["--ros-args", *ros_arguments]
    _load_shared_code()
    return Supervisor({name: partial(_run_node_module, name) for name in names}).run()


if __name__ == "__main__":
    sys.exit(main())
