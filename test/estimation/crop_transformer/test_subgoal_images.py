import math

import numpy as np
import pytest

from whynot.estimation.crop_transformer.subgoal_images import extract_subgoal_image
from whynot.estimation.protocol import View
from whynot.estimation.views import normalize_panorama


@pytest.mark.parametrize("shape", [(128, 512), (512, 1024), (100, 800)])
@pytest.mark.parametrize(("subgoal", "expected_center_value"), [((-9, 0), 255), ((9, 0), 0)])
def test_extract_subgoal_image_centers_subgoal(shape, subgoal, expected_center_value):
    panorama = np.zeros((*shape, 3), np.uint8)
    panorama[:, shape[1] // 8 : 3 * shape[1] // 8] = 255  # To the robot's left.
    image, _ = extract_subgoal_image(View(normalize_panorama(panorama), (0, 0, math.pi / 2)), subgoal, (15.0, 6.0))
    assert (image[12:20, 16:48] == expected_center_value).all()
    assert (image[12:20, [0, -1]] == 255 - expected_center_value).all()


@pytest.mark.parametrize("goal_side", [1, -1])
def test_extract_subgoal_image_mirrors_goal_to_left(goal_side):
    panorama = np.zeros((128, 512, 3), np.uint8)
    panorama[:, :256] = 255
    image, geometry = extract_subgoal_image(View(panorama[:, ::goal_side], (0, 0, 0)), (5, 0), (5, goal_side))
    assert (image[:, :32].min(), image[:, 32:].max()) == (255, 0)
    assert geometry == (5, 0, goal_side)
