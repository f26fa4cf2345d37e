"""Conversions between ROS messages and whynot's types.

Each `*_from_ros` function raises a WhynotError for a malformed message. Large arrays are passed as buffers.
"""

import json
import math
import zlib
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from builtin_interfaces.msg import Duration, Time
from geometry_msgs import msg as geometry
from nav_msgs.msg import MapMetaData, OccupancyGrid, Path
from numpy.typing import ArrayLike, NDArray
from pydantic import ValidationError
from sensor_msgs.msg import Image, LaserScan
from std_msgs.msg import Header
from transforms3d.euler import euler2quat
from whynot_nav import msg
from whynot_nav.srv import WhyNot

from whynot.assistance.question import Question
from whynot.config import Settings
from whynot.errors import InvalidMessageError, WhynotError
from whynot.estimation.protocol import Estimate, Panorama
from whynot.explaining.explanation import Explanation
from whynot.intervention.record import Intervention
from whynot.io import validate_model
from whynot.keepout.overlay import apply_keepouts
from whynot.keepout.regions import KEEPOUTS_ADAPTER, Keepouts, KeepoutZone
from whynot.mapping.grid import MAX_CELL_COUNT, GridMap, Point, Pose, validate_point, validate_pose
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.scan import Scan
from whynot.mapping.subgoals import Subgoal
from whynot.navigation.snapshot import MapSnapshot
from whynot.planning.decision import Decision
from whynot.sensors.messages import matrix_from_ros, point_from_ros
from whynot.sensors.transforms import TransformBuffer, matrix_to_pose2d

_MIN_GRID_TILT_COSINE = 0.99
_CELL_DELTA_DTYPE = np.dtype("<i4")  # A frontier is stored as (row, column) differences between consecutive cells.
_SUBGOAL_SCALAR_FIELDS = ("id", "heading", "length", "robot_distance", "least_success_cost", "unseen_distance")
_EXPLANATION_COST_FIELDS = ("expected_cost", "cost_if_first", "cost_at_best", "rival_cost", "counterfactual_cost")


class TripInfo(NamedTuple):
    """The content of a Trip message."""

    id: int
    goal: Point
    settings: Settings
    keepouts: Keepouts = ()
    questions_asked: int = 0


def time_to_ros(seconds: float) -> Time:
    sec, nanosec = divmod(round(seconds * 1e9), 10**9)
    return Time(sec=sec, nanosec=nanosec)


def duration_to_ros(seconds: float) -> Duration:
    time = time_to_ros(seconds)
    return Duration(sec=time.sec, nanosec=time.nanosec)


def point_to_ros(point: Sequence[float], z: float = 0.0) -> geometry.Point:
    return geometry.Point(x=float(point[0]), y=float(point[1]), z=z)


def click_from_ros(click: geometry.PointStamped, map_frame: str) -> Point:
    if click.header.frame_id.lstrip("/") != map_frame.lstrip("/"):
        raise InvalidMessageError(
            f"the click is in the frame '{click.header.frame_id}'; make '{map_frame}' RViz's fixed frame"
        )
    return point_from_ros(click.point)


def pose_to_ros(pose: Pose) -> geometry.Pose:
    w, x, y, z = euler2quat(0, 0, pose[2]).tolist()
    return geometry.Pose(position=point_to_ros(pose), orientation=geometry.Quaternion(w=w, x=x, y=y, z=z))


def transform_to_ros(pose: Pose, header: Header, child_frame: str) -> geometry.TransformStamped:
    translation = geometry.Vector3(x=float(pose[0]), y=float(pose[1]))
    transform = geometry.Transform(translation=translation, rotation=pose_to_ros(pose).orientation)
    return geometry.TransformStamped(header=header, child_frame_id=child_frame, transform=transform)


def path_to_ros(points: NDArray[np.float64], header: Header) -> Path:
    poses = [geometry.Pose(position=point_to_ros(point)) for point in points.tolist()]
    return Path(header=header, poses=[geometry.PoseStamped(header=header, pose=pose) for pose in poses])


def scan_to_ros(scan: Scan, header: Header) -> LaserScan:
    """Convert a scan whose beams are evenly spaced."""
    angle_min, angle_max = scan.angles[[0, -1]].tolist()
    return LaserScan(
        header=header,
        angle_min=angle_min,
        angle_max=angle_max,
        angle_increment=(angle_max - angle_min) / (len(scan.angles) - 1),
        range_min=float(scan.range_min),
        range_max=float(scan.range_max),
        ranges=_make_buffer("f", scan.ranges),
    )


def panorama_to_ros(panorama: Panorama, header: Header) -> Image:
    height, width, _ = panorama.shape
    return Image(
        header=header, height=height, width=width, encoding="rgb8", step=3 * width, data=_make_buffer("B", panorama)
    )


def grid_to_ros(grid: GridMap, header: Header) -> OccupancyGrid:
    height, width = grid.cells.shape
    info = MapMetaData(resolution=grid.resolution, width=width, height=height, origin=pose_to_ros(grid.origin))
    return OccupancyGrid(header=header, info=info, data=_make_buffer("b", grid.cells))


def grid_from_ros(message: OccupancyGrid) -> GridMap:
    info = message.info
    origin = matrix_to_pose2d(matrix_from_ros(info.origin, "the map's origin"))
    resolution = float(str(np.float32(info.resolution)))  # Recovers 0.05 from float32's 0.0500000007.
    return GridMap(cells_from_ros(message.data, info.height, info.width), resolution, origin)


def transform_grid_from_ros(message: OccupancyGrid, frame: str, transforms: TransformBuffer, name: str) -> GridMap:
    """Convert a grid into `frame`, using the latest transform. `name` identifies the grid in error messages."""
    try:
        grid = grid_from_ros(message)
        transform = transforms.lookup_transform(frame, message.header.frame_id)
        origin = transform @ matrix_from_ros(message.info.origin, "the grid's origin")
        if origin[2, 2] < _MIN_GRID_TILT_COSINE:
            raise InvalidMessageError(f"the grid is not level in the frame '{frame}'")
        return replace(grid, origin=matrix_to_pose2d(origin))
    except WhynotError as error:
        raise InvalidMessageError(f"cannot use {name}: {error}") from error


def cells_from_ros(data: bytes | array, height: int, width: int) -> NDArray[np.int8]:
    if len(data) != height * width:
        raise InvalidMessageError(f"the map has {len(data)} cells, expected width {width} times height {height}")
    return np.frombuffer(data, np.int8).reshape(height, width)


def packed_map_to_ros(grid: GridMap) -> msg.PackedMap:
    height, width = grid.cells.shape
    cells = _compress(grid.cells)
    return msg.PackedMap(resolution=grid.resolution, origin=grid.origin, width=width, height=height, cells=cells)


def packed_map_from_ros(message: msg.PackedMap) -> GridMap:
    data = _decompress(message.cells, "the map")
    return GridMap(cells_from_ros(data, message.height, message.width), message.resolution, tuple(message.origin))


def settings_from_ros(text: str) -> Settings:
    return validate_model(Settings, _parse_json_field(text, "settings"))


def trip_to_ros(trip: TripInfo | None) -> msg.Trip:
    if trip is None:
        return msg.Trip()
    return msg.Trip(
        id=trip.id,
        goal=point_to_ros(trip.goal),
        settings=trip.settings.model_dump_json(),
        off_limits=KEEPOUTS_ADAPTER.dump_json(trip.keepouts).decode(),
        questions_asked=trip.questions_asked,
    )


def trip_from_ros(message: msg.Trip) -> TripInfo | None:
    if not message.id:
        return None
    goal = validate_point(point_from_ros(message.goal), "the goal")
    try:
        keepouts = KEEPOUTS_ADAPTER.validate_json(message.off_limits)
    except ValidationError as error:
        raise InvalidMessageError(f"the field 'off_limits' is invalid: {error.errors()[0]['msg']}") from error
    return TripInfo(message.id, goal, settings_from_ros(message.settings), keepouts, message.questions_asked)


def subgoals_to_ros(
    subgoals: Sequence[Subgoal], trip: TripInfo, grid: GridMap, pose: Pose, header: Header
) -> msg.Subgoals:
    cells = grid.world_to_cells(np.concatenate([np.empty((0, 2)), *(subgoal.frontier for subgoal in subgoals)]))
    return msg.Subgoals(
        header=header,
        trip=trip_to_ros(trip),
        map=packed_map_to_ros(grid),
        pose=validate_pose(pose, "the pose"),
        subgoals=[
            msg.Subgoal(
                **_get_scalar_fields(subgoal), position=point_to_ros(subgoal.position), cells=len(subgoal.frontier)
            )
            for subgoal in subgoals
        ],
        frontiers=_compress(np.diff(cells, axis=0, prepend=0).astype(_CELL_DELTA_DTYPE)),
    )


def subgoals_from_ros(message: msg.Subgoals) -> tuple[PlanningMap, list[Subgoal]]:
    """Return the planning map in which the mapper found the subgoals, and the subgoals."""
    snapshot = map_snapshot_from_ros(message)
    return snapshot.planning_map, snapshot.subgoals


def map_snapshot_from_ros(message: msg.Subgoals) -> MapSnapshot:
    trip = trip_from_ros(message.trip)
    if trip is None:
        raise InvalidMessageError("the subgoals belong to no trip: trip.id is 0")
    grid = packed_map_from_ros(message.map)
    raw_map = PlanningMap(grid, tuple(message.pose), trip.goal, trip.settings)
    planning_map = apply_keepouts(raw_map, trip.keepouts)
    data = _decompress(message.frontiers, "the frontiers")
    offsets = np.cumsum([0, *(subgoal.cells for subgoal in message.subgoals)])
    if len(data) != (expected_bytes := offsets[-1] * 2 * _CELL_DELTA_DTYPE.itemsize):
        raise InvalidMessageError(
            f"the frontiers have {len(data)} bytes, expected {expected_bytes} for {offsets[-1]} cells"
        )
    cells = np.frombuffer(data, _CELL_DELTA_DTYPE).reshape(-1, 2).cumsum(0)
    # The round trip through the planning map's own cells makes the points bit-identical to the mapper's.
    points = planning_map.grid.cells_to_world(planning_map.grid.world_to_cells(grid.cells_to_world(cells)))
    subgoals = [
        Subgoal(**_get_scalar_fields(subgoal), position=point_from_ros(subgoal.position), frontier=points[start:end])
        for subgoal, (start, end) in zip(message.subgoals, pairwise(offsets), strict=True)
    ]
    return MapSnapshot(raw_map, trip.keepouts, planning_map, subgoals)


def estimates_to_ros(estimates: Mapping[int, Estimate]) -> list[msg.Estimate]:
    return [msg.Estimate(subgoal=subgoal, **estimate._asdict()) for subgoal, estimate in estimates.items()]


def estimates_from_ros(messages: Sequence[msg.Estimate]) -> dict[int, Estimate]:
    return {
        estimate.subgoal: Estimate(estimate.p_success, estimate.success_cost, estimate.exploration_cost)
        for estimate in messages
    }


def decision_to_ros(decision: Decision, estimates_message: msg.Estimates) -> msg.Decision:
    return msg.Decision(
        header=estimates_message.judged.header,
        trip=estimates_message.judged.trip.id,
        id=decision.id,
        revision=estimates_message.revision,
        order=decision.order,
        target=[point_to_ros(decision.target)] if decision.target else [],
        expected_cost=decision.expected_cost,
        json=json.dumps(decision.to_dict()),
    )


def decision_from_ros(message: msg.Decision) -> Decision:
    return Decision.from_dict(_parse_json_field(message.json, "json"))


def explanation_to_ros(explanation: Explanation) -> WhyNot.Response:
    fields = dict.fromkeys(_EXPLANATION_COST_FIELDS, math.nan) | explanation.to_dict()
    del fields["subgoal"]
    nested_fields = {
        "changes": [msg.Change(**vars(change)) for change in explanation.changes],
        "places": [
            msg.Place(**vars(place) | {"position": point_to_ros(place.position)}) for place in explanation.places
        ],
        "rival": [] if explanation.rival is None else [explanation.rival],
    }
    return WhyNot.Response(**fields | nested_fields)


def intervention_to_ros(intervention: Intervention) -> msg.Intervention:
    return msg.Intervention(
        **intervention.model_dump(include={"id", "subgoal", "decision", "kept"}),
        changes=[msg.Change(**vars(change)) for change in intervention.changes],
        text=intervention.text,
    )


def question_to_ros(question: Question | None) -> msg.Question:
    if question is None:
        return msg.Question()
    return msg.Question(
        number=question.number,
        text=question.text,
        why=question.why,
        value=question.value,
        pose=question.resolver.planning_map.pose,
        options=[
            msg.Option(
                subgoal=option.subgoal, position=point_to_ros(option.position), words=option.format_description("robot")
            )
            for option in question.options
        ],
    )


def zone_to_ros(zone: KeepoutZone) -> msg.Zone:
    polygon, places = ([*map(point_to_ros, points)] for points in (zone.polygon, zone.places))
    return msg.Zone(name=zone.name, polygon=polygon, places=places, radius=zone.radius)


def _make_buffer(typecode: str, values: ArrayLike) -> array:
    """Copy `values` into an `array.array`, the only sequence that rclpy does not check element by element."""
    return array(typecode, np.asarray(values, typecode).tobytes())


def _get_scalar_fields(subgoal: Subgoal | msg.Subgoal) -> dict[str, Any]:
    return {name: getattr(subgoal, name) for name in _SUBGOAL_SCALAR_FIELDS}


def _compress(values: NDArray[Any]) -> array:
    return array("B", zlib.compress(values.tobytes(), 1))


def _decompress(data: array, name: str) -> bytes:
    try:
        return zlib.decompressobj().decompress(data, MAX_CELL_COUNT)
    except zlib.error as error:
        raise InvalidMessageError(f"cannot decompress {name}: {error}") from error


def _parse_json_field(text: str, field_name: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidMessageError(f"the field '{field_name}' is not JSON: {error}") from error
