import json
import os
from pathlib import Path

import pytest

pytest.importorskip("whynot_nav")


def test_vendored_interfaces_type_hashes_match_upstream(shared_data):
    if os.environ.get("ROS_DISTRO"):
        pytest.skip("a sourced ROS has the real packages")
    from ament_index_python import get_package_share_directory

    vendored_hashes = {}
    for package, file_name in (("tf2_msgs", "msg/TFMessage.json"), ("nav2_msgs", "action/NavigateToPose.json")):
        description = json.loads(Path(get_package_share_directory(package), file_name).read_text())
        vendored_hashes |= {entry["type_name"]: entry["hash_string"] for entry in description["type_hashes"]}
    expected_hashes = json.loads((shared_data / "reference" / "type_hashes.json").read_text())
    del expected_hashes["about"]
    assert len(expected_hashes) == 14
    assert {name: vendored_hashes.get(name) for name in expected_hashes} == expected_hashes
