"""Run by test_simulation_guard.py with a discovery server's address. Prints how many robots an isolated node reaches.

It needs its own process: once Fast DDS has read ROS_DISCOVERY_SERVER, it keeps the value even if that is unset.
"""

import os
import sys
import time
from contextlib import ExitStack

from std_msgs.msg import String

from whynot.ros.common.spin import create_standalone_node
from whynot.simulation.isolation import isolate_ros

with ExitStack() as stack:
    os.environ["ROS_DISCOVERY_SERVER"] = sys.argv[1]
    isolate_ros()
    isolated_publisher = stack.enter_context(create_standalone_node("isolated")).create_publisher(String, "command", 1)

    os.environ["ROS_DISCOVERY_SERVER"] = sys.argv[1]
    stack.enter_context(create_standalone_node("robot")).create_subscription(String, "command", lambda _: None, 1)
    localhost_publisher = stack.enter_context(create_standalone_node("localhost_only")).create_publisher(
        String, "command", 1
    )
    while not localhost_publisher.get_subscription_count():  # The server reaches past the localhost range.
        time.sleep(0.1)
    print(isolated_publisher.get_subscription_count())
