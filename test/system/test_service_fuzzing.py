"""Seeded random requests to every service that takes arguments, during a trip with a pending question."""

import math
import random

import pytest

pytest.importorskip("whynot_nav")

from geometry_msgs.msg import Point
from support.apartment import GOAL
from whynot_nav.msg import State

from whynot.ros import topics
from whynot.ros.testing.launcher import NODES

SERVICES = (
    topics.WHY_NOT,
    topics.ADVISE,
    topics.ACCEPT,
    topics.KEEP,
    topics.UNDO,
    topics.SAVE_MODEL,
    topics.NEVER_GO,
    topics.LIFT,
)
REQUEST_COUNT = 50  # For each service.
FLOATS = (0.0, -1.0, 0.3, 5.0, 1e-320, 1e9, 1e39, -1e308, math.inf, math.nan)
WORDS = ("", " ", "\n", "not", "left", "é\u202e🙂", "%s{0}", "<b>", "..", "\\", "go 1e999 m")
LONG_WORDS = ("9" * 150, "x" * 300, "y" * 5000)
SCALARS = {
    "int64": (-(2**63), -2, -1, 0, 1, 2, 1000, 2**63 - 1),
    "uint64": (0, 0, 0, 2**64 - 1),
    "uint32": (0, 0, 1, 2**32 - 1),
    "double": FLOATS,
    "boolean": (False, True),
}


def sample_field(rng, field_type, directory):
    """Return a random value. A string that is read as a path is relative, or starts with `directory`."""
    if "Point" in field_type:
        is_bounded = "," in field_type
        point_count = rng.choice((0, 1) if is_bounded else (0, 0, 1, 2, 3, 9, 2001))
        return [Point(x=rng.choice(FLOATS), y=rng.choice(FLOATS)) for _ in range(point_count)]
    if field_type == "string":
        return rng.choice(("", f"{directory}/")) + " ".join(rng.choices(WORDS + LONG_WORDS, k=rng.randint(1, 3)))
    return rng.choice(SCALARS[field_type])


def call_with_random_request(stack, service, rng):
    """Return the request's fields and the response's text."""
    fields = {
        name: sample_field(rng, field_type, stack.output_directory)
        for name, field_type in service.type.Request.get_fields_and_field_types().items()
        if rng.random() < 0.7
    }
    response = stack.client.call(service, **fields)
    if service is topics.NEVER_GO and response.success:
        assert stack.client.call(topics.LIFT, name=response.zone.name).success
    return fields, (response.error_msg or response.text) if service is topics.WHY_NOT else response.message


@pytest.fixture(scope="module")
def stack(open_stack):
    with open_stack() as stack:
        planner = {"questions": 1, "ask": "first", "answer_timeout": 86_400}
        stack.start_nodes(*NODES, estimator={"estimator": "default"}, planner=planner)
        stack.client.send_goal(GOAL)
        stack.wait_for_state(State.ASKING)
        stack.client.call(topics.PAUSE)
        stack.client.wait_until("three decisions", lambda: len(stack.decisions) > 2)
        yield stack


@pytest.fixture(scope="module")
def calls_by_service(stack):
    rng = random.Random(0)
    return {
        service: [call_with_random_request(stack, service, rng) for _ in range(REQUEST_COUNT)] for service in SERVICES
    }


@pytest.mark.parametrize("service", SERVICES, ids=lambda service: service.name)
def test_service_random_requests_get_short_specific_responses(calls_by_service, service):
    for fields, text in calls_by_service[service]:
        assert 0 < len(text) < 1000, fields
    assert len({text for _, text in calls_by_service[service]}) > 1


@pytest.mark.usefixtures("calls_by_service")
def test_planner_after_random_requests_still_decides(stack):
    stack.decisions.clear()
    stack.client.send_goal(GOAL)
    stack.client.wait_until("a decision with a subgoal", lambda: stack.decisions and stack.decisions[-1].order)
