"""Reads ROS 1 and ROS 2 bags without ROS. Needs the extra [bags]. Start with `BagLogReader` in bag_log.py."""
