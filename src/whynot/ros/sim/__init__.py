"""Fakes for running without hardware: `simulator_node` replaces the robot, and `follower_node` replaces Nav2."""
