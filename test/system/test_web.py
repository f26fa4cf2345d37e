"""The web node and `whynot why-not --live`, beside the other nodes."""

import json
import math
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.apartment import GOAL, START

pytest.importorskip("whynot_nav")

from support.live_api import LiveClient
from support.node_stack import DRIVING_NODES
from whynot_nav.msg import State

from whynot import Recording, why_not
from whynot.explaining.explanation import runner_up
from whynot.ros import topics


@pytest.fixture(scope="module")
def running_stack(open_stack, tmp_path_factory):
    with open_stack() as stack:
        stack.recording_directory = tmp_path_factory.mktemp("trips")
        stack.start_nodes(
            *DRIVING_NODES,
            "explainer",
            "recorder",
            "web",
            simulator={"camera": True},
            recorder={"record_to": str(stack.recording_directory)},
            web={"web_port": 0},
        )
        stack.wait_for_state(State.IDLE)
        yield stack


@pytest.fixture
def stack(running_stack):
    with running_stack.reset_after_test() as stack:
        yield stack


@pytest.fixture
def web(stack):
    """The client of the web node, once that has discovered the planner."""
    client = LiveClient(find_link_path(stack).read_text().strip())
    wait_for_web_state(stack, client, lambda state: state["state"] == "idle" and state["pose"])
    return client


def find_link_path(stack):
    (path,) = stack.output_directory.glob("state/*/link")
    return path


def wait_for_web_state(stack, web, condition):
    """Advance the simulation until the page's state satisfies `condition`."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(web.wait_for_state, condition)
        stack.client.wait_until("the page's state", future.done)
    return future.result()


def start_paused_trip(stack, web):
    web.run_command("pause")
    web.run_command("set_goal", position=GOAL)
    return wait_for_web_state(stack, web, lambda state: state["decision"] and len(state["decision"]["order"]) > 1)


def run_live_query(stack, *arguments):
    command = [sys.executable, "-m", "whynot.cli", "why-not", "--live", "--namespace", stack.launcher.namespace]
    return subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True, timeout=300)


def test_web_token_is_only_in_private_link_file(stack, web):
    """The log files have all that the nodes send to /rosout."""
    paths = [path for path in stack.output_directory.rglob("*") if path.is_file()]
    assert [path for path in paths if web.token.encode() in path.read_bytes()] == [find_link_path(stack)]
    assert find_link_path(stack).stat().st_mode & 0o777 == 0o600
    assert web.url in stack.launcher.read_log("web")


def test_web_without_trip_shows_pose_and_map(stack, web):
    state = wait_for_web_state(stack, web, lambda state: state["map"] and state["state"] == "idle")
    assert math.dist(state["pose"][:2], START) < 0.01
    assert state["decision"] is None


def test_web_zone_is_listed_blocks_goal_and_is_removed(stack, web):
    polygon = [[12.5, 0.5], [13.5, 0.5], [13.5, 1.5], [12.5, 1.5]]
    web.run_command("add_zone", name="stairs", polygon=polygon)
    state = wait_for_web_state(stack, web, lambda state: state["zones"] and state["keepout_mask"])
    assert state["zones"] == [{"name": "stairs", "outline": polygon}]
    status, text = web.send_command("set_goal", position=[13, 1])
    assert (status, "stairs" in text) == (409, True)
    web.run_command("remove_zone", name="stairs")
    assert not stack.client.call(topics.LIST_ZONES).zones


def test_web_reply_without_question_gives_planners_reason(web):
    status, text = web.send_command("reply", question=1, reply="the first")
    assert (status, "no question" in text) == (409, True)


def test_why_not_live_prints_summary_first_or_json(stack, web):
    start_paused_trip(stack, web)
    stack.wait_for_due_decisions()
    decision = stack.latest_decision
    expected = why_not(decision, runner_up(decision))

    process = run_live_query(stack, expected.subgoal, "--decision", decision.id)
    assert process.stdout == f"{expected.summary}\n\nDecision {decision.id}: {expected.text}\n"
    process = run_live_query(stack, "--place", *decision.positions[expected.subgoal], "--json")
    assert json.loads(process.stdout)["places"][0]["subgoal"] == expected.subgoal
    assert json.loads(run_live_query(stack, "--json").stdout)["goal"] == list(GOAL)


def test_web_trip_with_accepted_answer_arrives_and_is_recorded(stack, web):
    decision = start_paused_trip(stack, web)["decision"]
    alternative = min(decision["subgoals"][1 : len(decision["order"])], key=lambda subgoal: subgoal["cost_if_first"])
    query = {"subgoal": alternative["id"], "decision": decision["decision_id"]}
    assert web.run_command("why_not", **query)["explanation"]["acceptable"]
    web.run_command("accept", **query)
    state = wait_for_web_state(stack, web, lambda state: state["interventions"] and state["panorama"])
    wait_for_web_state(stack, web, lambda state: state["decision"]["order"][0] == alternative["id"])

    web.run_command("resume")
    stack.wait_for_state(State.SUCCEEDED)

    final_state = wait_for_web_state(stack, web, lambda state: state["state"] == "succeeded")
    assert math.dist(final_state["pose"][:2], GOAL) < 0.35
    assert len(final_state["traveled_path"]) > 2
    (path,) = stack.recording_directory.glob(f"*_{state['trip']:x}.trip")
    stack.client.wait_until("the outcome", lambda: len(Recording(path).read_events()) == 2)
    intervention, outcome = Recording(path).read_events()
    assert (intervention.subgoal, outcome.state) == (alternative["id"], "succeeded")


def test_web_restart_with_keep_token_reuses_token(stack, web):
    stack.launcher.stop("web")
    stack.start_nodes("web", web={"web_port": 0, "web_keep_token": True})
    assert find_link_path(stack).read_text().strip().endswith(f"#token={web.token}")


def test_web_with_frozen_planner_shows_unknown_state(stack, web):
    stack.launcher.running["planner"].send_signal(signal.SIGSTOP)
    try:
        state = wait_for_web_state(stack, web, lambda state: state["state"] == "unknown")
        assert web.send_command("set_goal", position=GOAL)[0] == 409
    finally:
        stack.launcher.running["planner"].send_signal(signal.SIGCONT)
    assert "whynot_planner" in [fault["name"] for fault in state["diagnostics"]]
