"""Starts a node, spins it, and shuts it down so that the robot is left stopped."""

import gc
import itertools
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from threading import Event
from typing import Any

import rclpy
from rclpy.signals import SignalHandlerOptions

from whynot.errors import WhynotError
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.executor import NodeExecutor
from whynot.ros.common.parameter_sources import split_arguments
from whynot.terminal import print_text

EXIT_CANNOT_START = 1  # The supervisor respawns a node after any other exit status.
EXIT_INTERNAL_ERROR = 70

_SHUTDOWN_TIMEOUT_S = 3.0
_SPIN_TIMEOUT_S = 0.2


def run_node(make_node: Callable[[], BaseNode]) -> int:
    """Create a node, spin it until a stop signal or an internal error, and return the process's exit status."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Until the node is ready, there is nothing to shut down safely.
    if ignored_arguments := split_arguments(sys.argv)[1]:
        return report_start_failure(f"{ignored_arguments[0]!r} would be ignored; put --ros-args before it")
    import_type_support_without_generator()
    try:
        # rclpy's own signal handlers would shut down at once, with Nav2 still driving.
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        return report_start_failure(str(error))
    try:
        node = make_node()
    except WhynotError as error:
        return report_start_failure(str(error))
    else:
        stop_requested = _install_stop_handlers()
        gc.freeze()  # Otherwise each collection, and the exit, spends seconds on the objects of numba.
        return spin_node(node, stop_requested)
    finally:
        # Ctrl-C arrives twice: from the terminal, and from ros2 launch. Ignoring the second signal from within the
        # first one's handler would make Python print a traceback if it is already pending.
        for stop_signal in get_stop_signals():
            signal.signal(stop_signal, signal.SIG_IGN)
        rclpy.shutdown()


def spin_node(node: BaseNode, stop_requested: Event) -> int:
    """Spin `node` until `stop_requested` is set or a callback raises, then shut it down and return the exit status.

    After a bug the node's state cannot be trusted, so it stops, and the supervisor respawns it.
    """
    executor = NodeExecutor()
    executor.add_node(node)
    node.get_logger().info("Ready")
    exit_status = 0
    try:
        while not stop_requested.is_set():
            executor.spin_once(timeout_sec=_SPIN_TIMEOUT_S)
    except Exception as error:
        exit_status = EXIT_INTERNAL_ERROR
        node.report_internal_error(error)
    finally:
        if shutdown_error := _complete_shutdown(node, executor):
            exit_status = EXIT_INTERNAL_ERROR
            node.report_internal_error(shutdown_error)
        if exit_status:
            node.flush_diagnostics()
        executor.shutdown()
        node.destroy_node()
    return exit_status


@contextmanager
def create_standalone_node(name: str, **options: Any) -> Iterator[Any]:
    """Create a plain rclpy node in its own context, for a script or a command. It writes no log file."""
    context = rclpy.Context()
    context.init(args=["--ros-args", "--disable-external-lib-logs"])
    node = rclpy.create_node(name, context=context, start_parameter_services=False, **options)
    try:
        yield node
    finally:
        node.destroy_node()
        context.shutdown()


def import_type_support_without_generator() -> None:
    """Import the package that loads message types, without its optional code generator, which builds an IDL parser."""
    generator_module = "rosidl_generator_py.generate_py_impl"
    if generator_module not in sys.modules:
        sys.modules[generator_module] = None  # type: ignore[assignment]
        with suppress(ImportError):  # If a ROS release requires the generator, the first publisher imports both.
            import_module("rosidl_generator_py")
        del sys.modules[generator_module]


def report_start_failure(message: str) -> int:
    print_text(f"Cannot start: {' '.join(message.split())}", file=sys.stderr)
    return EXIT_CANNOT_START


def get_stop_signals() -> list[signal.Signals]:
    stop_signals = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # A closed terminal stops the node, except under nohup.
        stop_signals.append(signal.SIGHUP)
    return stop_signals


def _install_stop_handlers() -> Event:
    stop_requested, signal_counter = Event(), itertools.count()

    def request_stop(*_: object) -> None:
        if next(signal_counter) == 0:  # A second handler can interrupt the first, and Event.set is not reentrant.
            stop_requested.set()

    for stop_signal in get_stop_signals():
        signal.signal(stop_signal, request_stop)
    return stop_requested


def _complete_shutdown(node: BaseNode, executor: NodeExecutor) -> Exception | None:
    """Spin until `on_shutdown` returns True or the timeout expires, and return the first exception on the way.

    A bug may recur with every message, and must not prevent the planner from cancelling its Nav2 goal.
    """
    first_error = None
    deadline_s = time.monotonic() + _SHUTDOWN_TIMEOUT_S
    while time.monotonic() < deadline_s:
        try:
            if node.on_shutdown():
                break
        except Exception as error:
            first_error = first_error or error
        try:
            executor.spin_once(timeout_sec=_SPIN_TIMEOUT_S)
        except Exception as error:
            first_error = first_error or error
    return first_error
