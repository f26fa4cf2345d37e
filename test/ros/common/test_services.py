import pytest

pytest.importorskip("whynot_nav")

from geometry_msgs.msg import Point

from whynot.errors import InvalidInputError
from whynot.ros import topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import FrameParameters
from whynot.ros.common.service_qos import MAX_REQUEST_BURST
from whynot.ros.common.services import MAX_TEXT_LENGTH, RateLimiter, ServiceParameters, add_limited_service


class Parameters(FrameParameters):
    services: ServiceParameters = ServiceParameters(max_request_rate=1e-9)


def start_server(ros_graph, handler):
    add_limited_service(ros_graph.add_node(BaseNode("server", Parameters)), topics.NEVER_GO, handler)


def make_failing_handler(error):
    def handle_request(*_):
        raise error

    return handle_request


@pytest.mark.parametrize(
    ("field", "value"), [("name", "x" * 4097), ("polygon", [Point()] * 2001)], ids=["text", "list"]
)
def test_limited_service_oversized_field_is_rejected(ros_graph, field, value):
    start_server(ros_graph, make_failing_handler(AssertionError("the handler was called")))
    response = ros_graph.call(topics.NEVER_GO, **{field: value})
    assert not response.success
    assert f"'{field}'" in response.message


def test_limited_service_text_at_limit_is_accepted(ros_graph):
    start_server(ros_graph, lambda *_: "Done")
    assert ros_graph.call(topics.NEVER_GO, name="x" * MAX_TEXT_LENGTH).success


def test_limited_service_excess_requests_are_rejected_with_reply(ros_graph):
    handled_names = []
    start_server(ros_graph, lambda request, _: handled_names.append(request.name) or request.name)
    client = ros_graph.add_node(BaseNode("client", FrameParameters)).add_client(topics.NEVER_GO)
    ros_graph.wait_until("the service", client.service_is_ready)
    names = [str(index) for index in range(MAX_REQUEST_BURST + 5)]

    futures = [client.call_async(topics.NEVER_GO.type.Request(name=name)) for name in names]

    ros_graph.wait_until("every response", lambda: all(future.done() for future in futures), timeout_s=30)
    responses = [future.result() for future in futures]
    assert [response.message for response in responses if response.success] == handled_names == names[:-5]
    assert all("max_request_rate" in response.message for response in responses[-5:])


def test_limited_service_whynot_error_becomes_response(ros_graph):
    start_server(ros_graph, make_failing_handler(InvalidInputError("radius=-1")))
    response = ros_graph.call(topics.NEVER_GO)
    assert (response.success, response.message) == (False, "radius=-1")


def test_limited_service_plain_value_error_propagates(ros_graph):
    start_server(ros_graph, make_failing_handler(ValueError("shape mismatch")))
    with pytest.raises(ValueError, match="shape mismatch"):
        ros_graph.call(topics.NEVER_GO)


def test_rate_limiter_refills_up_to_burst():
    now_s = 0.0
    rate_limiter = RateLimiter(4, clock=lambda: now_s)
    for elapsed_s, expected_count in (0, MAX_REQUEST_BURST), (0.5, 2), (1000, MAX_REQUEST_BURST):
        now_s += elapsed_s
        assert sum(rate_limiter.check_request() is None for _ in range(2 * MAX_REQUEST_BURST)) == expected_count
