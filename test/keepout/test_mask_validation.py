import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whynot import GridMap, load_map
from whynot.errors import InvalidInputError
from whynot.keepout.conversions import load_static_keepouts

RED, GREEN, YELLOW, BLACK = (0, 0, 255), (0, 255, 0), (0, 255, 255), (0, 0, 0)
STAIRS = np.s_[30:50, 40:70]


def make_image():
    image = np.full((100, 100, 3), 255, np.uint8)
    image[2, 2] = BLACK
    return image


def save_mask(directory, image, mode, thresholds=(0.196, 0.65)):
    cv2.imwrite(str(directory / "mask.png"), image)
    (path := directory / "mask.yaml").write_text(
        f"{{image: mask.png, mode: {mode}, resolution: 0.05, origin: [0, 0, 0], negate: 0,"
        f" free_thresh: {thresholds[0]}, occupied_thresh: {thresholds[1]}}}"
    )
    return path


@pytest.mark.parametrize(
    ("color", "mode", "thresholds"), [(RED, "scale", (0, 1)), (GREEN, "scale", (0, 1)), (GREEN, "trinary", (0.2, 0.65))]
)
@pytest.mark.parametrize("touches_black", [False, True])
def test_load_grid_with_mid_tone_mark_raises(tmp_path, color, mode, thresholds, touches_black):
    image = make_image()
    image[STAIRS] = color
    if touches_black:
        image[25:30] = BLACK
    with pytest.raises(InvalidInputError, match=r"\([23]\.\d+, [23]\.\d+\)"):
        load_static_keepouts(load_map(save_mask(tmp_path, image, mode, thresholds)), None)


def test_load_trinary_grid_with_thin_mid_tone_line_raises(tmp_path):
    image = make_image()
    image[40:42, 30:60] = GREEN
    with pytest.raises(InvalidInputError, match="value -1"):
        load_static_keepouts(load_map(save_mask(tmp_path, image, "trinary")), None)


def test_load_file_with_color_thresholded_to_free_raises(tmp_path):
    image = make_image()
    image[STAIRS] = YELLOW
    with pytest.raises(InvalidInputError, match=r"mask.yaml.*\(2.0\d, 2.5\d\).*color"):
        load_static_keepouts(save_mask(tmp_path, image, "trinary"), None)


def test_load_file_with_color_thresholded_to_occupied_forbids_it(tmp_path):
    image = make_image()
    image[STAIRS] = RED
    (mask,) = load_static_keepouts(save_mask(tmp_path, image, "trinary"), None)
    assert mask.compute_distance((2.5, 3.0), 0) == 0


@given(st.integers(0, 90), st.sampled_from([0, 1, 3]), st.sampled_from(["scale", "trinary"]))
def test_load_file_with_anti_aliased_edges_succeeds(tmp_path_factory, angle, blur_sigma, mode):
    image = make_image()
    corners = cv2.boxPoints(((50, 50), (50, 30), angle)).astype(np.int32)
    cv2.fillPoly(image, [corners], BLACK, cv2.LINE_AA)
    if blur_sigma:
        image[10:] = cv2.GaussianBlur(image[10:], (0, 0), blur_sigma)
    path = save_mask(tmp_path_factory.mktemp("mask"), image, mode, (0, 1) if mode == "scale" else (0.196, 0.65))
    assert load_static_keepouts(path, None)


def test_load_grid_with_unknown_background_succeeds():
    cells = np.full((100, 100), -1)
    cells[STAIRS], cells[60:90, 10:90], cells[70:80, 40:50] = 100, 0, -1
    assert load_static_keepouts(GridMap(cells, 0.05), None)


def test_load_real_maps_rejects_only_speed_masks(shared_data):
    rejected_names = set()
    for path in shared_data.glob("user_maps/*/*.yaml"):
        try:
            load_static_keepouts(path, None)
        except InvalidInputError:
            rejected_names.add(path.parent.name)
    assert rejected_names == {"fetch_raw", "nav2_speed_mask_scale"}
