import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii
from support.robot_logs import START_TIME_S, make_image_events, make_robot_events, make_tf_event, write_bag

from whynot import Navigator, Recording
from whynot.errors import InvalidInputError
from whynot.estimation.dual_fisheye import is_dual_fisheye
from whynot.replay import replay_log

HEIGHT_PX = 128
SEEDS = st.integers(0, 2**32 - 1)


def make_panorama(seed):
    coarse_colors = np.random.default_rng(seed).integers(256, size=(6, 12, 3), dtype=np.uint8)
    return cv2.resize(coarse_colors, (2 * HEIGHT_PX, HEIGHT_PX), interpolation=cv2.INTER_CUBIC)


def make_dual_fisheye(seed=0, radius=1.04, black_level=0):
    """`radius` is relative to that of the circle inscribed in each half of the frame."""
    rng, axis = np.random.default_rng(seed), np.linspace(-1, 1, HEIGHT_PX)
    inside = np.tile(np.hypot(*np.meshgrid(axis, axis)) < radius, 2)
    noise = rng.integers(black_level, black_level + 4, (HEIGHT_PX, 2 * HEIGHT_PX, 3), np.uint8)
    return np.where(inside[..., None], make_panorama(seed), noise)


@given(SEEDS, st.floats(0.95, 1.1), st.integers(0, 20), st.booleans())
def test_is_dual_fisheye_detects_two_circles(seed, radius, black_level, is_robot_in_view):
    image = make_dual_fisheye(seed, radius, black_level)
    if is_robot_in_view:
        image[3 * HEIGHT_PX // 4 :] = black_level
    assert is_dual_fisheye(image)


@given(
    SEEDS,
    st.floats(0, 1),
    st.integers(0, HEIGHT_PX // 2),
    st.integers(0, HEIGHT_PX // 2),
    st.integers(0, HEIGHT_PX // 2),
)
def test_is_dual_fisheye_accepts_dark_or_masked_panoramas(seed, gain, zenith_rows, nadir_rows, masked_columns):
    image = (gain * make_panorama(seed)).astype(np.uint8)
    image[:zenith_rows] = image[HEIGHT_PX - nadir_rows :] = 0
    image[:, np.abs(np.arange(2 * HEIGHT_PX) % HEIGHT_PX - HEIGHT_PX / 2) > HEIGHT_PX / 2 - masked_columns] = 0
    assert not is_dual_fisheye(image)


def test_is_dual_fisheye_accepts_real_panoramas(shared_data):
    paths = list((shared_data / "panoramas").glob("*.jpg"))
    assert paths
    for path in paths:
        original = cv2.resize(cv2.imread(str(path)), (2 * HEIGHT_PX, HEIGHT_PX), interpolation=cv2.INTER_AREA)
        for gamma in 1, 3, 6:
            for band_rows in range(0, 40, 4):
                image = (255 * (original / 255) ** gamma).astype(np.uint8)
                image[:band_rows] = image[HEIGHT_PX - band_rows :] = 0
                assert not is_dual_fisheye(image), (path.name, gamma, band_rows)


def test_decide_rejects_dual_fisheye_frame():
    with pytest.raises(InvalidInputError, match="dual-fisheye"):
        Navigator(estimator="geometric").decide(
            grid_from_ascii(CORRIDOR), CORRIDOR_POSE, (15, 6), panorama=make_dual_fisheye()
        )


def test_replay_skips_dual_fisheye_frames_and_reports_cause(tmp_path):
    pixels = make_dual_fisheye().ravel()
    image = {"height": HEIGHT_PX, "width": 2 * HEIGHT_PX, "step": 6 * HEIGHT_PX, "encoding": "rgb8", "data": pixels}
    messages = [make_tf_event(START_TIME_S, "base_link", "camera", (0, 0, 0), "/tf_static"), *make_robot_events()[:5]]
    bag = write_bag(tmp_path / "bag", messages + make_image_events("/dual_fisheye/image", "Image", "camera", image)[:1])

    result = replay_log(bag, tmp_path / "out", goal=(9, 3.5), pictures=True, estimator="geometric")

    assert "dual-fisheye" in str(result)
    assert not Recording(tmp_path / "out/decisions.trip").has_images
