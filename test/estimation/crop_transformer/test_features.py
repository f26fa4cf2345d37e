import math

import numpy as np
import pytest
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

from whynot import GridMap, Observation
from whynot.estimation.crop_transformer.features import SCALAR_FEATURE_NAMES, extract_features
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import find_subgoals

GOAL = (15.0, 6.0)


def extract_sorted_features(grid, pose=CORRIDOR_POSE, goal=GOAL):
    planning_map = PlanningMap(grid, pose, goal)
    subgoals = sorted(find_subgoals(planning_map), key=lambda subgoal: math.dist(subgoal.position, goal))
    return extract_features(Observation(planning_map), subgoals)


def assert_similar_crops(actual, expected):
    """The difference must be small compared with that between unrelated subgoals."""
    expected = expected.astype(float)
    assert np.abs(expected - actual).mean() < np.abs(expected - expected[::-1]).mean() / 5


@pytest.fixture(scope="module")
def features():
    return extract_sorted_features(grid_from_ascii(CORRIDOR))


def test_scalars_are_finite(features):
    assert np.isfinite(features.scalars).all()


def test_goal_offset_lies_in_first_octant(features):
    scalars = dict(zip(SCALAR_FEATURE_NAMES, features.scalars.T, strict=True))
    assert np.hypot(scalars["goal_along"], scalars["goal_across"]) == pytest.approx(scalars["straight_to_goal"])
    assert (scalars["goal_along"] >= scalars["goal_across"]).all()
    assert (scalars["goal_across"] >= 0).all()


def test_crops_are_invariant_to_mirroring(features):
    mirrored = extract_sorted_features(GridMap(grid_from_ascii(CORRIDOR).cells.T, 0.1), (1.25, 4.5, 0), GOAL[::-1])
    assert_similar_crops(mirrored.crops, features.crops)


def test_crops_are_invariant_to_resolution(features):
    assert_similar_crops(extract_sorted_features(grid_from_ascii(CORRIDOR, resolution=0.025)).crops, features.crops)
