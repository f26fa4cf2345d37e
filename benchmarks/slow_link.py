"""Run a real-time trip with the simulator and fake Nav2 on one side of a slow, lossy link, and whynot on the other.

toolchain/run python benchmarks/slow_link.py out/link --on-board mapper --on-board planner --cut-after 10

Each side is a network namespace that this script creates, and only the link connects them. The script forwards the
Ethernet frames itself, since not every kernel has netem. The robot uses wall-clock stamps, so that delays have effect.
"""

import fcntl
import math
import os
import random
import struct
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Annotated

import typer
from action_msgs.msg import GoalStatus

from whynot.mapping.grid import Point
from whynot.ros import topics
from whynot.ros.common.spin import run_node
from whynot.ros.sim.follower_node import FollowerNode
from whynot.ros.sim.simulator_node import SimulatorNode
from whynot.ros.testing.client import BlockingClient, open_client
from whynot.ros.testing.launcher import NodeLauncher, isolate_ros_domain

_WHYNOT_NODES = ("mapper", "estimator", "planner", "explainer")
_TUNSETIFF = 0x400454CA
_IFF_TAP_NO_PI = 0x1002
_MAX_QUEUE_DELAY_S = 0.5  # A frame that would queue for longer is dropped.
_OUTAGE_DURATION_S = 10.0
_DISCOVERY_WAIT_S = 15.0


class WallClockSimulatorNode(SimulatorNode):
    """Stamps its messages with the wall clock, and logs each position."""

    def get_time_s(self) -> float:
        return time.time()

    def _publish_sensor_data(self) -> None:
        super()._publish_sensor_data()
        print("at", time.time(), *self._robot.drive.pose[:2], flush=True)


class LinkDirection:
    """Forwards frames from one TAP device to another, with limited bandwidth, a fixed delay and random loss."""

    def __init__(self, source_fd: int, sink_fd: int, megabits_per_s: float, delay_s: float, loss_rate: float) -> None:
        self.loss_rate = loss_rate
        self.offered_bytes = 0
        self._source_fd = source_fd
        self._sink_fd = sink_fd
        self._bytes_per_s = megabits_per_s * 1e6 / 8
        self._delay_s = delay_s
        self._in_flight: SimpleQueue[tuple[float, bytes]] = SimpleQueue()
        for target in (self._read_frames, self._deliver_frames):
            Thread(target=target, daemon=True).start()

    def _read_frames(self) -> None:
        rng, busy_until_s = random.Random(self._source_fd), 0.0
        while frame := os.read(self._source_fd, 2048):
            now_s = time.time()
            self.offered_bytes += len(frame)
            if busy_until_s - now_s < _MAX_QUEUE_DELAY_S:
                busy_until_s = max(busy_until_s, now_s) + len(frame) / self._bytes_per_s
                if rng.random() >= self.loss_rate:
                    self._in_flight.put((busy_until_s + self._delay_s, frame))

    def _deliver_frames(self) -> None:
        for delivery_time_s, frame in iter(self._in_flight.get, None):
            time.sleep(max(0, delivery_time_s - time.time()))
            os.write(self._sink_fd, frame)


def enter_network_namespace(address: str) -> int:
    """Move this thread and its future children to a new network namespace, and return its TAP device's descriptor."""
    try:
        os.unshare(os.CLONE_NEWNET | os.CLONE_NEWNS)
    except OSError as error:
        sys.exit(f"cannot create a network namespace: {error.strerror}")
    tap_fd = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tap_fd, _TUNSETIFF, struct.pack("16sH22x", b"link", _IFF_TAP_NO_PI))
    setup_script = f"""mount --make-rprivate /; mount -t tmpfs shm /dev/shm; ip link set lo up
        ip address add {address}/24 dev link; ip link set dev link up; ip route add default dev link"""
    subprocess.run(["sh", "-ec", setup_script], check=True)
    return tap_fd


def measure_motion(launcher: NodeLauncher, start_s: float, end_s: float = math.inf) -> tuple[float, float]:
    """Return the meters traveled and the seconds spent moving between two wall-clock times."""
    lines = (line.split()[1:] for line in launcher.read_log("simulator").split("\n")[:-1] if line.startswith("at "))
    samples = [(t, (x, y)) for t, x, y in (map(float, line) for line in lines) if start_s <= t <= end_s]
    steps = [(math.dist(p0, p1), t1 - t0) for (t0, p0), (t1, p1) in pairwise(samples) if p0 != p1]
    return sum(distance_m for distance_m, _ in steps), sum(duration_s for _, duration_s in steps)


def spin_for(client: BlockingClient, duration_s: float, is_done: Callable[[], bool] = lambda: False) -> None:
    deadline_s = time.time() + duration_s
    client.wait_until("time to pass", lambda: time.time() > deadline_s or is_done(), timeout_s=math.inf)


def simulate_outage(launcher: NodeLauncher, client: BlockingClient, link: list[LinkDirection]) -> None:
    """Drop every frame for `_OUTAGE_DURATION_S`, restore the link for as long, and then resume the trip."""
    start_s, default_loss_rate = time.time(), link[0].loss_rate
    for loss_rate in (1.0, default_loss_rate):
        for direction in link:
            direction.loss_rate = loss_rate
        spin_for(client, _OUTAGE_DURATION_S)
    end_s = start_s + _OUTAGE_DURATION_S
    print("During the outage, the robot drove {:.1f} m in {:.1f} s".format(*measure_motion(launcher, start_s, end_s)))
    print(f"In the next {_OUTAGE_DURATION_S:g} s, it drove {measure_motion(launcher, end_s)[0]:.1f} m without a resume")
    client.call(topics.RESUME)


def run_trip(
    launcher: NodeLauncher,
    client: BlockingClient,
    link: list[LinkDirection],
    goal: Point,
    outage_delay_s: float | None,
    timeout_s: float,
) -> None:
    result_future = client.send_goal(goal).get_result_async()
    start_s, start_bytes = time.time(), [direction.offered_bytes for direction in link]
    if outage_delay_s is not None:
        spin_for(client, outage_delay_s)
        simulate_outage(launcher, client, link)
    spin_for(client, start_s + timeout_s - time.time(), result_future.done)
    elapsed_s, (distance_m, moving_s) = time.time() - start_s, measure_motion(launcher, start_s)
    has_arrived = result_future.done() and result_future.result().status == GoalStatus.STATUS_SUCCEEDED
    uplink_kb_s, downlink_kb_s = (
        (direction.offered_bytes - offset) / elapsed_s / 1000
        for direction, offset in zip(link, start_bytes, strict=True)
    )
    outcome = "Arrived" if has_arrived else "Did not arrive"
    print(f"{outcome}: {distance_m:.1f} m in {elapsed_s:.0f} s, moving for {moving_s:.0f} s")
    print(f"The planner stopped for stale input {launcher.read_log('planner').count('Waiting:')} times")
    print(f"Offered to the link: {uplink_kb_s:.0f} kB/s from the robot, {downlink_kb_s:.0f} kB/s to it")


def main(
    logs: Path,
    on_board: Annotated[list[str] | None, typer.Option(help="A whynot node to run on the robot's side.")] = None,
    megabits: Annotated[float, typer.Option(help="Bandwidth in each direction, in Mbit/s.")] = 2.0,
    delay: Annotated[float, typer.Option(help="One-way delay, in seconds.")] = 0.15,
    loss: Annotated[float, typer.Option(help="Fraction of frames lost in each direction.")] = 0.02,
    cut_after: Annotated[float | None, typer.Option(help="Seconds into the trip at which an outage starts.")] = None,
    world: str = "building:0",
    goal: tuple[float, float] = (13.95, 15.95),
    limit: Annotated[float, typer.Option(help="Timeout of the trip, in seconds.")] = 120.0,
) -> None:
    isolate_ros_domain()
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "SUBNET"  # The subnet contains only the two namespaces.
    os.environ["PYTHONPATH"] += f"{os.pathsep}{Path(__file__).parent}"
    wall_clock, on_board = {"use_sim_time": False}, on_board or []
    with NodeLauncher(logs) as launcher:
        robot_fd = enter_network_namespace("192.0.2.1")
        simulator_parameters = {"world": world, "camera": False, "sync_timeout": 0.0}
        launcher.start("simulator", wall_clock | simulator_parameters, module=Path(__file__).stem)
        launcher.start("follower", wall_clock | {"max_speed": 0.5}, module=Path(__file__).stem)
        for node in on_board:
            launcher.start(node, wall_clock)
        remote_fd = enter_network_namespace("192.0.2.2")
        link = [LinkDirection(*fds, megabits, delay, loss) for fds in ((robot_fd, remote_fd), (remote_fd, robot_fd))]
        for node in _WHYNOT_NODES:
            if node not in on_board:
                launcher.start(node, wall_clock)
        with open_client(launcher.namespace, launcher.check) as client:
            client.wait_until("the nodes", launcher.all_ready)
            spin_for(client, _DISCOVERY_WAIT_S)
            run_trip(launcher, client, link, goal, cut_after, limit)


if __name__ == "__main__":
    if "--ros-args" in sys.argv:  # The nodes' own `main` would restrict discovery to localhost.
        is_follower = any(argument.endswith("follower.yaml") for argument in sys.argv)
        sys.exit(run_node(FollowerNode if is_follower else WallClockSimulatorNode))
    typer.run(main)
