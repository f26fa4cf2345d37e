import json

import cv2
import numpy as np
import pytest

from whynot import GridMap, load_map
from whynot.errors import FileAccessError, FileFormatError
from whynot.mapping.map_io import save_map

YAML = "image: map.png\nresolution: 0.05\norigin: [1, 2, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
EXPECTED_CELLS = [[-1, 0], [100, 0]]


def write_map_files(directory, text=YAML, pixels=((0, 254), (205, 255)), dtype=np.uint8):
    directory.mkdir(exist_ok=True)
    (directory / "map.png").write_bytes(cv2.imencode(".png", np.array(pixels, dtype))[1])
    (directory / "map.yaml").write_bytes(text.encode())
    return directory / "map.yaml"


def test_load_map_with_real_maps_matches_nav2(shared_data):
    for name, expected in json.loads((shared_data / "user_maps/expected.json").read_text()).items():
        expected |= expected.get("with_gray_as_unknown", {})
        grid = load_map(shared_data / "user_maps" / expected["yaml"])
        counts = [(grid.cells == value).sum() for value in (0, 100, -1)]
        assert counts == [expected["free"], expected["occupied"], expected["unknown"]], name
        assert grid.cells.shape == (expected["height"], expected["width"])
        assert (grid.resolution, list(grid.origin)) == (expected["resolution"], expected["origin"])


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_cells"),
    [
        ("", "", [0, -1, 0]),
        ("negate: 0", "negate: 0\nmode: scale", [0, 0, 0]),
        ("negate: 0", "negate: 1", [100, 100, 100]),
    ],
)
def test_load_map_in_trinary_mode_never_reads_gray_205_as_free(tmp_path, old_text, new_text, expected_cells):
    text = YAML.replace("0.196", "0.25").replace(old_text, new_text)
    assert load_map(write_map_files(tmp_path, text, pixels=[[204, 205, 254]])).cells.tolist() == [expected_cells]


def test_load_map_puts_bottom_image_row_first(tmp_path):
    grid = load_map(write_map_files(tmp_path))
    assert (grid.cells.tolist(), grid.resolution, grid.origin) == (EXPECTED_CELLS, 0.05, (1, 2, 0))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + YAML,
        YAML.replace(": ", ":\t").replace("\n", "\t# a comment\n") + "floor: 2\n",
        YAML.replace("\n", "\r\n\r\n"),
        YAML.replace("0.05", "5e-2").replace("negate: 0", "negate: false"),
        YAML.replace("map.png", "/home/someone/maps/map.png") + "mode: Trinary\n",
    ],
)
def test_load_map_accepts_formatting_variants(tmp_path, text):
    grid = load_map(write_map_files(tmp_path / "mon bâtiment", text))
    assert (grid.cells.tolist(), grid.resolution) == (EXPECTED_CELLS, 0.05)


def test_load_map_scales_16_bit_pixels(tmp_path):
    assert load_map(write_map_files(tmp_path, pixels=[[0, 65535]], dtype=np.uint16)).cells.tolist() == [[100, 0]]


def test_load_map_reads_transparent_pixel_as_unknown(tmp_path):
    path = write_map_files(tmp_path, pixels=[[(255, 255, 255, 254), (0, 0, 0, 255)]])
    assert load_map(path).cells.tolist() == [[-1, 100]]


@pytest.mark.parametrize(
    ("text", "expected_pattern"),
    [
        ("", "map.yaml"),
        ("image: [", "map.yaml"),
        (YAML.replace("resolution", "resolutoin"), "'resolutoin'.*'resolution'"),
        (YAML + "mdoe: raw\n", "'mdoe'.*'mode'"),
        (YAML + "origin: [0, 0, 0]\n", "'origin'"),
        (YAML.replace("0.05", ".nan"), "'resolution'.*'.nan'"),
        (YAML.replace("0.65", "65"), "'occupied_thresh'.*'65'"),
        (YAML.replace("map.png", "map.yaml"), "PNG"),
        (YAML + "mode: binary\n", "'mode'.*'binary'"),
    ],
)
def test_load_map_with_malformed_yaml_raises_one_line_error(tmp_path, text, expected_pattern):
    with pytest.raises(FileFormatError, match=expected_pattern) as error:
        load_map(write_map_files(tmp_path, text))
    assert "\n" not in str(error.value)


def test_load_map_with_missing_image_raises(tmp_path):
    with pytest.raises(FileAccessError, match=r"missing\.png"):
        load_map(write_map_files(tmp_path, YAML.replace("map.png", "missing.png")))


def test_load_map_with_image_path_raises(tmp_path):
    with pytest.raises(FileFormatError, match="YAML"):
        load_map(write_map_files(tmp_path).with_suffix(".png"))


@pytest.mark.parametrize("cells", [[[-1, 0, 0], [100, 0, -1]], [[-1, 0, 37], [100, 99, 1]]])
def test_save_map_round_trips(tmp_path, cells):
    save_map(GridMap(np.array(cells), 0.025, (-1e-05, 2.5, 0.3)), tmp_path / "mon bâtiment: 2.yaml")
    grid = load_map(tmp_path / "mon bâtiment: 2.yaml")
    assert (grid.cells.tolist(), grid.resolution, grid.origin) == (cells, 0.025, (-1e-05, 2.5, 0.3))
