import os
import subprocess
import sys
from unittest import mock

import pytest

from whynot.simulation.isolation import isolate_gazebo, isolate_ros


@pytest.mark.parametrize(
    ("rmw", "expected_rmw", "expected_overrides"),
    [
        ("rmw_cyclonedds_cpp", "rmw_cyclonedds_cpp", ["ROS_STATIC_PEERS", "CYCLONEDDS_URI"]),
        ("rmw_zenoh_cpp", "rmw_fastrtps_cpp", ["ROS_STATIC_PEERS", "CYCLONEDDS_URI", "RMW_IMPLEMENTATION"]),
    ],
)
def test_isolate_ros_overrides_only_remote_discovery_settings(rmw, expected_rmw, expected_overrides):
    variables = {"ROS_STATIC_PEERS": "127.0.0.1", "CYCLONEDDS_URI": "peers.xml", "ROS_DISCOVERY_SERVER": ""}
    with mock.patch.dict(os.environ, variables | {"RMW_IMPLEMENTATION": rmw, "ROS_DOMAIN_ID": "7"}, clear=True):
        assert isolate_ros() == expected_overrides
        assert not variables.keys() & os.environ.keys()
        assert (os.environ["RMW_IMPLEMENTATION"], os.environ["ROS_DOMAIN_ID"]) == (expected_rmw, "7")


def test_isolate_node_process_under_zenoh_restarts_once_with_fast_dds():
    code = """
import os
from whynot.simulation.isolation import isolate_node_process
print(os.environ["RMW_IMPLEMENTATION"], flush=True)
isolate_node_process()
"""
    environment = os.environ | {"RMW_IMPLEMENTATION": "rmw_zenoh_cpp"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.split() == ["rmw_zenoh_cpp", "rmw_fastrtps_cpp"]


def test_isolate_gazebo_creates_unique_partition():
    with mock.patch.dict(os.environ, {"GZ_PARTITION": "shared", "GZ_RELAY": "127.0.0.1"}):
        assert len({"shared", isolate_gazebo()["GZ_PARTITION"], isolate_gazebo()["GZ_PARTITION"]}) == 3
        assert "GZ_RELAY" not in os.environ
