import sys

import pytest
from typer import Exit

from whynot.cli.doctor import doctor
from whynot.errors import MissingDependencyError


def test_doctor_without_ros_raises_missing_dependency(monkeypatch):
    for name in ["rclpy", *(name for name in sys.modules if name.startswith("rclpy."))]:
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, "whynot.ros.doctor.probe", raising=False)
    with pytest.raises(MissingDependencyError):
        doctor()


def test_doctor_without_robot_reports_fault_and_exits_with_1(capsys):
    pytest.importorskip("whynot_nav")
    from whynot.ros.testing.launcher import isolate_ros_domain

    isolate_ros_domain()
    with pytest.raises(Exit) as exit_info:
        doctor(duration_s=1)
    assert exit_info.value.exit_code == 1
    assert "FAULT" in capsys.readouterr().out
