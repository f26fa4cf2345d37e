import math
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from whynot.errors import InvalidInputError
from whynot.mapping.grid import FREE, GridMap
from whynot.simulation.camera.appearance import SceneAppearance
from whynot.simulation.gazebo import meshes
from whynot.simulation.gazebo.robot import CAMERA_TOPICS, LASER_HEIGHT_M, SENSOR_MOUNTS
from whynot.simulation.gazebo.world import GazeboWorldConfig, main, write_world
from whynot.simulation.laser import LaserSimulator
from whynot.simulation.registry import load_world
from whynot.simulation.traversability import TraversabilityMap
from whynot.simulation.world import World


def read_obj_faces(path):
    vertices = []
    for keyword, *values in map(str.split, path.read_text().splitlines()):
        if keyword == "v":
            vertices.append(list(map(float, values)))
        elif keyword == "f":
            yield np.array(vertices[-len(values) :])


def cross_2d(a, b):
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def cast_rays_at_segments(origin, angles, starts, ends):
    """Return the range to the nearest front-facing segment along each angle. Gazebo culls back faces."""
    directions = np.column_stack([np.cos(angles), np.sin(angles)])[:, None]
    offsets, edges = starts - origin, ends - starts
    determinants = cross_2d(directions, edges)
    ranges, fractions = cross_2d(offsets, edges) / determinants, cross_2d(offsets, directions) / determinants
    is_hit = (determinants < 0) & (ranges > 0) & (fractions >= 0) & (fractions <= 1)
    return np.where(is_hit, ranges, math.inf).min(axis=1)


@pytest.fixture(scope="module")
def exported_maze(tmp_path_factory):
    """The spawn config and the horizontal faces of maze:2."""
    directory = tmp_path_factory.mktemp("gazebo") / "world"
    spawn = write_world(GazeboWorldConfig(world="maze:2"), directory)
    return spawn, list(read_obj_faces(directory / "levels.obj"))


def test_write_meshes_rotated_map_matches_laser_ranges(tmp_path):
    world = load_world("building:3")
    world = replace(world, grid=replace(world.grid, origin=(-7.0, 3.0, 0.5)))
    meshes.write_meshes(world.grid, SceneAppearance(world), tmp_path)
    faces = np.array(list(read_obj_faces(tmp_path / "sides.obj")))
    faces = faces[(faces[:, 0, 2] < LASER_HEIGHT_M) & (faces[:, 2, 2] > LASER_HEIGHT_M)]
    traversability_map, rng = TraversabilityMap(world, 0.2), np.random.default_rng(0)
    for _ in range(5):
        position = np.add(traversability_map.sample_episode(rng).start, (0.013, 0.007))
        scan = LaserSimulator(world, range_max=100, beam_count=90).simulate_scan((*position, 0.0))
        mesh_ranges = cast_rays_at_segments(position, scan.angles, faces[:, 0, :2], faces[:, 1, :2])
        assert mesh_ranges == pytest.approx(scan.ranges, abs=0.02)


def test_write_meshes_too_many_faces_raises(tmp_path, monkeypatch):
    monkeypatch.setattr(meshes, "MAX_FACE_COUNT", 300)
    cells = np.random.default_rng(0).choice(np.int8([0, 100]), (50, 50))
    world = World("noise", GridMap(cells, 0.1), np.where(cells, 0, 3).astype(np.uint8))
    with pytest.raises(InvalidInputError, match="300"):
        meshes.write_meshes(world.grid, SceneAppearance(world), tmp_path)


def test_write_world_floor_covers_free_cells(exported_maze):
    _, faces = exported_maze
    area_m2 = sum(cross_2d(face[1] - face[0], face[2] - face[1]) for face in faces if face[0, 2] == 0)
    assert area_m2 == pytest.approx((load_world("maze:2").grid.cells == FREE).sum() * 0.1**2)


def test_write_world_marks_lead_from_start_to_goal(exported_maze):
    spawn, faces = exported_maze
    mark_centers = [face[:, :2].mean(axis=0) for face in faces if len(face) > 4]
    assert [*mark_centers[0], *mark_centers[-1]] == pytest.approx([*spawn.start[:2], *spawn.goal], abs=0.1)


@pytest.mark.parametrize("has_camera", [True, False])
def test_write_world_sensors_match_topics_and_mounts(tmp_path, has_camera):
    write_world(GazeboWorldConfig(camera=has_camera), tmp_path / "world")
    sensors = ElementTree.parse(tmp_path / "world" / "world.sdf").findall(".//sensor")
    assert [sensor.findtext("topic") for sensor in sensors] == ["scan", *CAMERA_TOPICS * has_camera]
    assert {sensor.findtext("frame_id") for sensor in sensors} < {mount.child for mount in SENSOR_MOUNTS}


@pytest.mark.parametrize(
    ("config_json", "expected_pattern"),
    [
        ('{"world": "missing.yaml"}', "missing.yaml"),
        ('{"start": ["0.1", "0.1", "0"]}', r"start \(0\.1"),
        ('{"guide_to": ["99", "1"]}', r"goal \(99"),
        ('{"speed_up": "0"}', "speed_up"),
    ],
)
def test_main_invalid_config_exits_naming_value(tmp_path, monkeypatch, config_json, expected_pattern):
    monkeypatch.setattr("sys.argv", ["gazebo_world", str(tmp_path / "world"), config_json])
    with pytest.raises(SystemExit, match=expected_pattern):
        main()


def test_main_existing_directory_exits_without_writing(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["gazebo_world", str(tmp_path), "{}"])
    with pytest.raises(SystemExit, match=tmp_path.name):
        main()
    assert not any(tmp_path.iterdir())
