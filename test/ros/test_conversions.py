import math
import zlib

import numpy as np
import pytest

pytest.importorskip("whynot_nav")

from geometry_msgs.msg import PointStamped
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Header
from whynot_nav import msg

from whynot import Decision, why_not
from whynot.config import Settings
from whynot.errors import InvalidMessageError, WhynotError
from whynot.estimation.baselines import GeometricEstimator
from whynot.estimation.inference import estimate_subgoals
from whynot.estimation.protocol import Observation
from whynot.keepout.overlay import apply_keepouts
from whynot.keepout.regions import Boundary
from whynot.mapping.grid import GridMap
from whynot.mapping.laser_mapper import LaserMapper
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.tracking import SubgoalTracker
from whynot.navigation.navigator import Navigator
from whynot.planning.planner import SubgoalPlanner
from whynot.ros import conversions, topics
from whynot.sensors import messages
from whynot.simulation.laser import LaserSimulator
from whynot.simulation.registry import load_world
from whynot.simulation.traversability import TraversabilityMap


def round_trip(message):
    return deserialize_message(serialize_message(message), type(message))


def test_message_pipeline_decision_matches_navigator():
    world = load_world("building:1")
    episode = TraversabilityMap(world, 0.3).sample_episode(np.random.default_rng(1), min_separation_m=15)
    pose, mapper = (*episode.start, 0.3), LaserMapper()
    mapper.add(LaserSimulator(world, range_max=5).simulate_scan(pose))
    trip = conversions.TripInfo(7, episode.goal, Settings(robot_radius=0.15))

    tracked_subgoals = SubgoalTracker().update(PlanningMap(mapper.grid, pose, trip.goal, trip.settings))
    subgoals_message = round_trip(conversions.subgoals_to_ros(tracked_subgoals, trip, mapper.grid, pose, Header()))
    planning_map, subgoals = conversions.subgoals_from_ros(subgoals_message)
    estimates = estimate_subgoals(GeometricEstimator(), Observation(planning_map), subgoals)
    message = round_trip(
        msg.Estimates(judged=subgoals_message, revision="a revision", estimates=conversions.estimates_to_ros(estimates))
    )
    planning_map, subgoals = conversions.subgoals_from_ros(message.judged)
    decision = SubgoalPlanner(planning_map.settings).decide(
        planning_map, subgoals, conversions.estimates_from_ros(message.estimates)
    )
    published = round_trip(conversions.decision_to_ros(decision, message))

    expected = Navigator(estimator="geometric", robot_radius=0.15).decide(mapper.grid, pose, trip.goal)
    assert len(expected.subgoals) > 1
    assert conversions.decision_from_ros(published) == expected
    assert (published.trip, published.revision, list(published.order)) == (7, "a revision", expected.order)
    assert all(np.array_equal(a.frontier, b.frontier) for a, b in zip(tracked_subgoals, subgoals, strict=True))


@pytest.fixture
def subgoals_and_message():
    """Subgoals on a rotated map with a keepout, and their message."""
    mapper = LaserMapper(origin=(0.3, -0.2, 0.7))
    pose = (
        *TraversabilityMap(world := load_world("building:1"), 0.3).sample_episode(np.random.default_rng(1)).start,
        0.0,
    )
    mapper.add(LaserSimulator(world, range_max=5).simulate_scan(pose))
    keepouts = (Boundary(polygon=[(-9, -9), (99, -9), (99, 99), (-9, 99)]),)
    trip = conversions.TripInfo(7, (90.0, 90.0), Settings(), keepouts)
    tracked_subgoals = SubgoalTracker().update(apply_keepouts(PlanningMap(mapper.grid, pose, trip.goal), keepouts))
    message = round_trip(conversions.subgoals_to_ros(tracked_subgoals, trip, mapper.grid, pose, Header()))
    return tracked_subgoals, message


def test_subgoals_rotated_map_frontiers_round_trip_exactly(subgoals_and_message):
    expected, message = subgoals_and_message
    _, subgoals = conversions.subgoals_from_ros(message)
    assert all(np.array_equal(a.frontier, b.frontier) for a, b in zip(expected, subgoals, strict=True))


def test_subgoals_to_ros_frontiers_are_compressed(subgoals_and_message):
    subgoals, message = subgoals_and_message
    assert len(message.frontiers) < sum(subgoal.frontier.nbytes for subgoal in subgoals) / 8


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda message: message.subgoals.pop(),
        lambda message: setattr(message, "frontiers", zlib.compress(b"odd")),
        lambda message: setattr(message, "frontiers", b"not zlib"),
        lambda message: setattr(message.map, "width", 1),
        lambda message: setattr(message.trip, "id", 0),
        lambda message: setattr(message.trip, "settings", "{"),
        lambda message: setattr(message.trip, "off_limits", "[1]"),
    ],
    ids=["cell_count", "partial_cell", "compression", "map_size", "no_trip", "settings", "keepouts"],
)
def test_subgoals_from_ros_malformed_message_raises(subgoals_and_message, corrupt):
    _, message = subgoals_and_message
    corrupt(message)
    with pytest.raises(InvalidMessageError):
        conversions.subgoals_from_ros(message)


@pytest.mark.parametrize("text", ["", "[" * 100_000, "[]", "{}"], ids=["empty", "deep", "list", "no_keys"])
def test_decision_from_ros_malformed_json_raises(text):
    with pytest.raises(WhynotError):
        conversions.decision_from_ros(msg.Decision(json=text))


def test_grid_rotated_origin_round_trips():
    grid = GridMap(np.random.default_rng(0).integers(-1, 101, (30, 50)), 0.05, (1.5, -2.0, 0.7))
    decoded = conversions.grid_from_ros(round_trip(conversions.grid_to_ros(grid, Header())))
    assert np.array_equal(decoded.cells, grid.cells)
    assert decoded.resolution == 0.05
    assert decoded.origin == pytest.approx(grid.origin)


def test_grid_from_ros_large_map_is_not_copied():
    message = round_trip(conversions.grid_to_ros(GridMap(np.zeros((2000, 2000), np.int8), 0.05), Header()))
    assert np.shares_memory(conversions.grid_from_ros(message).cells, np.frombuffer(message.data, np.int8))


def test_large_topics_queue_only_latest_message():
    assert [topic.get_qos(subscriber=True).depth for topic in (topics.MAP, topics.PANORAMA)] == [1, 1]


def make_scan(**overrides):
    return LaserScan(**{"angle_min": 0.1, "angle_increment": 0.2, "range_max": 5.0, "ranges": [1.0, 2.0]} | overrides)


def test_scan_from_ros_inverted_laser_negates_angles():
    assert messages.scan_from_ros(make_scan(), np.eye(4)).angles == pytest.approx([0.1, 0.3])
    assert messages.scan_from_ros(make_scan(), np.diag([1.0, -1, -1, 1])).angles == pytest.approx([-0.1, -0.3])


@pytest.mark.parametrize(
    "overrides", [{"ranges": []}, {"angle_increment": 0.0}, {"angle_min": math.nan}, {"range_max": math.nan}]
)
def test_scan_from_ros_malformed_scan_raises(overrides):
    with pytest.raises(WhynotError):
        messages.scan_from_ros(make_scan(**overrides), np.eye(4))


def test_panorama_round_trips():
    rgb = np.random.default_rng(0).integers(0, 256, (16, 32, 3), np.uint8)
    assert np.array_equal(messages.image_from_ros(round_trip(conversions.panorama_to_ros(rgb, Header()))), rgb)


@pytest.mark.parametrize("subgoal", [4, 7, 9])
def test_explanation_to_ros_each_kind_fills_response(subgoal):
    costs = {"success_cost": 10, "exploration_cost": 8, "robot_distance": 3}
    candidates = [{"id": 4, "p_success": 0.9, "position": (3, 0)}, {"id": 7, "p_success": 0.2, "position": (0, 3)}]
    excluded = [{"id": 9, "reason": "dead_end", "position": (-2, 0), "robot_distance": 2}]
    fields = {
        "pose": (0, 0, 0),
        "subgoals": [candidate | costs for candidate in candidates],
        "between": [[0, 6], [6, 0]],
    }
    explanation = why_not(Decision.from_dict(fields | {"set_aside": excluded}), subgoal)
    response = conversions.explanation_to_ros(explanation)
    assert (response.text, response.kind, response.reason) == (
        explanation.text,
        explanation.kind,
        explanation.reason or "",
    )
    assert [(place.subgoal, place.distance) for place in response.places] == [
        (place.subgoal, place.distance) for place in explanation.places
    ]
    assert list(response.rival) == ([7] if subgoal == 4 else [])
    assert math.isnan(response.counterfactual_cost) == (subgoal != 7)


def test_click_from_ros_leading_slash_is_ignored():
    click = PointStamped(header=Header(frame_id="map"), point=conversions.point_to_ros((1, 2)))
    assert conversions.click_from_ros(click, "/map") == conversions.click_from_ros(click, "map") == (1, 2)


def test_click_from_ros_other_frame_raises():
    click = PointStamped(header=Header(frame_id="map"))
    with pytest.raises(InvalidMessageError, match="'world'"):
        conversions.click_from_ros(click, "world")
