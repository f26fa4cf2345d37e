"""A node's checks of its clock, scans and transforms, over DDS. The test moves the clock."""

import pytest

pytest.importorskip("whynot_nav")

import rclpy
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import LaserScan
from tf2_msgs.msg import TFMessage

from whynot.errors import InvalidMessageError
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import FrameParameters
from whynot.ros.planner.input_monitor import InputMonitor, InputParameters


class MonitoredNode(BaseNode):
    def __init__(self, ros_graph):
        self.time_s, self.jump_count = 100.0, 0
        super().__init__("robot", FrameParameters)
        self.ros_graph, self.monitor = ros_graph, InputMonitor(self, InputParameters())
        self.scan_publisher = ros_graph.node.create_publisher(LaserScan, "scan", qos_profile_sensor_data)
        self.tf_publisher, self.static_publisher = self.add_publisher(topics.TF), self.add_publisher(topics.TF_STATIC)

    def get_time_s(self):
        return self.time_s

    def on_clock_jump(self):
        self.jump_count += 1

    def publish_pose(self, x=0.0, stamp_s=None):
        transform = conversions.transform_to_ros((x, 0, 0), self.make_header(stamp_s), "base_link")
        self.tf_publisher.publish(TFMessage(transforms=[transform]))

    def wait_for_check(self, name, expected_text=None, *, stamp_s=None):
        """Publish scans or transforms at `stamp_s`, until the check reports `expected_text`, or else passes."""

        def has_expected_result():
            if stamp_s is not None and name == "scan":
                self.scan_publisher.publish(LaserScan(header=self.make_header(stamp_s)))
            elif stamp_s is not None:
                self.publish_pose(stamp_s=stamp_s)
            fault = self.checks[name]()
            return expected_text in (fault or "") if expected_text else fault is None

        assert self.ros_graph.wait_until(f"{name}: {expected_text}", has_expected_result)


@pytest.fixture
def node(ros_graph):
    return ros_graph.add_node(MonitoredNode(ros_graph))


def test_diagnostics_report_each_missing_input(node, ros_graph):
    reports = ros_graph.subscribe(topics.DIAGNOSTICS)
    node.wait_for_check("scan", stamp_s=100.0)

    def has_warning():  # An incident is reported for only a few wall-clock seconds.
        node.log_dropped_message(topics.SCAN, InvalidMessageError("bad ranges"))
        return reports and reports[-1].status[-1].level == DiagnosticStatus.WARN

    ros_graph.wait_until("diagnostics", has_warning)
    statuses = {status.name.removeprefix("robot: "): status for status in reports[-1].status}
    assert statuses["scan"].level == DiagnosticStatus.OK
    assert {statuses[name].level for name in ("transforms", "mapper", "estimator")} == {DiagnosticStatus.ERROR}
    assert "'base_link'" in statuses["transforms"].message
    assert "bad ranges" in statuses["incidents"].message


def test_find_fault_reports_stale_inputs_in_causal_order(node):
    find_fault = node.monitor.find_fault
    assert f"'{node.get_namespace()}/scan'" in find_fault()
    node.wait_for_check("scan", stamp_s=100.0)
    node.wait_for_check("transforms", stamp_s=100.0)
    node.monitor.set_trip_active(True)
    assert find_fault() is None
    node.time_s = 104.0
    assert "scan" in find_fault()
    node.wait_for_check("scan", stamp_s=104.0)
    assert "transform" in find_fault()
    node.wait_for_check("transforms", stamp_s=104.0)
    assert "mapper" in find_fault()
    node.monitor.record_stamp(topics.SUBGOALS, node.make_header())
    assert "estimator" in find_fault()
    node.monitor.record_stamp(topics.ESTIMATES, node.make_header())
    assert find_fault() is None


@pytest.mark.parametrize(("stamp_s", "expected_text"), [(1.7e9, "use_sim_time"), (110.0, "future")])
def test_scan_check_names_clock_mismatch(node, stamp_s, expected_text):
    node.wait_for_check("scan", expected_text, stamp_s=stamp_s)


def test_find_fault_zero_time_names_clock_topic(node):
    node.time_s = 0.0
    assert "/clock" in node.monitor.find_fault()


def test_backward_clock_jump_keeps_only_static_transforms(node, ros_graph):
    laser_transform = conversions.transform_to_ros((0.5, 0, 0), node.make_header(frame="base_link"), "laser")
    node.static_publisher.publish(TFMessage(transforms=[laser_transform]))
    node.wait_for_check("transforms", stamp_s=100.0)
    ros_graph.wait_until("the laser", lambda: "laser" in node.transforms._links)
    node.time_s = 95.0
    ros_graph.wait_until("the jump", lambda: node.publish_pose(2.0) or node.jump_count)
    node.publish_pose(2.0)
    node.wait_for_check("transforms")
    assert node.transforms.lookup_pose("map", "laser", 95.0) == (2.5, 0, 0)
    assert "5.0 s" in node.diagnostics.run_checks()[-1].message


def test_transform_backlog_is_processed_in_few_batches(node, ros_graph):
    batch_stamps_s = []
    node.subscribe_to_transforms(on_update=batch_stamps_s.append)
    ros_graph.wait_until("discovery", lambda: node.tf_publisher.get_subscription_count() == 2)
    for index in range(50):
        node.publish_pose(stamp_s=51.0 + index)
    node.tf_publisher.wait_for_all_acked()
    ros_graph.wait_until("the last transform", lambda: 100.0 in batch_stamps_s)
    assert len(batch_stamps_s) < 5


def test_transforms_in_another_namespace_are_not_subscribed(node, ros_graph):
    other_node = ros_graph.add_node(rclpy.create_node("other", namespace="/other_robot", use_global_arguments=False))
    publisher = other_node.create_publisher(TFMessage, topics.TF.name, 10)
    node.wait_for_check("transforms", stamp_s=100.0)
    assert (publisher.topic_name, publisher.get_subscription_count()) == ("/other_robot/tf", 0)


def test_topic_names_are_relative_except_clock():
    names = [getattr(value, "name", value) for name, value in vars(topics).items() if name.isupper()]
    assert [name for name in names if isinstance(name, str) and name.startswith("/")] == ["/clock"]
