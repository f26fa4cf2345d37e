"""Takes a node's messages on demand. Waking for each one would cost the web node more than all that it serves."""

from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node


class _PolledCallbackGroup(ReentrantCallbackGroup):
    """Keeps its subscriptions out of the executor's wait set."""

    def can_execute(self, _: Any) -> bool:
        return False


_POLLED_GROUP = _PolledCallbackGroup()


def poll_subscriptions(node: Node) -> None:
    """Run the callbacks of all of `node`'s subscriptions, in order of creation, which then run only in this function.

    Between calls, DDS drops the messages beyond each subscription's depth without deserializing them.
    """
    for subscription in list(node.subscriptions):
        subscription.callback_group = _POLLED_GROUP
        for _ in range(subscription.qos_profile.depth):
            if not (taken := subscription.handle.take_message(subscription.msg_type, subscription.raw)):
                break
            subscription.callback(taken[0])
