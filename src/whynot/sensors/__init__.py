"""Converts sensor messages, live or from a bag, to scans, poses and panoramas. Nothing here imports ROS.

Start with `lasers.LaserReader` and `cameras.CameraRig`.
"""
