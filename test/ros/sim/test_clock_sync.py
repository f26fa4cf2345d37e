import pytest

from whynot.ros.sim.clock_sync import ClockGate


@pytest.fixture
def gate():
    gate = ClockGate(timeout_s=10)
    gate.set_limit("planner", 5.0)
    gate.set_limit("follower", 1.0)
    return gate


def test_try_advance_past_lowest_limit_blocks_until_it_is_raised(gate):
    assert gate.try_advance(1.0, wall_time_s=0)
    assert not gate.try_advance(1.1, wall_time_s=1)
    gate.set_limit("follower", 1.1)
    assert gate.try_advance(1.1, wall_time_s=2)


def test_try_advance_after_timeout_ignores_participant_until_its_next_limit(gate):
    assert not gate.try_advance(1.1, wall_time_s=100)
    assert not gate.try_advance(1.1, wall_time_s=109)
    assert gate.try_advance(1.1, wall_time_s=111)
    assert gate.try_advance(1.2, wall_time_s=111)
    gate.set_limit("follower", 1.2)
    assert not gate.try_advance(1.3, wall_time_s=200)
