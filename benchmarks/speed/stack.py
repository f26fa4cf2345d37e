"""Launches the nodes as processes that drive a simulated robot over DDS."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import psutil

from whynot.mapping.grid import Point
from whynot.ros import topics
from whynot.ros.testing.client import BlockingClient, open_client
from whynot.ros.testing.launcher import NodeLauncher, isolate_ros_domain
from whynot.ros.topics import TopicSpec
from whynot.sensors import messages
from whynot.simulation.registry import load_world
from whynot.simulation.traversability import TraversabilityMap

_MEASURED_NODES = "mapper", "estimator", "planner", "explainer"
_WORLD_NAME = "building:1"
_ENDPOINT_CLEARANCE_M = 0.4


class ReceivedMessage(NamedTuple):
    message: Any
    publish_time_s: float  # Wall clock.
    receive_time_s: float  # Wall clock.

    @property
    def stamp_s(self) -> float:
        return messages.time_from_ros(self.message.header.stamp)


class NodeStack:
    """A robot's four nodes and their supervisor, which are measured, with a simulator and a follower, which are not."""

    def __init__(
        self, launcher: NodeLauncher, client: BlockingClient, directory: Path, simulator_parameters: dict[str, Any]
    ) -> None:
        self.client = client
        self.namespace = launcher.namespace
        self.directory = directory
        self._traversability_map = TraversabilityMap(load_world(_WORLD_NAME), _ENDPOINT_CLEARANCE_M)
        self._rng = np.random.default_rng(0)
        self._odometry = client.subscribe(topics.ODOMETRY, max_count=1)
        episode = self._traversability_map.sample_episode(self._rng, min_separation_m=40)
        self.first_goal = episode.goal

        launcher.start_supervised(_MEASURED_NODES, {})
        client.wait_until("the nodes", launcher.all_ready)
        supervisor = psutil.Process(launcher.running["supervisor"].pid)
        self._measured_processes = [*supervisor.children(), supervisor]
        self.startup_cpu_time_s = self.cpu_time_s

        launcher.start("simulator", {"world": _WORLD_NAME, "start": [*episode.start, 0.0], **simulator_parameters})
        launcher.start("follower", {})
        client.wait_until("the simulator", lambda: launcher.all_ready() and self._odometry)

    @property
    def sim_time_s(self) -> float:
        return messages.time_from_ros(self._odometry[-1].header.stamp)

    @property
    def cpu_time_s(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self._measured_processes)

    @property
    def pss_mb(self) -> float:
        """The nodes' PSS on a dedicated computer. The kernel's figure would divide libraries with other processes."""
        anonymous_bytes, bytes_by_file = 0, Counter[str]()
        for process in self._measured_processes:
            mappings = process.memory_maps()
            rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()  # Only the nodes share anonymous pages.
            anonymous_bytes += 1024 * sum(map(int, re.findall(r"(?:Pss_Anon|SwapPss): +(\d+) kB", rollup)))
            bytes_by_file |= Counter({mapping.path: mapping.rss - mapping.anonymous for mapping in mappings})
        return (anonymous_bytes + bytes_by_file.total()) / 1e6

    def measure_cpu_load(self, duration_s: float, should_stop: Callable[[], bool] = lambda: False) -> float:
        """Spin for `duration_s` of simulated time, and return the nodes' CPU seconds per simulated second."""
        start_cpu_s, start_time_s = self.cpu_time_s, self.sim_time_s
        self.client.wait_until(
            f"{duration_s:g} s of simulated time",
            lambda: self.sim_time_s > start_time_s + duration_s or should_stop(),
            timeout_s=10 * duration_s,
        )
        return (self.cpu_time_s - start_cpu_s) / (self.sim_time_s - start_time_s)

    def sample_goal(self) -> Point:
        return self._traversability_map.sample_episode(self._rng).goal

    def subscribe(self, topic: TopicSpec) -> list[ReceivedMessage]:
        """Return a list to which the messages of `topic` are appended whenever the client spins."""
        received: list[ReceivedMessage] = []

        def on_message(message: Any, info: dict[str, Any]) -> None:
            received.append(ReceivedMessage(message, info["source_timestamp"] / 1e9, time.time()))

        qos = topic._replace(depth=100).get_qos(subscriber=True)
        self.client.node.create_subscription(topic.type, topic.name, on_message, qos)
        return received


@contextmanager
def launch_stack(**simulator_parameters: float) -> Iterator[NodeStack]:
    isolate_ros_domain()
    with (
        TemporaryDirectory() as temp_directory,
        NodeLauncher(Path(temp_directory)) as launcher,
        open_client(launcher.namespace, launcher.check) as client,
    ):
        yield NodeStack(launcher, client, Path(temp_directory), simulator_parameters)
