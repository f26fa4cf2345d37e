"""Replays a robot's log without ROS, into a map, the decisions that whynot would have made, and their report.

Start with `replay_log` in pipeline.py.
"""

from whynot.replay.log import Sources
from whynot.replay.pipeline import ReplayResult, replay_log

__all__ = ["ReplayResult", "Sources", "replay_log"]
