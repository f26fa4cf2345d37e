"""Simulates worlds, sensors and a robot without ROS. Start at `runner.run_episode` and `robot.GridRobot`."""
