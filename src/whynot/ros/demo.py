"""`make demo`: one explained trip, with each node in its own process."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from action_msgs.msg import GoalStatus
from rclpy.task import Future

from whynot.demo.scenario import DEFAULT_WORLD, AnsweredQuery, DemoScenario, find_unused_recording_path
from whynot.errors import WhynotError
from whynot.explaining.explanation import runner_up
from whynot.planning.decision import Decision
from whynot.recording.trip_file import RECORDING_SUFFIX
from whynot.ros import conversions, topics
from whynot.ros.testing.client import BlockingClient, open_client
from whynot.ros.testing.launcher import NODES, NodeLauncher, isolate_ros_domain
from whynot.sensors import messages
from whynot.terminal import escape_controls, print_text

_NODES = (*NODES, "recorder")
_MAX_SPEED_UP = 20.0  # The simulated clock also waits for the nodes.


def run_demo(
    world: Annotated[str, typer.Option("--map", help="A map's YAML file, building:SEED or maze:SEED.")] = DEFAULT_WORLD,
    seed: Annotated[int, typer.Option(min=0, help="Random seed for the start and the goal.")] = 0,
    estimator: Annotated[
        str, typer.Option(help="A pretrained model's name, geometric, a model file or package.module:name.")
    ] = "default",
) -> None:
    """Drive the ROS nodes to a goal in an unseen building, and ask why they did not go another way."""
    scenario = DemoScenario(world, seed)
    recording_path = find_unused_recording_path(Path("out"), "ros-demo")
    episode = scenario.episode
    log_directory = recording_path.with_name(f"{recording_path.stem}-logs")
    parameters: dict[str, dict[str, Any]] = {
        "simulator": {
            "world": world,
            "start": [*episode.start, 0.0],
            "guide_to": [*episode.goal],
            "speed_up": _MAX_SPEED_UP,
        },
        "estimator": {"estimator": estimator},
        "recorder": {"record_to": str(log_directory), "pictures": True},
    }
    print_text(f"Starting the nodes ({', '.join(_NODES)}).", flush=True)
    isolate_ros_domain()
    with NodeLauncher(log_directory) as launcher, open_client(launcher.namespace, launcher.check) as client:
        for node in _NODES:
            launcher.start(node, parameters.get(node, {}))
        client.wait_until("the nodes to start", launcher.all_ready)
        odometry = client.subscribe(topics.ODOMETRY)
        print_text(scenario, flush=True)
        result_future = client.send_goal(episode.goal).get_result_async()
        query = _query_during_trip(client, scenario, result_future)
        outcome = result_future.result()
        if outcome.status != GoalStatus.STATUS_SUCCEEDED:
            raise RuntimeError(f"the trip failed: {outcome.result.error_msg} (the logs are in {log_directory})")
    if not (recorded_paths := list(log_directory.glob(f"*{RECORDING_SUFFIX}"))):
        raise RuntimeError(f"the trip was not recorded (the logs are in {log_directory})")
    recorded_paths[0].rename(recording_path)
    # The path includes the last step to the goal, as the baseline's does.
    path = [episode.start, *(messages.point_from_ros(message.pose.pose.position) for message in odometry), episode.goal]
    scenario.report_against_baseline(path, query, recording_path, estimator)


def _query_during_trip(client: BlockingClient, scenario: DemoScenario, result_future: Future) -> AnsweredQuery | None:
    """Wait for the trip to end, calling why_not on each runner-up until an answer has counterfactual changes."""
    query = None
    for decision in _iterate_decisions(client, result_future):
        if query is None and scenario.is_ready_for_query(decision) and (subgoal := runner_up(decision)) is not None:
            answer = client.why_not(subgoal, decision.id)
            if answer.changes:
                query = AnsweredQuery(decision, subgoal, answer.summary, answer.text)
                print_text(query, flush=True)
    return query


def _iterate_decisions(client: BlockingClient, result_future: Future) -> Iterator[Decision]:
    queue = client.subscribe(topics.DECISION)
    while client.wait_until("a decision", lambda: queue or result_future.done()) and queue:
        yield conversions.decision_from_ros(queue.popleft())


def main() -> None:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command("demo")(run_demo)
    try:
        app()
    except (WhynotError, OSError, RuntimeError) as error:
        sys.exit(escape_controls(f"whynot: {error}"))


if __name__ == "__main__":
    main()
