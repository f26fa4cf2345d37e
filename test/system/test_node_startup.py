"""A node that cannot start exits with status 1, and gives the cause in its last line of output."""

import os
import subprocess
import sys

import pytest

pytest.importorskip("whynot_nav")

from support.forked_nodes import ForkedProcess

from whynot.ros.common.node_models import NODE_MODULES

pytestmark = pytest.mark.usefixtures("isolated_ros_domain")


@pytest.mark.parametrize(
    ("node", "parameters", "expected_text"),
    [
        ("planner", "{robot_raduis: 0.3}", "'robot_radius'"),
        ("planner", "{robot_radius: -1}", "'robot_radius' is -1"),
        ("planner", "{questions: 1, ask: missing.json}", "missing.json"),
        ("mapper", "{resolution: .nan}", "'resolution' is nan"),
        ("mapper", "{resolution: [0.05", "parameters.yaml"),
        ("estimator", "{estimator: missing.safetensors}", "missing.safetensors"),
        ("simulator", "{world: missing.yaml}", "missing.yaml"),
        ("simulator", "{world: APARTMENT, start: [0.05, 3.0, 0.0]}", "wall"),
    ],
)
def test_node_invalid_parameter_exits_with_cause(apartment_map, tmp_path, node, parameters, expected_text):
    parameter_path, log_path = tmp_path / "parameters.yaml", tmp_path / "node.log"
    parameter_path.write_text(f"/**:\n  ros__parameters: {parameters.replace('APARTMENT', str(apartment_map))}\n")
    arguments = ["--ros-args", "--disable-external-lib-logs", "--params-file", str(parameter_path)]
    with log_path.open("w") as log_file:
        command = [sys.executable, "-m", NODE_MODULES[node], *arguments]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        process = ForkedProcess(command, env=environment, stdout=log_file, stderr=subprocess.STDOUT)
    try:
        assert process.wait(timeout=180) == 1
    finally:
        process.kill()
    output = log_path.read_text()
    assert "Traceback" not in output
    assert expected_text in output.splitlines()[-1]


def test_node_parameter_outside_ros_args_exits_with_remedy():
    command = [sys.executable, "-m", NODE_MODULES["planner"], "-p", "publish_only:=true"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert process.returncode == 1
    assert "'-p'" in process.stderr and "--ros-args" in process.stderr
