"""Runs Gazebo without ros_gz or ros2 launch, for the tests and benchmarks. Needs `make gazebo`."""
