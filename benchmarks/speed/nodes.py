"""Start-up time, latency, CPU load and memory of the four ROS nodes."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

import whynot
from benchmarks.speed.commands import run_command
from benchmarks.speed.timing import Measurement, require_ros
from whynot.mapping.grid import Point
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.tracking import SubgoalTracker
from whynot.sensors import messages
from whynot.warmup import warm_up

if TYPE_CHECKING:
    from benchmarks.speed.stack import NodeStack, ReceivedMessage

_MAX_PSS_MB = 600
_IDLE_DURATION_S = 15.0
_DRIVE_DURATION_S = 45.0
_MAX_QUERY_COUNT = 60
_SAMPLE_TIMES_MIN = 10, 20, 30, 40, 50, 60


def measure_nodes() -> Iterator[Measurement]:
    require_ros()
    from benchmarks.speed.stack import launch_stack
    from whynot.ros import topics

    warm_up("default")  # As installation does.
    with launch_stack() as stack:
        yield Measurement("CPU time from launch until all four are ready", stack.startup_cpu_time_s, 8, unit="s")
        scans, odometry, plans, decisions = map(
            stack.subscribe, (topics.SCAN, topics.ODOMETRY, topics.PLAN, topics.DECISION)
        )
        stack.client.wait_until("the mapper to subscribe", lambda: len(scans) > 30)
        yield Measurement("Processor, with no goal", stack.measure_cpu_load(_IDLE_DURATION_S), 0.05, unit="cores")
        result_future = stack.client.send_goal(stack.first_goal).get_result_async()
        start_time_s = stack.sim_time_s
        cpu_load = stack.measure_cpu_load(_DRIVE_DURATION_S, result_future.done)
        note = f"{len(decisions) / (stack.sim_time_s - start_time_s):.1f} decisions a second"
        yield Measurement("Processor, driving", cpu_load, 0.2, unit="cores", note=note)
        drive_messages = list(scans), list(odometry), list(plans)
        query_latencies_s = list(_measure_query_latencies(stack, decisions))
        yield Measurement("Memory (PSS), after driving and answering", stack.pss_mb, _MAX_PSS_MB, unit="MB")
        yield _make_p95_measurement("A why_not call", query_latencies_s, 1)
        doctor_command = f"doctor namespace:={stack.namespace} use_sim_time:=true"
        doctor_usage = run_command(doctor_command, stack.directory, max_exit_code=1)
    plan_latencies_s = list(_compute_plan_latencies(stack.first_goal, *drive_messages))
    yield _make_p95_measurement("From a scan that opens a frontier to the plan", plan_latencies_s, 0.7)
    yield doctor_usage.to_measurement("`whynot doctor`, which listens for at least 5 s")


def measure_memory_over_hour() -> Iterator[Measurement]:
    require_ros()
    from benchmarks.speed.stack import launch_stack
    from whynot.ros import topics

    with launch_stack(speed_up=100.0, laser_range=3.0) as stack:  # A short range leaves more to explore.
        client, result_future, trip_count, decision_count = stack.client, None, 0, 0
        decisions = client.subscribe(topics.DECISION)
        for minutes in _SAMPLE_TIMES_MIN:
            while stack.sim_time_s < 60 * minutes:
                if result_future is None or result_future.done():
                    result_future = client.send_goal(stack.sample_goal()).get_result_async()
                    trip_count += 1
                client.wait_until("a decision", lambda future=result_future: decisions or future.done())
                decision_count += sum(bool(decisions.pop().order) for _ in range(len(decisions)))
            note = f"{trip_count} trips; {decision_count:,} decisions among subgoals"
            yield Measurement(
                f"Memory (PSS) after {minutes} simulated minutes", stack.pss_mb, _MAX_PSS_MB, unit="MB", note=note
            )


def _make_p95_measurement(label: str, latencies_s: list[float], target: float) -> Measurement:
    label, note = f"{label}, 95th percentile of {len(latencies_s)}", f"median {1000 * np.median(latencies_s):.0f} ms"
    return Measurement(label, float(np.percentile(latencies_s, 95)), target, note=note)


def _measure_query_latencies(stack: "NodeStack", decisions: "list[ReceivedMessage]") -> Iterator[float]:
    """Yield the wall seconds of why_not calls while the robot drives, each about a different losing subgoal."""
    queries = [(subgoal_id, decision.message.id) for decision in decisions for subgoal_id in decision.message.order[1:]]
    stack.client.why_not(*queries[0])  # Not timed, since it includes service discovery.
    for subgoal_id, decision_id in np.random.default_rng(0).permutation(queries[1:])[:_MAX_QUERY_COUNT].tolist():
        start_time_s = time.monotonic()
        if (response := stack.client.why_not(subgoal_id, decision_id)).error_code:
            raise RuntimeError(response.error_msg)
        yield time.monotonic() - start_time_s


def _compute_plan_latencies(
    goal: Point, scans: "list[ReceivedMessage]", odometry: "list[ReceivedMessage]", plans: "list[ReceivedMessage]"
) -> Iterator[float]:
    """Yield, for each scan that reveals a new subgoal, the seconds from its publication to the first plan that uses it.

    Those scans are identified by mapping all scans again here, so that any that the mapper node skipped also count.
    """
    poses_by_stamp = {received.stamp_s: received.message.pose.pose for received in odometry}
    plans = [plan for plan in plans if plan.message.poses]
    mapper, tracker, previous_ids = whynot.LaserMapper(), SubgoalTracker(), set[int]()
    for received in scans:
        if received.stamp_s not in poses_by_stamp:
            continue
        pose_matrix = messages.matrix_from_ros(poses_by_stamp[received.stamp_s], "the robot's pose")
        scan = messages.scan_from_ros(received.message, pose_matrix)
        mapper.add(scan)
        if plans[0].stamp_s <= received.stamp_s <= plans[-1].stamp_s:
            subgoals = tracker.update(planning_map := PlanningMap(mapper.grid, scan.pose, goal))
            has_new_subgoal = any(subgoal.id not in previous_ids and not subgoal.is_dead_end for subgoal in subgoals)
            if previous_ids and has_new_subgoal and not planning_map.reachable_goal:
                first_plan = next(plan for plan in plans if plan.stamp_s >= received.stamp_s)
                yield first_plan.receive_time_s - received.publish_time_s
            previous_ids = {subgoal.id for subgoal in subgoals}
