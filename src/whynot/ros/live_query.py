"""Asks a running robot why not, for `whynot why-not --live`. It calls no service that can move the robot."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rclpy.exceptions import InvalidNamespaceException
from rclpy.validate_namespace import validate_namespace
from whynot_nav.srv import WhyNot

from whynot.errors import ConfigError, InvalidInputError, InvalidStateError
from whynot.explaining.history import find_decision
from whynot.mapping.grid import Point, validate_point
from whynot.planning.decision import Decision
from whynot.ros import conversions, topics
from whynot.ros.testing.client import BlockingClient, open_client

_DISCOVERY_TIMEOUT_S = 10.0
_HISTORY_DELIVERY_DURATION_S = 0.5  # Latched messages arrive oldest first.
_MAX_ID = 2**63 - 1


def fetch_decision(namespace: str, decision_id: int | None) -> Decision:
    """Return the latest decision, or the one with `decision_id` if the planner still has it latched.

    Raises:
        WhynotError: The planner is not running, or has no such decision.
    """
    with _connect(namespace) as client:
        queue = client.subscribe(topics.DECISION)
        _wait_for_discovery(
            client, lambda: queue, "no decision has arrived, so no goal has been sent or no planner runs"
        )
        deadline_s = time.monotonic() + _HISTORY_DELIVERY_DURATION_S
        client.wait_until("the latest decision", lambda: time.monotonic() > deadline_s)
    messages = [message for message in queue if message.trip == queue[-1].trip]
    return find_decision(map(conversions.decision_from_ros, messages), decision_id)


def fetch_answer(
    namespace: str, subgoal_id: int | None, position: Point | None, decision_id: int | None
) -> dict[str, Any]:
    """Return the why-not service's response about a subgoal or a position, as JSON values.

    Raises:
        WhynotError: The explainer is not running, or cannot answer.
    """
    if max(abs(subgoal_id or 0), abs(decision_id or 0)) > _MAX_ID:
        raise InvalidInputError(f"subgoal and decision ids must be at most {_MAX_ID}")
    place = [conversions.point_to_ros(validate_point(position, "--place"))] if position else []
    with _connect(namespace) as client:
        service_client = client.node.create_client(WhyNot, topics.WHY_NOT.name)
        _wait_for_discovery(client, service_client.service_is_ready, "no explainer is running")
        response = client.call(
            topics.WHY_NOT,
            subgoal=subgoal_id or 0,
            place=place,
            decision=WhyNot.Request.LATEST if decision_id is None else decision_id,
        )
    if response.error_code:
        raise InvalidStateError(response.error_msg)
    return _convert_to_json(response)


@contextmanager
def _connect(namespace: str) -> Iterator[BlockingClient]:
    absolute_namespace = f"/{namespace.strip('/')}"
    try:
        validate_namespace(absolute_namespace)
    except InvalidNamespaceException as error:
        raise ConfigError(f"--namespace must be a ROS namespace such as robot1, got {namespace!r}") from error
    with open_client(absolute_namespace) as client:
        yield client


def _wait_for_discovery(client: BlockingClient, condition: Callable[[], object], cause: str) -> None:
    try:
        client.wait_until("discovery", condition, timeout_s=_DISCOVERY_TIMEOUT_S)
    except TimeoutError as error:
        namespace = client.node.get_namespace()
        raise InvalidStateError(f"{cause} in the namespace {namespace}; check --namespace and ROS_DOMAIN_ID") from error


def _convert_to_json(value: Any) -> Any:
    """Convert a message or one of its fields. A cost that does not apply is NaN or infinite, and becomes None."""
    if hasattr(value, "get_fields_and_field_types"):
        return {name: _convert_to_json(getattr(value, name)) for name in value.get_fields_and_field_types()}
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int) else [_convert_to_json(item) for item in value]
