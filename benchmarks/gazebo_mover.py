"""Teleport Gazebo's robot to each `x y yaw` line of stdin, and acknowledge each with an empty line on stdout.

This is a separate process because gz.transport's requests time out in a process that has subscriptions, or that has
discovered other servers.
"""

import math
import sys

from gz.msgs11.boolean_pb2 import Boolean
from gz.msgs11.pose_pb2 import Pose
from gz.transport14 import Node

_REQUEST_TIMEOUT_MS = 2000
_MAX_ATTEMPT_COUNT = 60

node = Node()
for line in sys.stdin:
    x, y, yaw = map(float, line.split())
    pose = Pose(name="robot", position={"x": x, "y": y}, orientation={"w": math.cos(yaw / 2), "z": math.sin(yaw / 2)})
    request = "/world/whynot/set_pose", pose, Pose, Boolean, _REQUEST_TIMEOUT_MS
    if not any(node.request(*request)[0] for _ in range(_MAX_ATTEMPT_COUNT)):
        sys.exit(f"Gazebo's set_pose service failed {_MAX_ATTEMPT_COUNT} times")
    print(flush=True)
