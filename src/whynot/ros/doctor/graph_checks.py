"""Checks of the ROS graph: discovery, whynot's own nodes, connections and QoS."""

import os

from diagnostic_msgs.msg import DiagnosticStatus

from whynot.io.flat_config import flatten_config
from whynot.ros import topics
from whynot.ros.doctor.config import DoctorConfig
from whynot.ros.doctor.graph_snapshot import (
    DIAGNOSTICS_TYPE,
    SCAN_TYPE,
    TF_TYPE,
    WHYNOT_NODES,
    GraphSnapshot,
    get_base_name,
)
from whynot.ros.doctor.results import CheckResults, format_alternatives, make_advice, make_fault, make_ok
from whynot.ros.doctor.robot_checks import format_similar_frames, get_frame_names

_FRAME_PARAMETERS = ("global_frame", "robot_base_frame", "odom_frame", "base_frame", "base_frame_id", "robot_frame")
_DUPLICATED_DIAGNOSTICS = ("clock", "scan", "transforms", "map", "nav2")  # The doctor has its own checks.


def check_discovery(snapshot: GraphSnapshot, config: DoctorConfig) -> CheckResults:
    """Check that there is a robot in the configured domain and namespace."""
    if not snapshot.endpoints:
        yield make_fault(
            f"No node was found in ROS_DOMAIN_ID {os.environ.get('ROS_DOMAIN_ID', 0)}. That and RMW_IMPLEMENTATION "
            "must be the robot's. With a discovery server, set ROS_SUPER_CLIENT=true. A slow link needs more --seconds."
        )
        return
    namespaces = {
        node.removesuffix(f"/{get_base_name(node)}")
        for node in snapshot.parameters
        if get_base_name(node) in WHYNOT_NODES
    }
    namespaces = namespaces or {
        topic.removesuffix("/tf") for topic in snapshot.get_published_topics(TF_TYPE) if get_base_name(topic) == "tf"
    }
    own_namespace = config.resolve("_").removesuffix("/_")
    suggestions = [f"namespace:={namespace[1:]}" for namespace in sorted(namespaces) if namespace]
    if (
        suggestions
        and own_namespace not in namespaces
        and config.resolve(config.scan_topic) not in snapshot.get_laser_topics()
    ):
        yield make_fault(
            f"The robot is not in the namespace '{own_namespace or '/'}'. Give {format_alternatives(suggestions)}"
        )


def check_whynot_nodes(snapshot: GraphSnapshot, config: DoctorConfig) -> CheckResults:
    missing_nodes = [name for name in WHYNOT_NODES if config.resolve(name) not in snapshot.parameters]
    if len(missing_nodes) == len(WHYNOT_NODES):
        yield make_ok("Not running, so it is judged by these arguments and its defaults")
    elif missing_nodes:
        make_result = make_advice if missing_nodes == ["whynot_explainer"] else make_fault
        yield make_result(f"Not running, or out of reach: {', '.join(missing_nodes)}.")
    else:
        yield make_ok("Running, so it is judged by its own parameters")
    arrays = snapshot.get_messages(config.resolve(topics.DIAGNOSTICS.name), DIAGNOSTICS_TYPE)
    for name, status in {status.name: status for array in arrays for status in array.status}.items():
        node, _, check_name = name.partition(": ")
        if (
            node in WHYNOT_NODES
            and check_name not in _DUPLICATED_DIAGNOSTICS
            and status.level != DiagnosticStatus.OK
            and not missing_nodes
        ):
            yield (make_fault if status.level == DiagnosticStatus.ERROR else make_advice)(
                f"{node} says: {status.message}"
            )


def check_launch_arguments(launch_config: DoctorConfig, running_config: DoctorConfig) -> CheckResults:
    """Report each value that was given to the doctor and differs in the running nodes."""
    running_values = flatten_config(running_config)
    for name, expected in sorted(flatten_config(launch_config, exclude_unset=True).items()):
        actual = running_values[name]
        is_same_topic = name.endswith("_topic") and launch_config.resolve(expected) == running_config.resolve(actual)
        if name != "namespace" and expected != actual and not is_same_topic:
            yield make_advice(
                f"You gave {name}:={expected}, and it is running with {actual}. Launch it again to change that."
            )


def check_node_inputs(snapshot: GraphSnapshot, config: DoctorConfig) -> CheckResults:
    """Check that the frames and scan topics that whynot, Nav2 and SLAM use exist."""
    nodes, known_frames = config.find_nodes(snapshot), get_frame_names(snapshot, config)
    own_scan_topic = config.resolve(config.scan_topic)  # `check_scans` reports on this one.
    scan_topics = snapshot.get_published_topics(SCAN_TYPE)
    if unresponsive_nodes := [node for node in nodes if not snapshot.parameters[node]]:
        yield make_advice(f"Not checked, as they did not answer: {', '.join(unresponsive_nodes)}. Try more --seconds.")
    for node in nodes:
        for name in _FRAME_PARAMETERS:
            frame = snapshot.parameters[node].get(name)
            if (
                known_frames
                and frame
                and frame.lstrip("/") not in {*known_frames, config.map_frame, config.robot_frame}
            ):
                hint = format_similar_frames(frame, known_frames)
                yield make_fault(f"{node} has {name}: {frame}, and there is no such frame; {hint}.")
        for topic in snapshot.get_subscribed_topics(node, SCAN_TYPE):
            is_own_scan_topic = get_base_name(node) in WHYNOT_NODES and topic == own_scan_topic
            if scan_topics and topic not in scan_topics and not is_own_scan_topic:
                yield make_fault(
                    f"{node} waits for scans on {topic}, and they are on {format_alternatives(scan_topics)}."
                )


def check_qos(snapshot: GraphSnapshot, config: DoctorConfig) -> CheckResults:
    """Report each incompatible publisher and subscriber of which at least one is this robot's."""
    nodes = config.find_nodes(snapshot)
    for subscriber in (endpoint for endpoint in snapshot.endpoints if not endpoint.is_publisher):
        for publisher in snapshot.get_publishers(subscriber.topic):
            if subscriber.node not in nodes and publisher.node not in nodes:
                continue
            message = f"{subscriber.node} cannot hear {publisher.node} on {subscriber.topic}: it asks for"
            if subscriber.reliable and not publisher.reliable:
                yield make_fault(
                    f"{message} reliable delivery. Make the publisher reliable, or the subscriber best effort."
                )
            elif subscriber.latched and not publisher.latched:
                yield make_fault(f"{message} transient local. Make the publisher so, or the subscriber volatile.")
