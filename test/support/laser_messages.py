"""LaserScan and PointCloud2 messages from a square room, which need no ROS installation."""

import math
from types import SimpleNamespace

import numpy as np
from transforms3d.affines import compose
from transforms3d.euler import euler2mat

HALF_WIDTH_M = 3.02
CEILING_HEIGHT_M = 2.5
BEAM_COUNT = 720
SWEEP_DURATION_S = 1 / 7.5
ANGLES = np.arange(BEAM_COUNT) * math.tau / BEAM_COUNT - math.pi


def make_matrix(x=0.0, y=0.0, yaw=0.0, z=0.0, roll=0.0):
    return compose((x, y, z), euler2mat(roll, 0, yaw), (1, 1, 1))


def make_header(time_s, frame):
    return SimpleNamespace(stamp=SimpleNamespace(sec=int(time_s), nanosec=round(time_s % 1 * 1e9)), frame_id=frame)


def intersect_box(origins, directions, low, high):
    """Return the distances at which rays (3, n) enter and leave a box."""
    with np.errstate(divide="ignore", invalid="ignore"):
        lengths = (np.array([low, high])[..., None] - origins) / directions
    return lengths.min(axis=0).max(axis=0), lengths.max(axis=0).min(axis=0)


def cast_rays_in_room(origins, directions, obstacle=None):
    room = (-HALF_WIDTH_M, -HALF_WIDTH_M, 0), (HALF_WIDTH_M, HALF_WIDTH_M, CEILING_HEIGHT_M)
    ranges = intersect_box(origins, directions, *room)[1]
    if obstacle:
        entries, exits = intersect_box(origins, directions, *obstacle)
        ranges = np.where((entries > 0) & (entries < exits), np.minimum(entries, ranges), ranges)
    return ranges


def make_scan_message(get_pose, stamp_s, beam_times=(0.0, 1.0)):
    """Simulate one sweep of a moving laser.

    Args:
        get_pose: Maps an array of times to arrays of x, y and yaw.
        beam_times: The times of the first and the last beam, in sweep durations from the stamp.
    """
    x, y, yaw = get_pose(stamp_s + SWEEP_DURATION_S * np.linspace(*beam_times, BEAM_COUNT))
    directions = np.array([np.cos(yaw + ANGLES), np.sin(yaw + ANGLES), 0 * ANGLES])
    return SimpleNamespace(
        header=make_header(stamp_s, "laser"),
        angle_min=-math.pi,
        angle_increment=math.tau / BEAM_COUNT,
        time_increment=SWEEP_DURATION_S / (BEAM_COUNT - 1),
        range_min=0.15,
        range_max=12.0,
        ranges=cast_rays_in_room(np.array([x, y, 0 * x + 0.2]), directions).astype(np.float32),
    )


def make_cloud_points(origin, obstacle=None, yaws=0.0):
    """Return the points (3, n) of a 16-ring lidar in its own frame, ordered by azimuth. `yaws` is one per azimuth."""
    elevations = np.radians(np.linspace(-15, 15, 16))

    def get_directions(azimuths):
        azimuths, slopes = np.repeat(azimuths, 16), np.tile(elevations, BEAM_COUNT)
        return np.array([np.cos(azimuths) * np.cos(slopes), np.sin(azimuths) * np.cos(slopes), np.sin(slopes)])

    azimuths = ANGLES + math.pi / BEAM_COUNT
    return get_directions(azimuths) * cast_rays_in_room(
        np.array(origin)[:, None], get_directions(azimuths + yaws), obstacle
    )


def make_cloud_fields(points, byte_order="<", **extra_columns):
    """Return the fields of a PointCloud2, without its header."""
    columns = dict(zip("xyz", points.astype(np.float32), strict=True)) | extra_columns
    dtype = np.dtype([(name, column.dtype.newbyteorder(byte_order)) for name, column in columns.items()], align=True)
    records = np.zeros(points.shape[1], dtype)
    for name, column in columns.items():
        records[name] = column
    datatypes = {"u4": 6, "f4": 7, "f8": 8}
    fields = [
        {"name": name, "offset": offset, "datatype": datatypes[field.str[1:]], "count": 1}
        for name, (field, offset) in dtype.fields.items()
    ]
    return {
        "height": 1,
        "width": len(records),
        "fields": fields,
        "is_bigendian": byte_order == ">",
        "point_step": dtype.itemsize,
        "row_step": records.nbytes,
        "data": np.frombuffer(records.tobytes(), np.uint8),
    }


def make_cloud_message(points, stamp_s=0.0, **options):
    fields = make_cloud_fields(points, **options)
    fields["fields"] = [SimpleNamespace(**field) for field in fields["fields"]]
    return SimpleNamespace(header=make_header(stamp_s, "laser"), **fields)
