from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

from whynot import Decision
from whynot.live import robot
from whynot.live.robot import RobotSnapshot, extend_traveled_path
from whynot.live.state_encoder import StateEncoder
from whynot.mapping.planning_map import PlanningMap

IDLE_SNAPSHOT = RobotSnapshot(0, "idle", "")


def test_encode_state_for_two_clients_loads_map_once():
    loaded_maps = []

    def load_map():
        loaded_maps.append(PlanningMap(grid_from_ascii(CORRIDOR), CORRIDOR_POSE, (15, 6)))
        return loaded_maps[-1]

    encoder, snapshot = StateEncoder(), replace(IDLE_SNAPSHOT, load_map=load_map)
    first_state, second_state = (encoder.encode_state(snapshot, since_s=0) for _ in range(2))
    assert first_state["map"]["image"] == second_state["map"]["image"]
    assert "map" not in encoder.encode_state(snapshot, first_state["time_s"])
    assert len(loaded_maps) == 1


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2))))
def test_encode_state_merged_updates_equal_latest_state(polls):
    encoder, merged_states = StateEncoder(), [{"time_s": 0}] * 3
    for client_index, x in polls:
        snapshot = replace(IDLE_SNAPSHOT, traveled_path=((x, 0.0),))
        previous_state = merged_states[client_index]
        merged_states[client_index] = previous_state | encoder.encode_state(snapshot, previous_state["time_s"])
        assert merged_states[client_index]["traveled_path"] == [[x, 0.0]]


def test_encode_state_invalid_decision_is_reported_as_fault():
    snapshot = replace(IDLE_SNAPSHOT, load_decision=lambda: Decision(subgoals=(), between=()))
    state = StateEncoder().encode_state(snapshot, since_s=0)
    assert state["decision"] is None
    assert [fault["name"] for fault in state["diagnostics"]] == ["live page: decision"]


def test_extend_traveled_path_long_trip_stays_bounded_and_keeps_ends(monkeypatch):
    monkeypatch.setattr(robot, "_MAX_PATH_POINT_COUNT", 20)
    path = ()
    for x in range(100):
        path = extend_traveled_path(path, (x, 0))
    assert (path[0], path[-1], len(path) <= 20) == ((0, 0), (99, 0), True)
