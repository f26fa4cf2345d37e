"""Run trips under the real Nav2, through nav2.launch.py and robot.launch.py, with the built-in simulator as the robot.

Requires a sourced workspace with Nav2, and for --slam-toolbox also slam_toolbox:

python benchmarks/nav2_trips.py ../shared/data/episodes/validation.jsonl --trips 10 --logs out/nav2
"""

import math
import os
import re
import signal
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from enum import StrEnum
from itertools import groupby, islice, pairwise
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer
from action_msgs.msg import GoalStatus
from fault_injection import BUFFERED_SUBGOALS_TOPIC, is_known_free
from nav_msgs.msg import OccupancyGrid
from std_msgs.msg import Header

from whynot.config import Settings
from whynot.mapping.grid import FREE, OCCUPIED, Floats, GridMap
from whynot.mapping.paths import compute_path_length
from whynot.ros import conversions, topics
from whynot.ros.testing.client import BlockingClient, open_client
from whynot.ros.testing.launcher import isolate_ros_domain
from whynot.sensors.messages import point_from_ros
from whynot.simulation.episodes import Episode, read_episodes
from whynot.simulation.registry import load_world
from whynot.simulation.traversability import TraversabilityMap

_MIN_LINEAR_SPEED_M_S = 0.02
_MIN_ANGULAR_SPEED_RAD_S = 0.02
_ODOMETRY_RATE_HZ = 10
_ROBOT_RADIUS_M = Settings().robot_radius
_KEEPOUT_HALF_SIDE_M = 0.6
# slam_toolbox's default base frame is base_footprint.
_BASE_FOOTPRINT_COMMAND = "static_transform_publisher --frame-id base_link --child-frame-id base_footprint"


class KeepoutSource(StrEnum):
    ZONE_SERVICE = "never-go"
    MASK_TOPIC = "keepout"


class KeepoutSquare(NamedTuple):
    source: KeepoutSource
    center: Floats


class Ros2Processes(ExitStack):
    """Runs `ros2` commands, each with a log in `log_directory`, and stops them on exit from the `with` block."""

    def __init__(self, log_directory: Path) -> None:
        super().__init__()
        self._log_directory = log_directory
        self._processes: dict[str, subprocess.Popen] = {}

    def start(self, name: str, *arguments: str) -> None:
        with self.get_log_path(name).open("w") as file:
            self._processes[name] = subprocess.Popen(["ros2", *arguments], stdout=file, stderr=file, process_group=0)
        self.callback(self.stop, name)

    def stop(self, name: str) -> None:
        if (process := self._processes.pop(name, None)) and process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:  # ros2 launch misses a SIGINT that arrives during its start-up.
                os.killpg(process.pid, signal.SIGKILL)

    def check_running(self) -> None:
        for name, process in self._processes.items():
            if process.poll() is not None:
                raise RuntimeError(f"the {name} process has exited; see {self.get_log_path(name)}")

    def get_log_path(self, name: str) -> Path:
        return self._log_directory / f"{name}.log"

    def read_log(self, name: str) -> str:
        return self.get_log_path(name).read_text()


def select_episodes(episodes: Iterable[Episode]) -> Iterator[tuple[Episode, TraversabilityMap, float]]:
    """Yield each episode whose shortest path is 15 to 35 m long, with its map and that length."""
    for episode in episodes:
        if math.dist(episode.start, episode.goal) < 35:
            traversability_map = TraversabilityMap(load_world(episode.map), _ROBOT_RADIUS_M)
            shortest_m = traversability_map.compute_shortest_distance(episode.start, episode.goal) or 0
            if 15 <= shortest_m <= 35:
                yield episode, traversability_map, shortest_m


def find_keepout_center(episode: Episode, traversability_map: TraversabilityMap) -> tuple[Floats, float] | None:
    """Find the point nearest the middle of the shortest path at which a keepout square leaves a detour.

    Returns:
        The point and the length of the shortest detour, or None if there is no such point.
    """
    world, path = traversability_map.world, traversability_map.plan_shortest_path(episode.start, episode.goal)
    for index in sorted(range(len(path) // 5, len(path) * 4 // 5, 10), key=lambda index: abs(index - len(path) / 2)):
        cells = world.grid.cells.copy()
        corners = (path[index] + sign * _KEEPOUT_HALF_SIDE_M for sign in (-1, 1))
        (top, left), (bottom, right) = map(world.grid.world_to_cell, corners)
        cells[max(top, 0) : bottom + 1, max(left, 0) : right + 1] = OCCUPIED
        blocked_world = replace(world, grid=replace(world.grid, cells=cells))
        if TraversabilityMap(blocked_world, _ROBOT_RADIUS_M + 0.15).are_connected(episode.start, episode.goal):
            blocked_map = TraversabilityMap(blocked_world, _ROBOT_RADIUS_M)
            return path[index], blocked_map.compute_shortest_distance(episode.start, episode.goal)
    return None


def add_keepout(keepout: KeepoutSquare, client: BlockingClient) -> None:
    if keepout.source is KeepoutSource.ZONE_SERVICE:
        corners = keepout.center + _KEEPOUT_HALF_SIDE_M * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
        response = client.call(topics.NEVER_GO, polygon=[*map(conversions.point_to_ros, corners.tolist())])
        if not response.success:
            raise RuntimeError(response.message)
    else:
        cells = np.pad(np.full((12, 12), OCCUPIED, np.int8), 6, constant_values=FREE)
        mask = GridMap(cells, _KEEPOUT_HALF_SIDE_M / 6, (*(keepout.center - 2 * _KEEPOUT_HALF_SIDE_M), 0.0))
        qos = topics.KEEPOUT.get_qos(subscriber=False)
        publisher = client.node.create_publisher(OccupancyGrid, topics.KEEPOUT.name, qos)
        publisher.publish(conversions.grid_to_ros(mask, Header(frame_id="map")))
        client.wait_until("a subscriber to the keepout mask", publisher.get_subscription_count)


def start_nav2(processes: Ros2Processes, client: BlockingClient, *arguments: str) -> None:
    """Launch Nav2, up to three times: under load, its lifecycle manager can lose a response and wait indefinitely."""
    for _ in range(3):
        processes.start("nav2", "launch", "whynot_nav", "nav2.launch.py", "enable_stamped_cmd_vel:=true", *arguments)
        with suppress(TimeoutError):
            client.wait_until("Nav2", lambda: "nodes are active" in processes.read_log("nav2"), timeout_s=120)
            return
        print("Restarting Nav2, which did not become active", flush=True)
        processes.stop("nav2")
    raise RuntimeError(f"Nav2 did not start; see {processes.get_log_path('nav2')}")


def classify_motion(odometry: Any) -> str:
    twist = odometry.twist.twist
    if abs(twist.linear.x) > _MIN_LINEAR_SPEED_M_S:
        return "driving"
    return "turning" if abs(twist.angular.z) > _MIN_ANGULAR_SPEED_RAD_S else "standing"


def compute_motion_metrics(odometry_messages: Iterable[Any]) -> dict[str, float]:
    """Summarize the motion between the first and the last time that the robot was driving."""
    segments = [(state, len(list(group))) for state, group in groupby(map(classify_motion, odometry_messages))]
    driving_indices = [index for index, (state, _) in enumerate(segments) if state == "driving"] or [0]
    segments = segments[driving_indices[0] : driving_indices[-1] + 1]
    return {
        "seconds": sum(count for _, count in segments) / _ODOMETRY_RATE_HZ,
        "stops": sum(state == "standing" for state, _ in segments),
        "seconds standing": sum(count for state, count in segments if state == "standing") / _ODOMETRY_RATE_HZ,
        "turns on the spot": sum(state == "turning" for state, _ in segments),
    }


def was_known_free(subgoals_by_time: dict[float, Any], time_s: float, x: float, y: float) -> bool:
    """Return True if (x, y) was known free space in the last map received before `time_s`."""
    latest_s = max(received_s for received_s in subgoals_by_time if received_s < time_s)
    return is_known_free(subgoals_by_time[latest_s], (x, y))


def run_trip(
    episode: Episode,
    log_directory: Path,
    simulator_parameters: dict[str, Any],
    nav2_map_topic: str,
    keepout: KeepoutSquare | None,
) -> dict[str, float]:
    """Launch the whole stack, run one trip, and return its metrics by name."""
    log_directory.mkdir(parents=True)
    params_path = log_directory / "whynot.yaml"
    params_path.write_text(f"/**/whynot_planner: {{ros__parameters: {{zones: '{log_directory.resolve()}'}}}}")
    parameters = {"world": Path(episode.map).resolve(), "start": [*episode.start, 0.0], "sync_timeout": 0.0}
    parameters |= simulator_parameters
    ros_arguments = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
    sim_time = "use_sim_time:=true"
    with Ros2Processes(log_directory) as processes:
        client = processes.enter_context(open_client("/", processes.check_running))
        processes.start("robot", "run", "whynot_nav", "simulator", "--ros-args", *ros_arguments)
        if parameters["external_slam"]:
            processes.start("footprint", "run", "tf2_ros", *_BASE_FOOTPRINT_COMMAND.split())
            processes.start("slam", "launch", "slam_toolbox", "online_async_launch.py")
        processes.start("whynot", "launch", "whynot_nav", "robot.launch.py", sim_time, f"params_file:={params_path}")
        client.wait_until("whynot", lambda: processes.read_log("whynot").count("]: Ready") == 4, timeout_s=600)
        start_nav2(processes, client, sim_time, f"nav2_map_topic:={nav2_map_topic}")
        odometry_messages, decisions, true_poses = map(
            client.subscribe, (topics.ODOMETRY, topics.DECISION, topics.TRUE_POSE._replace(depth=100))
        )
        subgoals_by_time: dict[float, Any] = {}  # By wall time of receipt.
        client.node.create_subscription(
            BUFFERED_SUBGOALS_TOPIC.type,
            BUFFERED_SUBGOALS_TOPIC.name,
            lambda message: subgoals_by_time.update({time.time(): message}),
            BUFFERED_SUBGOALS_TOPIC.get_qos(subscriber=True),
        )
        if keepout:
            add_keepout(keepout, client)
        result_future = client.send_goal(episode.goal).get_result_async()
        client.wait_until("the end of the trip", result_future.done, timeout_s=1800)

    positions = [point_from_ros(message.pose.position) for message in true_poses]
    final_estimated_pose = subgoals_by_time[max(subgoals_by_time)].pose
    nav2_log = processes.read_log("nav2")
    nav2_goals = re.findall(r"\[([\d.]+)\] \S+ Begin navigating from .* to \((\S+), (\S+)\)", nav2_log)
    keepout_metrics = {}
    if keepout:
        offsets_m = np.maximum(np.abs(positions - keepout.center) - _KEEPOUT_HALF_SIDE_M, 0)
        keepout_metrics["keepout clearance (m)"] = round(np.linalg.norm(offsets_m, axis=1).min(), 2)
        keepout_metrics["keepout stops"] = processes.read_log("whynot").count("off limits")
    return {
        **keepout_metrics,
        "arrived": result_future.result().status == GoalStatus.STATUS_SUCCEEDED,
        "goal error (m)": round(math.dist(positions[-1], episode.goal), 2),
        "localization error (m)": round(math.dist(positions[-1], final_estimated_pose[:2]), 2),
        "distance (m)": round(compute_path_length(positions), 1),
        **compute_motion_metrics(odometry_messages),
        "subgoal switches": sum(before.order[:1] != after.order[:1] for before, after in pairwise(decisions)),
        "goals sent": len(nav2_goals),
        "not in known free space": sum(not was_known_free(subgoals_by_time, *map(float, goal)) for goal in nav2_goals),
        "planning failures": nav2_log.count("failed to plan"),
        "collisions": processes.read_log("robot").count("Bumped"),
    }


def main(
    episodes_path: Path,
    logs: Annotated[Path, typer.Option(help="Directory for the processes' logs.")],
    trips: Annotated[int, typer.Option(min=1, help="Number of trips.")] = 10,
    first: Annotated[int, typer.Option(min=0, help="Number of eligible episodes to skip.")] = 0,
    speed_up: Annotated[float, typer.Option(help="Real-time factor. Use less than 1 on a slow computer.")] = 1.0,
    slam_period: Annotated[
        float | None, typer.Option(help="Use the simulator's fake SLAM, with this many seconds between maps.")
    ] = None,
    slam_toolbox: Annotated[bool, typer.Option(help="Use slam_toolbox for the map and the pose.")] = False,
    noisy: Annotated[bool, typer.Option(help="Simulate laser noise and odometry drift.")] = False,
    laser_range: Annotated[float, typer.Option(help="Maximum range of the laser, in meters.")] = 12.0,
    nav2_map: Annotated[str, typer.Option(help="Topic of the map that Nav2 plans on.")] = "whynot/map",
    fence: Annotated[
        KeepoutSource | None, typer.Option(help="Block the shortest path with a keepout square from this source.")
    ] = None,
) -> None:
    isolate_ros_domain()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job's children would inherit SIG_IGN.
    simulator_parameters = {"speed_up": speed_up, "camera": False, "noisy": noisy, "laser_range": laser_range}
    simulator_parameters |= {"external_slam": slam_toolbox, **({"slam_period": slam_period} if slam_period else {})}
    eligible = enumerate(select_episodes(read_episodes(episodes_path)))
    for index, (episode, traversability_map, shortest_m) in islice(eligible, first, first + trips):
        keepout = None
        if fence:
            if not (placement := find_keepout_center(episode, traversability_map)):
                print(f"Trip {index}: no keepout square leaves a detour", flush=True)
                continue
            center, shortest_m = placement
            keepout = KeepoutSquare(fence, center)
        metrics = {"shortest (m)": round(shortest_m, 1)}
        metrics |= run_trip(episode, logs / str(index), simulator_parameters, nav2_map, keepout)
        print(f"Trip {index}: {', '.join(f'{name} {value}' for name, value in metrics.items())}", flush=True)


if __name__ == "__main__":
    typer.run(main)
