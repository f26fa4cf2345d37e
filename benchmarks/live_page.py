"""Measures the web node's CPU load, and the age of the pose that the live page shows, on a trip in real time.

It needs `chromium` on the PATH. The age is taken just before each update of the page, when it is greatest.
"""

import shutil
import time
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import psutil
import typer
from playwright.sync_api import sync_playwright

from whynot.demo.scenario import DemoScenario
from whynot.ros import topics
from whynot.ros.testing.client import BlockingClient, open_client
from whynot.ros.testing.launcher import NodeLauncher, isolate_ros_domain
from whynot.sensors.messages import point_from_ros

_SUPERVISED_NODES = "mapper", "estimator", "planner", "explainer", "web"
_POSITION_DECIMALS = 6
# Logs each pose with the time at which the frame that shows it has been drawn.
_LOG_POSES_SCRIPT = """
window.shownPoses = [];
const parseJson = Response.prototype.json;
Response.prototype.json = async function () {
  const state = await parseJson.call(this);
  requestAnimationFrame(() => setTimeout(() => state.pose && shownPoses.push([Date.now() / 1000, state.pose])));
  return state;
};
"""


def measure_cpu_load(client: BlockingClient, process: psutil.Process, duration_s: float) -> float:
    """Spin for `duration_s`, and return the process's CPU seconds per second."""
    start_cpu_s, start_time_s = sum(process.cpu_times()[:2]), time.monotonic()
    client.wait_until("the measurement", lambda: time.monotonic() > start_time_s + duration_s)
    return (sum(process.cpu_times()[:2]) - start_cpu_s) / (time.monotonic() - start_time_s)


def compute_pose_ages(shown_poses: list, true_positions: list[tuple[float, tuple]]) -> list[float]:
    """Return, for each shown pose that the robot had left, the time from its last publication to its replacement."""
    publish_times_s = {tuple(np.round(position, _POSITION_DECIMALS)): time_s for time_s, position in true_positions}
    ages_s = (
        next_time_s - publish_times_s.get(tuple(np.round(pose[:2], _POSITION_DECIMALS)), np.inf)
        for (_, pose), (next_time_s, _) in pairwise(shown_poses)
    )
    return [age_s for age_s in ages_s if age_s > 0]


def main(seconds: Annotated[float, typer.Option(help="Duration of the measurement with the page open.")] = 35) -> None:
    episode = DemoScenario().episode
    isolate_ros_domain()
    with (
        TemporaryDirectory() as directory,
        NodeLauncher(Path(directory)) as launcher,
        open_client(launcher.namespace, launcher.check) as client,
        sync_playwright() as driver,
    ):
        launcher.start_supervised(_SUPERVISED_NODES, {"web_port": 0})
        launcher.start("simulator", {"world": episode.map, "start": [*episode.start, 0.0]})
        launcher.start("follower", {})
        client.wait_until("the nodes", launcher.all_ready)
        children = psutil.Process(launcher.running["supervisor"].pid).children()
        web_process = next(process for process in children if process.name() == "whynot_web")
        true_positions = []

        def record_position(message, info):
            true_positions.append((info["source_timestamp"] / 1e9, point_from_ros(message.pose.pose.position)))

        odometry = topics.ODOMETRY
        client.node.create_subscription(
            odometry.type, odometry.name, record_position, odometry.get_qos(subscriber=True)
        )
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.add_init_script(_LOG_POSES_SCRIPT)
        client.send_goal(episode.goal)
        print(f"No page open: {measure_cpu_load(client, web_process, seconds / 4):.3f} cores")

        page.goto(next(Path(directory).glob("state/*/link")).read_text().strip())
        page.locator("#panorama-image img").wait_for()
        page.evaluate("shownPoses.length = 0")
        start_count = len(true_positions)
        load = measure_cpu_load(client, web_process, seconds)
        step_rate_hz = (len(true_positions) - start_count) / seconds
        print(f"One page open: {load:.3f} cores, with {step_rate_hz:.1f} transforms a second")
        ages_s = compute_pose_ages(page.evaluate("shownPoses"), true_positions)
        median_s, p95_s, max_s = np.percentile(ages_s, [50, 95, 100])
        print(f"Age of {len(ages_s)} poses: median {median_s:.2f} s, 95th percentile {p95_s:.2f} s, most {max_s:.2f} s")


if __name__ == "__main__":
    typer.run(main)
