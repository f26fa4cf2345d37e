"""The executor's handling of entities that change, of coroutines and of exceptions."""

import pytest

pytest.importorskip("whynot_nav")

from rclpy.task import Future
from std_srvs.srv import Trigger

from whynot.ros.topics import ServiceSpec


def create_due_timer(node, callback):
    """Create a timer that is ready at every wait."""
    return node.create_timer(1e-9, callback)


@pytest.mark.parametrize("removal", ["cancel", "destroy"])
def test_spin_once_timer_removed_after_wait_is_skipped(ros_graph, removal):
    node, calls = ros_graph.node, []

    def remove_second_timer():
        calls.append("first")
        second_timer.cancel() if removal == "cancel" else node.destroy_timer(second_timer)

    create_due_timer(node, remove_second_timer)
    second_timer = create_due_timer(node, lambda: calls.append("second"))
    ros_graph.wait_until("two calls", lambda: len(calls) == 2)
    assert calls == ["first", "first"]


def test_spin_once_recurring_exception_does_not_starve_other_callbacks(ros_graph):
    calls = []
    create_due_timer(ros_graph.node, lambda: 1 / 0)
    create_due_timer(ros_graph.node, lambda: calls.append("second"))
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            ros_graph.wait_until("the exception", lambda: False)
    assert calls == ["second"]


def test_spin_once_guard_condition_created_after_first_wait_runs(ros_graph):
    calls = []
    ros_graph.executor.spin_once(0)
    ros_graph.node.create_guard_condition(lambda: calls.append("guard")).trigger()
    assert ros_graph.wait_until("the callback", lambda: calls) == ["guard"]


def test_spin_once_awaiting_service_blocks_its_group_until_future_is_done(ros_graph):
    node, events = ros_graph.node, []
    future = Future(executor=ros_graph.executor)

    async def respond(_, response):
        create_due_timer(node, lambda: events.append("timer"))  # In the same mutually exclusive group.
        ros_graph.executor.create_task(future.set_result, "done")
        response.message = await future
        events.append("service")
        return response

    node.create_service(Trigger, "slow", respond)
    assert ros_graph.call(ServiceSpec("slow", Trigger)).message == "done"
    assert events[0] == "service"


def test_create_task_exception_propagates_from_spin_once(ros_graph):
    ros_graph.executor.create_task(divmod, 1, 0)
    with pytest.raises(ZeroDivisionError):
        ros_graph.executor.spin_once(0)
