import cv2
import numpy as np
import pytest

from whynot.errors import ConfigError, FileError, FileFormatError
from whynot.mapping.grid import FREE, OCCUPIED
from whynot.simulation.registry import load_world
from whynot.simulation.world import SemanticClass, get_floor_mask


def write_map(directory, pixels, labels=None):
    cv2.imwrite(str(directory / "floor.1.png"), np.array(pixels, np.uint8))
    if labels is not None:
        cv2.imwrite(str(directory / "floor.1.labels.png"), np.array(labels, np.uint8))
    path = directory / "floor.1.yaml"
    path.write_text(
        "{image: floor.1.png, resolution: 0.1, origin: [1, 2, 0.5], negate: 0, occupied_thresh: 0.65, free_thresh: 0.1}"
    )
    return path


@pytest.mark.parametrize("generator", ["building", "maze"])
def test_load_world_generated_is_determined_by_seed(generator):
    first, repeated, other = (load_world(f"{generator}:{seed}") for seed in (3, 3, 4))
    assert np.array_equal(first.labels, repeated.labels)
    assert not np.array_equal(first.labels, other.labels)


@pytest.mark.parametrize(("name", "expected_guided"), [("building:3", False), ("maze:3", True)])
def test_load_world_generated_is_guided_only_if_maze(name, expected_guided):
    world = load_world(name)
    assert (world.name, world.is_guided) == (name, expected_guided)


def test_load_world_map_file_makes_unknown_cells_occupied(tmp_path):
    world = load_world(write_map(tmp_path, [[254, 205, 0]]))
    assert world.grid.cells.tolist() == [[FREE, OCCUPIED, OCCUPIED]]
    assert (world.grid.origin, world.labels) == ((1, 2, 0.5), None)


def test_load_world_labels_contradicting_map_are_replaced(tmp_path):
    world = load_world(write_map(tmp_path, [[254, 254, 254, 254], [0, 0, 0, 0]], [[2, 3, 5, 1], [1, 0, 5, 3]]))
    assert world.labels.tolist() == [
        [SemanticClass.CLUTTER, SemanticClass.WALL, SemanticClass.WALL, SemanticClass.WALL],
        [SemanticClass.DOOR, SemanticClass.HALLWAY, SemanticClass.ROOM, SemanticClass.ROOM],
    ]


def test_load_world_real_floor_plan_has_all_classes(shared_data):
    world = load_world(min((shared_data / "floorplans" / "train").glob("mit_*.yaml")))
    assert set(np.unique(world.labels)) == set(SemanticClass)
    assert np.array_equal(get_floor_mask(world.labels), world.grid.cells == FREE)


@pytest.mark.parametrize("name", ["building:", "maze:-1", "building:1.5", "castle:1", "maze", ""])
def test_load_world_invalid_name_raises_config_error(name):
    with pytest.raises(ConfigError, match=repr(name)):
        load_world(name)


def test_load_world_missing_file_raises_file_error():
    with pytest.raises(FileError, match=r"absent\.yaml"):
        load_world("absent.yaml")


def test_load_world_no_free_cell_raises_format_error(tmp_path):
    with pytest.raises(FileFormatError, match=r"floor\.1\.yaml"):
        load_world(write_map(tmp_path, [[0, 205]]))


def test_load_world_labels_of_wrong_shape_raises_file_error(tmp_path):
    with pytest.raises(FileError, match=r"labels\.png.*\(1, 2\)"):
        load_world(write_map(tmp_path, [[254, 254]], [[4]]))
