"""Exports a world and a robot as Gazebo files, with no Gazebo or ROS dependency. Start at `world.write_world`."""
