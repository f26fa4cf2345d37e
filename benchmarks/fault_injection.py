"""Run trips over DDS in generated buildings, with random faults in Nav2, the sensors and whynot's own nodes.

toolchain/run python benchmarks/fault_injection.py --trips 50 --logs out/faults
"""

import math
import re
import signal
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, get_args

import numpy as np
import typer
from action_msgs.msg import GoalStatus
from rclpy.task import Future

from whynot.config import Settings
from whynot.mapping.grid import Point
from whynot.ros import conversions, topics
from whynot.ros.sim.fake_nav2 import Nav2Fault
from whynot.ros.sim.robot import SensorFault
from whynot.ros.testing.client import BlockingClient, open_client
from whynot.ros.testing.launcher import NodeLauncher, isolate_ros_domain
from whynot.simulation.registry import load_world
from whynot.simulation.traversability import TraversabilityMap

BUFFERED_SUBGOALS_TOPIC = topics.SUBGOALS._replace(depth=100)
_INTERRUPTIONS = ("pause", "mapper", "estimator", "follower")  # One per trip: a pause, or a node to kill and restart.


def sample_endpoints(seed: int) -> tuple[Point, Point]:
    """Sample a start and a goal in `building:SEED`, 12 to 25 m apart by the shortest path."""
    traversability_map, rng = TraversabilityMap(load_world(f"building:{seed}"), 0.3), np.random.default_rng(seed)
    start = traversability_map.sample_episode(rng).start
    while True:
        goal = traversability_map.sample_position_near(start, 15.0, rng)
        if 12 < (traversability_map.compute_shortest_distance(start, goal) or 0) < 25:
            return start, goal


def make_node_parameters(node: str, seed: int) -> dict[str, Any]:
    if node == "simulator":
        start, goal = sample_endpoints(seed)
        return {
            **{"world": f"building:{seed}", "start": [*start, 0.0], "guide_to": [*goal], "camera": False},
            **{"laser_range": 6.0, "speed_up": 10.0, "sync_timeout": 5.0},
            **{"faults": list(get_args(SensorFault)), "fault_period": 20.0, "fault_seed": seed},
            **({"slam_period": 5.0} if seed % 3 == 1 else {}),
        }
    if node == "follower":
        return {"faults": list(get_args(Nav2Fault)), "fault_period": 8.0, "fault_seed": seed}
    return {"estimator": "geometric"} if node == "estimator" else {}


def are_all_targets_free(decisions: Iterable[Any], subgoals_messages: Iterable[Any]) -> bool:
    """Return True if each decision's target was known free space in the map on which it was made.

    Maps are matched by trip id and stamp, since the clock restarts with each trip. If several match, one must be free.
    """
    targets = {
        (decision.trip, str(decision.header.stamp)): (decision.target[0].x, decision.target[0].y)
        for decision in decisions
        if decision.target
    }
    is_free: dict[Any, bool] = {}
    for message in subgoals_messages:
        if (key := (message.trip.id, str(message.header.stamp))) in targets:
            is_free[key] = is_free.get(key) or is_known_free(message, targets[key])
    return all(is_free.values())


def is_known_free(subgoals_message: Any, position: Point) -> bool:
    grid = conversions.packed_map_from_ros(subgoals_message.map)
    cell = grid.world_to_cell(position)
    return grid.contains_cell(cell) and 0 <= grid.cells[cell] <= Settings().free_threshold


class FaultInjectionHarness:
    def __init__(self, launcher: NodeLauncher, client: BlockingClient) -> None:
        self._launcher = launcher
        self._client = client
        self._subgoals_messages = client.subscribe(BUFFERED_SUBGOALS_TOPIC)
        self.decisions = client.subscribe(topics.DECISION)
        self.fault_counts: Counter[str] = Counter()

    def start_nodes(self, *nodes: str, seed: int) -> None:
        for node in nodes:
            self._launcher.start(node, make_node_parameters(node, seed))
        self._client.wait_until("the nodes", self._launcher.all_ready)

    def stop_nodes(self, *nodes: str, stop_signal: signal.Signals = signal.SIGTERM) -> None:
        """Stop `nodes` and count the faults in their logs. Raise RuntimeError if a log contains a traceback."""
        self._launcher.stop(*nodes, stop_signal=stop_signal)
        for node in nodes:
            log = self._launcher.read_log(node)
            self.fault_counts.update(re.findall(r"Fault: (\w+)", log))
            if "Traceback" in log:
                raise RuntimeError(f"the {node} failed:\n{log}")

    def run_trip(self, seed: int) -> str | None:
        """Run one trip with a new simulator and mapper, and return why it failed, or None."""
        _, goal = sample_endpoints(seed)
        self.start_nodes("simulator", "mapper", seed=seed)
        self.decisions.clear()
        self._subgoals_messages.clear()
        result_future = self._client.send_goal(goal).get_result_async()
        self._wait_for_decisions(np.random.default_rng(seed).integers(5, 30), result_future)
        self._interrupt_trip(_INTERRUPTIONS[seed % len(_INTERRUPTIONS)], seed, result_future)
        self._client.wait_until("the end of the trip", result_future.done, timeout_s=900)
        final_position = self._client.wait_for_message(topics.ODOMETRY).pose.pose.position
        self.stop_nodes("simulator", "mapper")

        if result_future.result().status != GoalStatus.STATUS_SUCCEEDED:
            return result_future.result().result.error_msg
        if (goal_distance_m := math.dist((final_position.x, final_position.y), goal)) > 1.0:
            return f"succeeded {goal_distance_m:.1f} m from the goal"
        if "Bumped" in self._launcher.read_log("simulator"):
            return "collided with an obstacle"
        if not are_all_targets_free(self.decisions, self._subgoals_messages):
            return "a target was not in known free space"
        return None

    def _interrupt_trip(self, interruption: str, seed: int, result_future: Future) -> None:
        self.fault_counts[interruption if interruption == "pause" else f"killed_{interruption}"] += 1
        if interruption == "pause":
            self._client.call(topics.PAUSE)
            self._wait_for_decisions(10, result_future)
            self._client.call(topics.RESUME)
        else:
            self.stop_nodes(interruption, stop_signal=signal.SIGKILL)
            self.start_nodes(interruption, seed=seed)

    def _wait_for_decisions(self, count: int, result_future: Future) -> None:
        """Wait for `count` more decisions, or for the end of the trip."""
        target_count = len(self.decisions) + count
        self._client.wait_until("decisions", lambda: len(self.decisions) >= target_count or result_future.done())


def main(
    logs: Annotated[Path, typer.Option(help="New directory for the nodes' logs.")],
    trips: Annotated[int, typer.Option(min=1, help="Number of trips.")] = 50,
    first: Annotated[int, typer.Option(min=0, help="Seed of the first trip.")] = 0,
) -> None:
    logs.mkdir(parents=True)
    isolate_ros_domain()
    success_count = 0
    with NodeLauncher(logs) as launcher, open_client(launcher.namespace, launcher.check) as client:
        harness = FaultInjectionHarness(launcher, client)
        harness.start_nodes("planner", "estimator", "follower", seed=first)
        for seed in range(first, first + trips):
            failure_reason = harness.run_trip(seed)
            success_count += failure_reason is None
            print(f"Trip {seed}: {failure_reason or 'arrived'}, after {len(harness.decisions)} decisions", flush=True)
        harness.stop_nodes("planner", "estimator", "follower")
    fault_summary = ", ".join(f"{count} {name}" for name, count in sorted(harness.fault_counts.items()))
    print(f"{success_count} of {trips} arrived. Faults: {fault_summary}")
    raise typer.Exit(success_count < trips)


if __name__ == "__main__":
    typer.run(main)
