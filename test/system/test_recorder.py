"""The recorder node, with decisions that the test publishes."""

from types import SimpleNamespace

import numpy as np
import pytest
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

pytest.importorskip("whynot_nav")

from geometry_msgs.msg import PoseStamped
from std_msgs.msg import Header
from whynot_nav.msg import Estimates

from whynot import Decision, Recording, Settings
from whynot.ros import conversions, topics

REVISION = "abc"


@pytest.fixture(scope="module")
def recorder_run(open_stack, tmp_path_factory):
    """Two trips of one decision each. An old recording fills the directory during the first, and is then deleted."""
    output_directory = tmp_path_factory.mktemp("trips")
    old_path = output_directory / "old.trip"
    old_path.write_bytes(bytes(1_500_000))
    with open_stack() as stack:
        stack.start_nodes("recorder", recorder={"record_to": str(output_directory), "folder_megabytes": 2})
        subgoals_publisher, decision_publisher = map(stack.create_publisher, (topics.SUBGOALS, topics.DECISION))
        # The stack subscribes to decisions too.
        stack.client.wait_until("the recorder", lambda: decision_publisher.get_subscription_count() > 1)
        view_publisher, view_pose_publisher = (
            stack.client.node.create_publisher(topic.type, topic.name, 1) for topic in (topics.VIEW, topics.VIEW_POSE)
        )

        def publish_trip(trip_id):
            view_publisher.publish(conversions.panorama_to_ros(np.zeros((128, 512, 3), np.uint8), Header()))
            view_pose_publisher.publish(PoseStamped())
            trip = conversions.TripInfo(trip_id, (15.0, 6.0), Settings())
            subgoals = conversions.subgoals_to_ros([], trip, grid_from_ascii(CORRIDOR), CORRIDOR_POSE, Header())
            stack.publish_and_wait_for_ack(subgoals_publisher, subgoals)
            decision = Decision(id=trip_id, subgoals=(), between=())
            message = conversions.decision_to_ros(decision, Estimates(judged=subgoals, revision=REVISION))
            stack.publish_and_wait_for_ack(decision_publisher, message)

        publish_trip(1)
        stack.wait_for_log("recorder", "1.5 MB")
        names_while_full = [path.name for path in output_directory.iterdir()]
        old_path.unlink()
        publish_trip(2)
        stack.wait_for_log("recorder", "Recording to")
    return SimpleNamespace(names_while_full=names_while_full, recordings=[*map(Recording, output_directory.iterdir())])


def test_recorder_full_directory_writes_and_deletes_nothing(recorder_run):
    assert recorder_run.names_while_full == ["old.trip"]


def test_recorder_after_space_is_freed_records_next_trip(recorder_run):
    (recording,) = recorder_run.recordings
    assert recording.last_frame.decision.id == 2
    assert recording.get_model_revision(2) == REVISION


def test_recorder_on_sim_time_without_pictures_records_no_image(recorder_run):
    """A real bag plays on simulated time too, and its images may show bystanders."""
    (recording,) = recorder_run.recordings
    assert not recording.has_images
