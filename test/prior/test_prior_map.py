"""A prior map, on a corridor whose east end is a dead end that points at the goal."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.maps import grid_from_ascii

import whynot
from whynot.errors import ConfigError
from whynot.mapping.grid import FREE, OCCUPIED, UNKNOWN
from whynot.prior.alignment import PriorAligner

PLAN_DRAWING = """
    ####################
    #..................#
    #..................#
    #..#############D###
    #..#############...#
    #..#############...#
    #..#################
    #..................#
    #..................#
    #######.#####.######
    ####################
"""
POSE, GOAL = (9.5, 3.0, 0.0), (17.5, 6.0)


def make_plan(door=".", **options):
    return grid_from_ascii(PLAN_DRAWING.replace("D", door), character_size_m=1.0, **options)


def make_observed_map():
    plan = make_plan()
    cells = np.full_like(plan.cells, UNKNOWN)
    cells[9:41, 60:150] = plan.cells[9:41, 60:150]
    return replace(plan, cells=cells)


def decide(prior_map, grid=None):
    navigator = whynot.Navigator(estimator="geometric", prior_map=prior_map)
    return navigator, navigator.decide(grid or make_observed_map(), POSE, GOAL)


def is_heading_west(decision):
    return decision.target[0] < POSE[0]


@pytest.mark.parametrize(
    "plan",
    [make_plan(), make_plan(origin=(0.4, -0.5, 0.03)), make_plan(resolution=0.025), make_plan(resolution=0.25)],
    ids=["exact", "misaligned", "fine", "coarse"],
)
def test_decide_with_prior_avoids_dead_end(plan):
    navigator, decision = decide(plan)
    assert not is_heading_west(decide(None)[1])
    assert is_heading_west(decision)
    assert navigator.prior_map.trust == 1


def test_decide_with_prior_that_lacks_goal_door_still_uses_it():
    plan = make_plan()
    plan.cells[72:74, 160:170] = OCCUPIED
    assert is_heading_west(decide(plan)[1])


def test_decide_with_plan_of_another_floor_ignores_it():
    plan = make_plan()
    navigator, decision = decide(replace(plan, cells=np.tile(plan.cells[:, :50].T, (3, 2))))
    assert navigator.prior_map.trust == 0
    assert decision == decide(None)[1]


def test_decide_with_prior_targets_only_observed_free_space():
    decision, grid = decide(make_plan())[1], make_observed_map()
    assert decision.arrival is None
    assert grid.cells[grid.world_to_cell(decision.target)] == FREE


def test_decide_with_partial_prior_does_not_rule_out_its_unknown_space():
    plan = make_plan()
    plan.cells[20:70, 175:] = UNKNOWN
    without_prior, with_prior = (decide(prior)[1] for prior in (None, plan))
    east_id = without_prior.order[0]
    assert with_prior.candidates_by_id[east_id].p_success == without_prior.candidates_by_id[east_id].p_success


def test_why_not_names_prior_only_when_it_is_the_reason():
    decision = whynot.Decision.from_dict(decide(make_plan())[1].to_dict())
    answer = whynot.why_not(decision, decision.order[1])
    near_west_end = whynot.Navigator(estimator="geometric", prior_map=make_plan())
    agreeing = near_west_end.decide(make_observed_map(), POSE, (2.0, 6.0))

    assert answer.summary.startswith("By the floor plan, that")
    assert f"Without the floor plan, I would rank Subgoal {answer.subgoal} above" in answer.text
    assert agreeing.chosen.without_prior_map
    assert "floor plan" not in str(whynot.why_not(agreeing, agreeing.order[1]).to_dict())


def test_accept_overrides_prior():
    navigator, decision = decide(make_plan())
    navigator.accept(whynot.why_not(decision, decision.order[1]))
    assert not is_heading_west(navigator.decide(make_observed_map(), POSE, GOAL))


def test_navigator_reads_prior_from_file(tmp_path):
    whynot.save_map(make_plan(), tmp_path / "plan.yaml")
    assert decide(tmp_path / "plan.yaml")[1] == decide(make_plan())[1]


@pytest.mark.parametrize("prior_map", [np.zeros((3, 3)), whynot.GridMap(np.zeros((3, 3), np.int8), 0.1)])
def test_navigator_with_unusable_prior_raises(prior_map):
    with pytest.raises(ConfigError, match="prior_map"):
        whynot.Navigator(prior_map=prior_map)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(-0.6, 0.6), st.floats(-0.6, 0.6), st.floats(-0.035, 0.035), st.floats(0.97, 1.03))
def test_aligner_recovers_similarity_transform(x, y, yaw, scale):
    plan = make_plan()
    is_solid = plan.cells == OCCUPIED
    wall_mask = is_solid & ~(
        np.roll(is_solid, 1, 0) & np.roll(is_solid, -1, 0) & np.roll(is_solid, 1, 1) & np.roll(is_solid, -1, 1)
    )
    aligner = PriorAligner(whynot.GridMap(plan.cells, 0.1 * scale, (x, y, yaw)), wall_mask, (0.0, 0.0))

    for _ in range(3):
        aligner.update(plan.cells_to_world(np.argwhere(wall_mask)))

    assert max(map(math.dist, aligner.aligned_grid.corners, plan.corners)) < 2 * plan.resolution
