"""The ROS 2 interface: the only code that imports rclpy.

Start with `topics`, which lists the connections between the nodes. Each node has a package with a module `node`.
"""
