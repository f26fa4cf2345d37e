"""A zone that is stored between trips, and a mapper that restarts with its frame at another pose."""

import math
from dataclasses import replace

import pytest

pytest.importorskip("whynot_nav")

from support.node_stack import DRIVING_NODES
from whynot_nav.msg import State

from whynot import load_map
from whynot.mapping.map_io import save_map
from whynot.ros import topics
from whynot.ros.conversions import point_to_ros


def test_planner_after_map_frame_moves_holds_until_confirm_zones(stack, apartment_map, tmp_path):
    client = stack.client
    stack.start_nodes(*DRIVING_NODES)
    assert client.call(topics.NEVER_GO, name="stairs", place=[point_to_ros((10.0, 1.0))]).success
    client.wait_until("the map signature", lambda: list(stack.output_directory.rglob("zones.maps.json")))

    stack.launcher.stop("simulator", "mapper")
    stack.odometry.clear()
    rotated_map_path = tmp_path / "rotated.yaml"
    save_map(replace(load_map(apartment_map), origin=(7.0, 0.0, math.pi / 2)), rotated_map_path)
    stack.start_nodes("simulator", "mapper", simulator={"world": str(rotated_map_path), "start": [3.5, 2.0, 0.0]})
    client.send_goal((3.5, 5.0))

    assert topics.CONFIRM_ZONES.name in stack.wait_for_state(State.HOLDING, "'stairs'").reason
    assert stack.measure_displacement(2) == 0
    assert client.call(topics.CONFIRM_ZONES).success
    stack.wait_for_motion()
