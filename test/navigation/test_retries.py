import numpy as np
import pytest

from whynot.navigation.commands import GOAL_TARGET_ID, NavigationTarget, TargetId, TargetKind
from whynot.navigation.retries import RetryConfig, RetryTracker

SUBGOAL_TARGET_ID = TargetId(TargetKind.SUBGOAL, 7)


def make_target(target_id=SUBGOAL_TARGET_ID, x=0.0, distance_m=20.0):
    return NavigationTarget(target_id, (x, 0.0), distance_m, np.empty((0, 2)))


@pytest.mark.parametrize(
    ("target_step_m", "progress_m", "expected_retry_count"), [(0, 0, 2), (0.3, 0.3, 2), (3, 0, 5), (0, 3, 5)]
)
def test_record_failure_abandons_target_only_without_progress(target_step_m, progress_m, expected_retry_count):
    tracker, results = RetryTracker(RetryConfig()), []
    for index in range(5):
        tracker.pop_expired_backoffs(100.0 * index)
        target = make_target(x=target_step_m * index, distance_m=20 - progress_m * index)
        results.append(tracker.record_failure(target, now_s=100.0 * index))
    assert results == [True] * expected_retry_count + [False] * (5 - expected_retry_count)


@pytest.mark.parametrize(("now_s", "expected_ids"), [(19.9, []), (20, [SUBGOAL_TARGET_ID])])
def test_pop_expired_backoffs_returns_target_after_retry_after(now_s, expected_ids):
    tracker = RetryTracker(RetryConfig(retry_after=20))
    tracker.record_failure(make_target(), now_s=0)
    assert tracker.pop_expired_backoffs(now_s) == expected_ids


@pytest.mark.parametrize(("elapsed_s", "expected_retry"), [(129, True), (130, False)])
def test_record_failure_retries_until_min_retry_duration(elapsed_s, expected_retry):
    tracker, target = RetryTracker(RetryConfig(max_target_retries=0)), make_target(GOAL_TARGET_ID)
    tracker.record_failure(target, now_s=0, min_retry_duration_s=130)
    tracker.pop_expired_backoffs(elapsed_s)

    assert tracker.record_failure(target, now_s=elapsed_s, min_retry_duration_s=130) is expected_retry
