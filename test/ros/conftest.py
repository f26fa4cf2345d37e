import secrets

import pytest


@pytest.fixture
def ros_graph(request):
    """Initialize rclpy in a random namespace, and yield a BlockingClient whose `add_node(node)` spins that node too.

    An indirect parameter gives additional ROS arguments.
    """
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    from whynot.ros.testing.client import BlockingClient
    from whynot.ros.testing.launcher import isolate_ros_domain

    isolate_ros_domain()
    arguments = ["--ros-args", "--disable-external-lib-logs", "-r", f"__ns:=/test_{secrets.token_hex(4)}"]
    rclpy.init(args=[*arguments, *getattr(request, "param", ())], signal_handler_options=SignalHandlerOptions.NO)
    client = BlockingClient(rclpy.create_node("test"), check=lambda: None)
    client.add_node = lambda node: client.executor.add_node(node) and node
    yield client
    for node in client.executor.get_nodes():
        node.destroy_node()
    rclpy.shutdown()
