"""The live page's HTTP interface, on the demo's simulated robot."""

import json
import math
import socket
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.live_api import LiveClient, serve_demo_robot

from whynot import Recording, why_not
from whynot.errors import ConfigError
from whynot.live.app import MAX_STATE_AGE_S
from whynot.live.commands import COMMAND_TYPES
from whynot.live.config import ServerConfig
from whynot.live.server import LiveServer

MOTION_COMMANDS = {
    "set_goal": {"position": [8.6, 38.0]},
    "resume": {},
    "accept": {"subgoal": 0, "decision": 0},
    "undo": {"intervention": 1},
    "reply": {"question": 1, "reply": "the first"},
    "remove_zone": {"name": "stairs"},
}
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(exclude_categories=())),
    lambda children: st.lists(children, max_size=4),
)


@pytest.fixture(scope="module")
def shared_client(scenario, tmp_path_factory):
    """For tests that leave the robot as it is."""
    with serve_demo_robot(scenario, tmp_path_factory.mktemp("live"), robot_name="<b>r</b>") as (client, _):
        yield client


def test_server_default_config_listens_on_loopback(shared_client):
    assert urlsplit(shared_client.url).hostname == "127.0.0.1"


def test_server_port_in_use_raises(shared_client):
    with pytest.raises(ConfigError, match="in use"):
        LiveServer(None, "other", ServerConfig(web_port=urlsplit(shared_client.url).port))


def test_server_each_start_has_new_token(shared_client):
    server = LiveServer(None, "other", ServerConfig(web_port=0))
    try:
        assert (
            LiveClient(server.link).send_request("/api/state", Authorization=f"Bearer {shared_client.token}")[0] == 401
        )
    finally:
        server.close()


@pytest.mark.parametrize("authorization", [None, "Bearer ", "Bearer wrong", "Bearer é"])
def test_api_without_valid_token_is_rejected(shared_client, authorization):
    requests = [("/api/state", None), *((f"/api/{name}", "{}") for name in COMMAND_TYPES)]
    assert {shared_client.send_request(*request, Authorization=authorization)[0] for request in requests} == {401}
    assert shared_client.get_state()["goal"]


@pytest.mark.parametrize("origin", ["null", "http://127.0.0.1", "https://other.example"])
def test_api_with_token_from_other_origin_is_rejected(shared_client, origin):
    assert shared_client.send_request("/api/cancel", "{}", Origin=origin)[0] == 403
    assert shared_client.get_state()["goal"]


def test_api_with_other_host_header_is_rejected(shared_client):
    assert shared_client.send_request("/api/state", Host="other.example", Origin="http://other.example")[0] == 400


def test_page_without_token_holds_no_token_and_escapes_name(shared_client):
    status, html = shared_client.send_request("/", Authorization=None)
    assert status == 200
    assert shared_client.token not in html
    assert "&lt;b&gt;r" in html


@pytest.mark.parametrize("name", MOTION_COMMANDS)
def test_motion_command_from_outdated_state_is_ignored(shared_client, name):
    state = shared_client.get_state()
    for outdated_fields in {"state_time_s": state["time_s"] - MAX_STATE_AGE_S - 0.1}, {"trip": state["trip"] + 1}:
        status, text = shared_client.send_command(name, **MOTION_COMMANDS[name], **outdated_fields)
        assert (status, text.startswith("The command was ignored")) == (409, True)
    assert [shared_client.get_state()[key] for key in ("state", "trip")] == ["paused", state["trip"]]


@given(st.sampled_from(["set_goal", "accept", "undo", "reply", "remove_zone", "why_not"]), st.data())
def test_command_with_arbitrary_fields_never_fails_server(shared_client, name, data):
    field_names = st.sampled_from(sorted(COMMAND_TYPES[name].model_fields))
    body = data.draw(st.dictionaries(field_names, JSON_VALUES) | JSON_VALUES)
    assert shared_client.send_request(f"/api/{name}", json.dumps(body))[0] in (200, 400, 409)


@pytest.mark.parametrize(
    ("path", "body", "expected_status"),
    [
        ("/api/set_goal", b"\xff{", 400),
        ("/api/set_goal", "[" * 100_000, 400),
        ("/api/fly", "{}", 404),
        ("/api/cancel", None, 405),
        ("/api/state?since_s=x", None, 400),
    ],
    ids=["not_json", "deeply_nested", "unknown_command", "get_of_command", "since_not_number"],
)
def test_malformed_request_gets_client_error(shared_client, path, body, expected_status):
    assert shared_client.send_request(path, body)[0] == expected_status


def test_goal_in_keepout_is_refused_and_trip_continues(client):
    client.run_command("add_zone", polygon=[[30, 30], [34, 30], [34, 34], [30, 34]])
    status, text = client.send_command("set_goal", position=[32, 32])
    assert (status, "zone-1" in text) == (409, True)
    assert client.get_state()["trip"] == 1


def test_why_not_matches_recorded_decision(client, tmp_path):
    (frame,) = Recording(tmp_path / "live-demo-1.trip")
    expected = why_not(frame.decision, frame.decision.order[1])
    response = client.run_command("why_not", subgoal=expected.subgoal, decision=0)
    assert [response["explanation"][key] for key in ("summary", "text")] == [expected.summary, expected.text]
    assert math.dist(response["path"][-1], frame.decision.positions[expected.subgoal]) < 0.02


def test_robot_arrives_while_clients_are_stalled(scenario, tmp_path):
    with serve_demo_robot(scenario, tmp_path, speed_up=100) as (client, _):
        address = urlsplit(client.url).hostname, urlsplit(client.url).port
        headers = f"HTTP/1.1\r\nHost: {client.address}\r\nAuthorization: Bearer {client.token}\r\n"
        with socket.create_connection(address) as never_reads, socket.create_connection(address) as never_finishes:
            never_reads.sendall(f"GET / {headers}\r\n".encode() * 200)
            never_finishes.sendall(f"POST /api/cancel {headers}Content-Length: 9\r\n\r\n{{".encode())
            client.run_command("set_goal", position=[8.6, 40.0])
            client.run_command("resume")
            state = client.wait_for_state(lambda state: state["state"] == "succeeded")
    assert math.dist(state["pose"][:2], (8.6, 40.0)) < 0.35
    assert [event.state for event in Recording(tmp_path / "live-demo-2.trip").read_events()] == ["succeeded"]
