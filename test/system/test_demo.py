"""`make demo`, as a subprocess."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from whynot import Recording

pytestmark = pytest.mark.usefixtures("isolated_ros_domain")


@contextmanager
def start_demo(working_directory, *arguments):
    """Yield the demo's process. On exit, assert that no process of its group is left."""
    command = [sys.executable, "-m", "whynot.ros.demo", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    process = subprocess.Popen(command, cwd=working_directory, start_new_session=True, **pipes)
    try:
        yield process
    finally:
        with pytest.raises(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def default_run(tmp_path_factory):
    working_directory = tmp_path_factory.mktemp("demo")
    with start_demo(working_directory) as process:
        stdout, stderr = process.communicate(timeout=600)
    assert (process.returncode, stderr) == (0, "")
    return SimpleNamespace(stdout=stdout, output_directory=working_directory / "out")


def test_demo_default_run_prints_explanation_and_baseline(default_run):
    assert "\nI would have preferred" in default_run.stdout
    assert "optimistic planner" in default_run.stdout


def test_demo_default_run_writes_report_and_prints_its_path(default_run):
    assert default_run.stdout.endswith(" out/ros-demo-1.html\n")
    assert 'id="panorama"' in (default_run.output_directory / "ros-demo-1.html").read_text()


def test_demo_default_run_records_arrival(default_run):
    assert Recording(default_run.output_directory / "ros-demo-1.trip").last_frame.decision.arrival


def test_demo_on_sigterm_stops_its_nodes(apartment_map, tmp_path):
    with start_demo(tmp_path, "--map", apartment_map, "--estimator", "geometric") as process:
        while process.poll() is None and not (tmp_path / "out" / "ros-demo-1-logs" / "planner.log").exists():
            time.sleep(0.1)
        process.terminate()
        _, stderr = process.communicate(timeout=120)
    assert process.returncode != 0
    assert "Traceback" not in stderr


@pytest.mark.parametrize("option", ["--map", "--estimator"])
def test_demo_missing_file_exits_with_one_line(tmp_path, option):
    with start_demo(tmp_path, option, "missing.file") as process:
        _, stderr = process.communicate(timeout=180)
    assert process.returncode == 1
    assert len(stderr.splitlines()) == 1
    assert "missing.file" in stderr
