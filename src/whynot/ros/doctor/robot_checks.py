"""Checks of what the robot provides: scans, clocks, frames and a map."""

import difflib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from whynot.errors import WhynotError
from whynot.mapping.self_filter import filter_self_hits
from whynot.ros import topics
from whynot.ros.doctor.config import DoctorConfig
from whynot.ros.doctor.graph_snapshot import (
    CLOUD_TYPE,
    GRID_TYPE,
    MAPPER_NODE,
    PLANNER_NODE,
    SCAN_TYPE,
    TF_TYPE,
    GraphSnapshot,
    may_be_slam_map,
)
from whynot.ros.doctor.results import CheckResult, CheckResults, format_alternatives, make_advice, make_fault, make_ok
from whynot.ros.planner.input_monitor import MAX_CLOCK_OFFSET_S
from whynot.sensors import messages
from whynot.sensors.transforms import TransformBuffer

_MAX_STAMP_LEAD_S = 0.1  # A stamp may be this far in the future.
_MAX_LATENCY_FRACTION = 1 / 3  # Of sensor_timeout.
_MAX_CHECKED_SCAN_COUNT = 50


def check_scans(snapshot: GraphSnapshot, config: DoctorConfig) -> CheckResults:
    topic = config.resolve(config.scan_topic)
    stamps_s = {messages.time_from_ros(scan.header.stamp) for scan in _get_scans(snapshot, config)}
    if topic not in snapshot.get_laser_topics():
        remedy = _suggest_topics("scan", snapshot.get_laser_topics(), "Start its driver.")
        yield make_fault(f"No laser publishes {topic}. {remedy}")
    elif not stamps_s:
        yield make_fault(
            f"{topic} has a publisher, and no scan came. Is the laser turning, and does the network pass it?"
        )
    elif len(stamps_s) == 1:
        yield make_advice(f"All the scans on {topic} had one stamp. Is the laser slow, or the simulation paused?")
    elif (period_s := np.median(np.diff(sorted(stamps_s)))) > config.inputs.sensor_timeout / 2:
        yield make_fault(f"Scans come on {topic} only every {period_s:.1f} s. Speed them up, or raise sensor_timeout.")
    else:
        yield make_ok(f"{topic} at {1 / period_s:.0f} Hz")


def check_clocks(snapshot: GraphSnapshot, config: DoctorConfig) -> CheckResults:
    received = snapshot.received.get(config.resolve(config.scan_topic), []) if _get_scans(snapshot, config) else []
    stamps_s = [messages.time_from_ros(scan.message.header.stamp) for scan in received]
    wall_latencies_s = [scan.wall_time_s - stamp_s for scan, stamp_s in zip(received, stamps_s, strict=True)]
    sim_latencies_s = [
        scan.sim_time_s - stamp_s
        for scan, stamp_s in zip(received, stamps_s, strict=True)
        if scan.sim_time_s is not None
    ]
    is_simulated = config.use_sim_time
    if received:  # The scans are stamped by whichever clock they are nearer to.
        is_simulated = bool(sim_latencies_s and abs(np.median(sim_latencies_s)) < abs(np.median(wall_latencies_s)))
    if is_simulated and not snapshot.received.get(topics.CLOCK.name):
        yield make_fault("use_sim_time is set, and nothing comes on /clock.")
    if not received:
        return
    if misconfigured_nodes := _find_nodes_on_wrong_clock(snapshot, config, is_simulated=is_simulated):
        source, value = ("/clock", "true") if is_simulated else ("a real clock", "false")
        yield make_fault(
            f"The scans are stamped by {source}. Set use_sim_time:={value} for {', '.join(misconfigured_nodes)}."
        )
        if is_simulated:
            return
    # The minimum, since this process may itself have been slow to read.
    latency_s = float(np.median(sim_latencies_s) if is_simulated else min(wall_latencies_s))
    yield _check_scan_latency(latency_s, config.inputs.sensor_timeout, is_simulated=is_simulated)


def _find_nodes_on_wrong_clock(snapshot: GraphSnapshot, config: DoctorConfig, *, is_simulated: bool) -> list[str]:
    use_sim_time_by_node = {node: snapshot.parameters[node].get("use_sim_time") for node in config.find_nodes(snapshot)}
    if config.resolve(PLANNER_NODE) not in use_sim_time_by_node:
        use_sim_time_by_node["whynot's launch"] = config.use_sim_time
    return [node for node, value in use_sim_time_by_node.items() if value == (not is_simulated)]


def _check_scan_latency(latency_s: float, timeout_s: float, *, is_simulated: bool) -> CheckResult:
    if abs(latency_s) > MAX_CLOCK_OFFSET_S:
        return make_fault(
            "The scans' stamps are days from this computer's time. Set the robot's clock, or publish /clock."
        )
    if is_simulated:
        return make_ok("Simulated time")
    message = f"Scans arrive {abs(latency_s):.2f} s {'before' if latency_s < 0 else 'after'} their stamps"
    if -_MAX_STAMP_LEAD_S <= latency_s <= _MAX_LATENCY_FRACTION * timeout_s:
        return make_ok(message)
    remedy = "Synchronise the computers' clocks" + ("" if latency_s < 0 else ", or run the planner nearer to the laser")
    make_result = make_fault if abs(latency_s) > timeout_s else make_advice
    return make_result(f"{message}, and the robot stops at {timeout_s:g} s. {remedy}.")


def check_frames(snapshot: GraphSnapshot, config: DoctorConfig) -> CheckResults:
    known_frames, map_frame, robot_frame = get_frame_names(snapshot, config), config.map_frame, config.robot_frame
    tf_topics = [config.resolve(name) for name in (config.tf_topic, config.tf_static_topic)]
    for topic, argument in zip(tf_topics, ("tf", "tf_static"), strict=True):
        alternatives = [
            name
            for name in snapshot.get_published_topics(TF_TYPE)
            if name.endswith("static") == argument.endswith("static")
        ]
        if not snapshot.get_publishers(topic) and (alternatives or argument == "tf"):
            remedy = _suggest_topics(argument, alternatives, "Start the robot and its odometry.")
            yield make_fault(f"Nothing publishes {topic}. {remedy}")
            return
    if robot_frame.lstrip("/") not in known_frames:
        hint = format_similar_frames(robot_frame, known_frames)
        yield make_fault(f"There is no frame '{robot_frame}'. Set robot_frame; {hint}.")
        return
    buffer = TransformBuffer()
    for transform, static in _iterate_transforms(snapshot, config):
        with suppress(WhynotError):
            stamped_transform = messages.transform_from_ros(transform)
            buffer.add_transform(transform.header.frame_id, transform.child_frame_id, stamped_transform, static=static)
    root_frame = buffer.get_frame_chain(robot_frame.lstrip("/"))[-1]
    if root_frame != buffer.get_frame_chain(map_frame.lstrip("/"))[-1]:
        yield make_fault(
            f"No transform joins '{map_frame}' to '{robot_frame}', whose frames end at '{root_frame}'. Start SLAM, set "
            f"map_frame, or for short trips run: ros2 run tf2_ros static_transform_publisher --frame-id {map_frame} "
            f"--child-frame-id {root_frame}"
        )
    else:
        yield from _check_scan_transforms(buffer, _get_scans(snapshot, config), config)


def _check_scan_transforms(buffer: TransformBuffer, scans: list[Any], config: DoctorConfig) -> CheckResults:
    """Check that one recent scan can be transformed into the map frame. The latest may be ahead of TF."""
    first_error = None
    for message in reversed(scans[-_MAX_CHECKED_SCAN_COUNT:]):
        try:
            stamp_s = messages.time_from_ros(message.header.stamp)
            laser_transform = buffer.lookup_transform(config.map_frame, message.header.frame_id, stamp_s)
            scan = messages.scan_from_ros(message, laser_transform) if type(message).__name__ == SCAN_TYPE else None
            robot_pose = buffer.lookup_pose(config.map_frame, config.robot_frame, stamp_s)
        except WhynotError as error:
            first_error = first_error or error
            continue
        yield make_ok(f"'{config.map_frame}', '{config.robot_frame}' and '{message.header.frame_id}' are joined")
        if scan is None:
            return
        self_hits = scan.has_return & ~filter_self_hits(scan, robot_pose, config.settings).has_return
        if self_hits.any():
            yield make_advice(
                f"{self_hits.sum()} of {len(self_hits)} beams end within the robot's outline. whynot ignores them; "
                "if they are its body, filter them out for SLAM and Nav2 too."
            )
        return
    if first_error:
        yield make_fault(
            f"No scan can be placed on the map: {first_error}. The laser needs a transform, and the same clock as the "
            "odometry and SLAM."
        )


def check_map(snapshot: GraphSnapshot, config: DoctorConfig) -> CheckResults:
    topic, mapper = config.resolve(config.map_topic), config.resolve(MAPPER_NODE)
    map_publishers = sorted({endpoint.node for endpoint in snapshot.get_publishers(topic)} - {mapper})
    alternatives = [
        name for name in snapshot.get_published_topics(GRID_TYPE) if may_be_slam_map(name) and name != topic
    ]
    grids = snapshot.get_messages(topic, GRID_TYPE)
    if len(map_publishers) > 1:
        yield make_fault(f"{' and '.join(map_publishers)} each publish {topic}. Stop all but SLAM.")
    elif not map_publishers and config.map_source == "slam":
        remedy = _suggest_topics("map", alternatives, "Start SLAM.")
        yield make_fault(f"map_source is slam, and nothing publishes {topic}. {remedy}")
    elif not map_publishers:
        message = f"No SLAM publishes {topic}, so whynot builds the map from scans"
        remedy = _suggest_topics("map", alternatives, "")
        yield make_advice(f"{message}. {remedy}") if remedy else make_ok(message)
    elif map_publishers[0].endswith("/map_server"):
        yield make_advice(
            f"{topic} is a saved map, from {map_publishers[0]}. In an unseen building, run SLAM in its place."
        )
    elif not grids:
        yield make_advice(f"No map came on {topic}. Is {map_publishers[0]} getting scans?")
    else:
        yield make_ok(f"{topic} from {map_publishers[0]}")
    if map_publishers and grids and (frame := grids[-1].header.frame_id.lstrip("/")) != config.map_frame.lstrip("/"):
        yield make_fault(f"{topic} is in the frame '{frame}'. Give map_frame:={frame}")


def get_frame_names(snapshot: GraphSnapshot, config: DoctorConfig) -> set[str]:
    return {
        name.lstrip("/")
        for transform, _ in _iterate_transforms(snapshot, config)
        for name in (transform.header.frame_id, transform.child_frame_id)
    }


def format_similar_frames(frame: str, known_frames: set[str]) -> str:
    similar_frames = difflib.get_close_matches(frame, known_frames, cutoff=0)
    return f"the nearest names are {', '.join(similar_frames)}" if similar_frames else "no transform came at all"


def _get_scans(snapshot: GraphSnapshot, config: DoctorConfig) -> list[Any]:
    topic = config.resolve(config.scan_topic)
    return snapshot.get_messages(topic, SCAN_TYPE) or snapshot.get_messages(topic, CLOUD_TYPE)


def _iterate_transforms(snapshot: GraphSnapshot, config: DoctorConfig) -> Iterator[tuple[Any, bool]]:
    """Yield each received transform, and whether it is static."""
    for name, static in (config.tf_static_topic, True), (config.tf_topic, False):
        for message in snapshot.get_messages(config.resolve(name), TF_TYPE):
            yield from ((transform, static) for transform in message.transforms)


def _suggest_topics(name: str, alternatives: list[str], fallback: str) -> str:
    """Return the launch arguments that select each of `alternatives`, or `fallback` if there are none."""
    return (
        f"Give {format_alternatives(f'{name}_topic:={topic}' for topic in alternatives)}" if alternatives else fallback
    )
