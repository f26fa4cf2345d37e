"""Checks of Nav2 and slam_toolbox. A parameter that a node does not have is not checked."""

import math
from collections.abc import Callable, Iterator
from operator import not_
from typing import Any, NamedTuple

import numpy as np

from whynot.config import FOOTPRINT_PADDING_M, FootprintCorners, Settings, parse_footprint
from whynot.errors import WhynotError
from whynot.ros import topics
from whynot.ros.doctor.config import DoctorConfig
from whynot.ros.doctor.graph_snapshot import (
    COSTMAP_NODES,
    GLOBAL_COSTMAP_NODE,
    GRID_TYPE,
    MAPPER_NODE,
    SLAM_NODE,
    VELOCITY_NODES,
    GraphSnapshot,
    get_base_name,
    may_be_slam_map,
)
from whynot.ros.doctor.results import CheckResult, CheckResults, format_alternatives, make_advice, make_fault, make_ok

_VELOCITY_TYPES = ("Twist", "TwistStamped")
_DEFAULT_PADDING_M = 0.01  # Nav2's footprint_padding, which is smaller than a costmap cell.
_TOLERANCE_M = 0.001


def check_action_server(snapshot: GraphSnapshot, config: DoctorConfig) -> CheckResults:
    action, suffix = config.resolve(config.nav2.nav2_action), topics.get_goal_status_topic("").name
    served_actions = {
        endpoint.topic.removesuffix(suffix)
        for endpoint in snapshot.endpoints
        if endpoint.is_publisher and endpoint.topic.endswith(suffix)
    }
    alternatives = sorted(
        name
        for name in served_actions
        if get_base_name(name) == topics.NAV2_ACTION and not name.endswith(topics.NAVIGATE_ACTION)
    )
    inactive_states = {
        node: state
        for node in config.find_nodes(snapshot)
        if (state := snapshot.lifecycle_states.get(node, "active")) != "active"
    }
    if inactive_states:
        summary = ", ".join(f"{node} is {state}" for node, state in inactive_states.items())
        yield make_fault(f"{summary}. Their log says why; Nav2 waits for the transforms, and for a map.")
    elif action in served_actions:
        yield make_ok(f"{action} is served")
    else:
        remedy = (
            f"Give {format_alternatives(f'nav2_action:={name}' for name in alternatives)}"
            if alternatives
            else "Start Nav2."
        )
        yield make_fault(f"No action server is at {action}. {remedy}")
    goal_topic = config.resolve_nav2("goal_pose")
    if snapshot.get_subscribers(goal_topic) and (publishers := snapshot.get_publishers(goal_topic)):
        yield make_advice(
            f"{publishers[0].node} publishes {goal_topic}, which goes straight to Nav2, past whynot. Set the goal "
            f"tool's topic to {config.resolve(topics.GOAL.name)}."
        )


def check_velocity_topics(snapshot: GraphSnapshot, config: DoctorConfig) -> CheckResults:
    """Check that each of Nav2's velocity topics has a subscriber of the same message type."""
    endpoints = [endpoint for endpoint in snapshot.endpoints if endpoint.type in _VELOCITY_TYPES]
    unpublished_topics = sorted(
        {endpoint.topic for endpoint in endpoints if not snapshot.get_publishers(endpoint.topic)}
    )
    velocity_nodes = [config.resolve_nav2(node) for node in VELOCITY_NODES]
    for publisher in (endpoint for endpoint in endpoints if endpoint.is_publisher and endpoint.node in velocity_nodes):
        subscribers = snapshot.get_subscribers(publisher.topic)
        if not subscribers:
            hint = f" It may be meant for {format_alternatives(unpublished_topics)}." if unpublished_topics else ""
            yield make_fault(f"Nothing reads {publisher.topic}, on which {publisher.node} drives the robot.{hint}")
        for subscriber in subscribers:
            if all(endpoint.type != publisher.type for endpoint in subscribers if endpoint.node == subscriber.node):
                yield make_fault(
                    f"{publisher.node} sends {publisher.type} on {publisher.topic}, and {subscriber.node} reads "
                    f"{subscriber.type}. Set enable_stamped_cmd_vel to {str(publisher.type == 'Twist').lower()} on all "
                    "of Nav2's nodes."
                )


def check_parameters(snapshot: GraphSnapshot, config: DoctorConfig) -> CheckResults:
    for rule in _iterate_rules(snapshot, config):
        for name, value in sorted(snapshot.parameters.get(rule.node, {}).items()):
            if f".{name}".endswith(f".{rule.name}") and value is not None and rule.is_invalid(value):
                yield rule.make_result(
                    f"{rule.node} has {name}: {str(value).lower()}, so {rule.consequence}. "
                    f"Set it to {rule.recommended_value}."
                )


class _ParameterRule(NamedTuple):
    make_result: Callable[[str], CheckResult]
    node: str
    name: str  # Matches a suffix too, since users choose the names of Nav2's plugins.
    is_invalid: Callable[[Any], bool]
    recommended_value: str
    consequence: str


def _iterate_rules(snapshot: GraphSnapshot, config: DoctorConfig) -> Iterator[_ParameterRule]:
    planner, controller, navigator = map(config.resolve_nav2, ("planner_server", "controller_server", "bt_navigator"))
    costmap, slam = config.resolve_nav2(GLOBAL_COSTMAP_NODE), config.resolve(SLAM_NODE)
    goal_tolerance_m = config.settings.goal_tolerance
    grids = snapshot.get_messages(config.resolve(config.map_topic), GRID_TYPE)
    cells = np.frombuffer(grids[-1].data if grids else b"", np.int8)
    min_obstacle_value = cells[cells >= config.settings.occupied_threshold].min(initial=100)

    yield _ParameterRule(
        make_fault, planner, "allow_unknown", bool, "false", "Nav2 takes short cuts through unknown space"
    )
    yield _ParameterRule(make_fault, costmap, "track_unknown_space", not_, "true", "unknown space counts as free")
    yield _ParameterRule(
        make_fault,
        costmap,
        "lethal_cost_threshold",
        _make_is_above(int(min_obstacle_value)),
        f"{config.settings.occupied_threshold}",
        "faint walls are open",
    )
    yield _ParameterRule(make_fault, slam, "mode", lambda mode: mode != "mapping", "mapping", "the map does not grow")
    for checker in snapshot.parameters.get(controller, {}).get("goal_checker_plugins") or ():
        xy_parameter, yaw_parameter = f"{checker}.xy_goal_tolerance", f"{checker}.yaw_goal_tolerance"
        consequence = f"the robot may stop outside whynot's goal_tolerance of {goal_tolerance_m:g} m"
        yield _ParameterRule(
            make_fault,
            controller,
            xy_parameter,
            _make_is_above(goal_tolerance_m - _TOLERANCE_M),
            f"{goal_tolerance_m * 2 / 3:.2g}",
            consequence,
        )
        yield _ParameterRule(
            make_advice,
            controller,
            yaw_parameter,
            _make_is_below(3.14),
            "3.15",
            "the robot turns on the spot at each subgoal",
        )
    yield _ParameterRule(
        make_advice, navigator, "default_server_timeout", _make_is_below(200), "1000", "a busy computer aborts goals"
    )
    yield _ParameterRule(
        make_advice, costmap, "update_frequency", _make_is_below(2), "2.0", "Nav2 learns late of where it is sent"
    )
    for node in map(config.resolve_nav2, COSTMAP_NODES):
        yield _ParameterRule(
            make_fault, node, "inf_is_valid", bool, "false", "a laser's dropouts clear obstacles from the costmap"
        )
    yield _ParameterRule(
        make_advice, costmap, "always_send_full_costmap", not_, "true", "whynot may miss Nav2's obstacles"
    )
    yield _ParameterRule(make_advice, costmap, "publish_frequency", not_, "0.5", "whynot misses Nav2's obstacles")


def check_static_layer(snapshot: GraphSnapshot, config: DoctorConfig) -> CheckResults:
    """Check that the global costmap uses the same map as whynot."""
    node, whynot_topic = config.resolve_nav2(GLOBAL_COSTMAP_NODE), config.resolve(topics.WHYNOT_MAP.name)
    subscribed_topics = [
        topic
        for topic in snapshot.get_subscribed_topics(node, GRID_TYPE)
        if may_be_slam_map(topic) or topic == whynot_topic
    ]
    remedy = f"Set its static layer's map_topic to {whynot_topic}."
    if not subscribed_topics or whynot_topic in subscribed_topics:
        return
    if config.resolve(config.map_topic) not in subscribed_topics:
        yield make_fault(f"{node} reads {subscribed_topics[0]}, which is not the map that whynot plans on. {remedy}")
    elif {endpoint.node for endpoint in snapshot.get_publishers(subscribed_topics[0])} - {config.resolve(MAPPER_NODE)}:
        yield make_advice(f"{node} reads SLAM's map, so the robot cannot pass the edge of its grid. {remedy}")


def check_footprint(snapshot: GraphSnapshot, config: DoctorConfig) -> CheckResults:
    """Check the robot's size in whynot against its size in both costmaps."""
    half_widths_m = []
    for node in map(config.resolve_nav2, COSTMAP_NODES):
        if "robot_radius" not in (values := snapshot.parameters.get(node, {})):
            continue
        half_widths_m.append(max((abs(y) for _, y in _parse_costmap_footprint(values)), default=values["robot_radius"]))
        if result := _check_clearance(node, values, half_widths_m[-1], config.settings):
            yield result
            return
    if len(half_widths_m) == len(COSTMAP_NODES):
        global_half_width_m, local_half_width_m = half_widths_m
        if global_half_width_m + _TOLERANCE_M < local_half_width_m + FOOTPRINT_PADDING_M:
            yield make_advice(
                f"Nav2 plans paths through gaps in which its controller jams. Make the robot "
                f"{FOOTPRINT_PADDING_M:g} m larger on each side in global_costmap than in local_costmap, and whynot's "
                "no smaller."
            )
        else:
            yield make_ok(
                f"whynot keeps {config.settings.robot_radius:g} m from obstacles, and Nav2's paths "
                f"{global_half_width_m:g} m"
            )


def _check_clearance(node: str, costmap: dict[str, Any], half_width_m: float, settings: Settings) -> CheckResult | None:
    """Return a result if the robot is larger in this costmap than in whynot's settings."""
    corners, padding_m = _parse_costmap_footprint(costmap), costmap.get("footprint_padding", 0.0)
    clearance_m = half_width_m + max(0.0, padding_m - _DEFAULT_PADDING_M)
    footprint_argument = f'footprint:="{costmap.get("footprint")}"'
    if clearance_m > settings.robot_radius + _TOLERANCE_M:
        remedy = (
            footprint_argument if corners and padding_m <= _DEFAULT_PADDING_M else f"robot_radius:={clearance_m:.3g}"
        )
        return make_fault(
            f"{node} keeps {clearance_m:.3g} m from obstacles, and whynot only {settings.robot_radius:g} m, so it "
            f"picks gaps that Nav2 refuses. Give {'a larger footprint.' if settings.footprint_corners else remedy}"
        )
    if not settings.footprint_corners and any(
        math.hypot(*corner) > settings.robot_radius + _TOLERANCE_M for corner in corners
    ):
        return make_advice(f"The footprint in {node} sticks out of whynot's robot_radius. Give {footprint_argument}")
    return None


def check_keepout_mask(snapshot: GraphSnapshot, config: DoctorConfig) -> CheckResults:
    node = config.resolve_nav2(GLOBAL_COSTMAP_NODE)
    mask_topic = config.resolve(config.keepout_topic or topics.KEEPOUT.name)
    values = snapshot.parameters.get(node, {})
    layers = [name.removesuffix(".plugin") for name, value in values.items() if "KeepoutFilter" in str(value)]
    has_keepout_filter = any(values.get(f"{layer}.enabled", True) for layer in layers)
    whynot_topic = config.resolve(topics.WHYNOT_KEEPOUT.name)
    subscribed_topics = {
        topic for topic in snapshot.get_subscribed_topics(node, GRID_TYPE) if "keepout" in topic or "mask" in topic
    }
    if not snapshot.get_publishers(mask_topic):
        if config.keepout_topic:
            yield make_fault(f"Nothing publishes the keepout mask {mask_topic}, and whynot waits for it.")
        elif has_keepout_filter and (alternatives := sorted(subscribed_topics - {whynot_topic, mask_topic})):
            yield make_advice(
                f"whynot does not read Nav2's mask. Set the planner's keepout_topic to "
                f"{format_alternatives(alternatives)}."
            )
    elif not config.keepout_topic:
        yield make_advice(
            f"If {mask_topic} ever fails to start, the robot drives without it. Set the planner's keepout_topic."
        )
    if values and not has_keepout_filter:
        yield make_advice(
            f"{node} has no KeepoutFilter enabled, so Nav2 may plan off limits. Add one that reads {whynot_topic}."
        )


def _make_is_above(limit: float) -> Callable[[float], bool]:
    return lambda value: value > limit


def _make_is_below(limit: float) -> Callable[[float], bool]:
    return lambda value: value < limit


def _parse_costmap_footprint(costmap: dict[str, Any]) -> FootprintCorners:
    try:
        return parse_footprint(costmap.get("footprint", ""))
    except WhynotError:
        return []  # Nav2 also falls back to robot_radius.
