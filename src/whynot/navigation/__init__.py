"""The behavior of one trip: when to drive, wait, retry, ask and give up.

Start at `executive`, which ROS, the simulator and Python share. `navigator` adds perception to it.
"""
