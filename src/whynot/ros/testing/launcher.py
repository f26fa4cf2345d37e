"""Starts the nodes as separate processes, without ros2 launch, in a ROS graph isolated from any real robot."""

import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from whynot.ros.common.node_models import NODE_MODULES
from whynot.simulation.isolation import isolate_ros

NODES = ("estimator", "simulator", "mapper", "planner", "explainer", "follower")

_DOMAIN_IDS = range(215, 233)  # Valid on Linux, and outside the range 0 to 101 that ROS recommends to users.
_INTERRUPT_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Redirected, to isolate the user's state.
_STATE_PARAMETERS = {"estimator": "interventions", "planner": "zones", "web": "web_directory"}
_STOP_TIMEOUT_S = 10.0


def isolate_ros_domain() -> None:
    """Put this process and its children in a random ROS domain, on localhost only. Call it before rclpy.init."""
    os.environ.pop("RMW_IMPLEMENTATION", None)  # The private ROS has only the default.
    isolate_ros()
    domain_ids = [domain_id for domain_id in map(str, _DOMAIN_IDS) if domain_id != os.environ.get("ROS_DOMAIN_ID")]
    os.environ["ROS_DOMAIN_ID"] = secrets.choice(domain_ids)


class NodeLauncher:
    """A context manager that runs nodes in a random namespace, with their logs and state in `output_directory`.

    Leaving it stops every node. Inside it, SIGINT, SIGTERM and SIGHUP take effect only in `check`, so that they cannot
    orphan a process that is being started.
    """

    def __init__(self, output_directory: Path) -> None:
        self.namespace = f"/sim_{secrets.token_hex(4)}"
        self._interrupted = False
        self._output_directory = output_directory
        self.running: dict[str, subprocess.Popen] = {}
        self._node_counts: dict[str, int] = {}  # By the keys of `running`.

    def __enter__(self) -> "NodeLauncher":
        self._output_directory.mkdir(parents=True, exist_ok=True)
        self._previous_handlers = {
            number: signal.signal(number, self._record_interrupt) for number in _INTERRUPT_SIGNALS
        }
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(*self.running)
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)

    def start(self, node: str, parameters: Mapping[str, Any], *, module: str | None = None) -> None:
        """Start `node` on simulated time. `module` replaces the one that NODE_MODULES gives for it."""
        self._start_process(node, [module or NODE_MODULES[node]], [node], parameters)

    def start_supervised(self, nodes: Sequence[str], parameters: Mapping[str, Any]) -> None:
        """Start `nodes` as robot.launch.py does. Their common process and log go by the name `supervisor`."""
        self._start_process("supervisor", ["whynot.ros.bringup.supervisor", *nodes], nodes, parameters)

    def stop(self, *nodes: str, stop_signal: signal.Signals = signal.SIGTERM) -> None:
        """Signal `nodes` and wait for them, killing any that outlasts the timeout."""
        processes = [self.running.pop(node) for node in nodes]
        for process in processes:
            process.send_signal(stop_signal)
        for process in processes:
            try:
                process.wait(_STOP_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def read_log(self, node: str) -> str:
        return (self._output_directory / f"{node}.log").read_text()

    def all_ready(self) -> bool:
        return all(self.read_log(name).count("]: Ready") >= self._node_counts[name] for name in self.running)

    def check(self) -> None:
        """Raise KeyboardInterrupt after a signal, or RuntimeError with the last log line of a node that exited."""
        if self._interrupted:
            raise KeyboardInterrupt
        for node, process in self.running.items():
            if process.poll() is not None:
                last_line = self.read_log(node).strip().rpartition("\n")[2]
                raise RuntimeError(f"the {node} node stopped (its log is in {self._output_directory}). {last_line}")

    def _start_process(
        self, name: str, command: Sequence[str], nodes: Sequence[str], parameters: Mapping[str, Any]
    ) -> None:
        parameter_file = self._output_directory / f"{name}.yaml"
        state_names = [_STATE_PARAMETERS[node] for node in nodes if node in _STATE_PARAMETERS]
        parameters = {**dict.fromkeys(state_names, str(self._output_directory / "state")), **parameters}
        self._node_counts[name] = len(nodes)
        parameter_file.write_text(yaml.safe_dump({"/**": {"ros__parameters": {"use_sim_time": True, **parameters}}}))
        remappings = ["-r", f"__ns:={self.namespace}", "-r", f"/clock:={self.namespace}/clock"]
        arguments = ["--ros-args", "--params-file", str(parameter_file), *remappings, "--disable-external-lib-logs"]
        with (self._output_directory / f"{name}.log").open("w") as log_file:
            self.running[name] = subprocess.Popen(
                [sys.executable, "-m", *command, *arguments],
                env=os.environ | {"OMP_NUM_THREADS": "1"},
                stdout=log_file,
                stderr=subprocess.STDOUT,
            )

    def _record_interrupt(self, *_: object) -> None:
        self._interrupted = True
