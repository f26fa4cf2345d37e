import numpy as np
import pytest

from whynot.visualization import frame_selection
from whynot.visualization.frame_selection import downsample_decision_ids, select_frame_ids


def select_from_trip(chosen_subgoal_ids, step_m, required_ids):
    chosen_subgoals = dict(enumerate(chosen_subgoal_ids))
    distances_m = {decision_id: decision_id * step_m for decision_id in chosen_subgoals}
    return select_frame_ids(chosen_subgoals, distances_m, required_ids)


@pytest.mark.parametrize("step_m", [0.0, 0.25])
def test_select_frame_ids_includes_first_switches_and_required(step_m):
    assert {0, 7, 8, 9, 59} <= set(select_from_trip([0] * 7 + [1] + [2] * 52, step_m, {9, 59}))


@pytest.mark.parametrize(("step_m", "max_frame_count"), [(0.0, 2), (0.25, 10)])
def test_select_frame_ids_fills_gaps_by_distance(step_m, max_frame_count):
    frame_ids = select_from_trip([0] * 60, step_m, {59})
    assert np.diff(frame_ids).max() * step_m < 3
    assert len(frame_ids) <= max_frame_count


def test_select_frame_ids_too_many_switches_spreads_them_evenly(monkeypatch):
    monkeypatch.setattr(frame_selection, "MAX_FRAME_COUNT", 9)
    assert select_from_trip(range(65), 1.0, {64}) == list(range(0, 65, 8))


def test_downsample_decision_ids_over_limit_uses_power_of_two_stride(monkeypatch):
    monkeypatch.setattr(frame_selection, "MAX_SAMPLED_DECISION_COUNT", 5)
    assert downsample_decision_ids(list(range(14))) == [0, 4, 8, 12]
