"""The recorder node: writes each trip's decisions, maps and panoramas to a file. No other node waits for it."""

import sys
import time
from collections import deque
from collections.abc import Reversible
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Literal

from geometry_msgs.msg import PoseStamped
from pydantic import Field
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from whynot_nav import msg

from whynot.errors import WhynotError
from whynot.estimation.protocol import View
from whynot.recording.events import InterventionEvent, OutcomeEvent
from whynot.recording.recorder import Recorder, get_remaining_bytes
from whynot.recording.trip_file import RECORDING_SUFFIX, RecordedFrame
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import FrameParameters
from whynot.ros.common.spin import run_node
from whynot.sensors import messages
from whynot.sensors.transforms import matrix_to_pose2d

_SYNC_QUEUE_SIZE = 20  # Messages of each topic, buffered until the others with the same stamp arrive.
_DRAIN_TIMEOUT_S = 0.5  # At shutdown, the queues count as drained after this long without a message.
_BYTES_PER_MEGABYTE = 1_000_000
_OUTCOMES_BY_STATE: dict[int, Literal["succeeded", "failed", "canceled"]] = {
    msg.State.SUCCEEDED: "succeeded",
    msg.State.FAILED: "failed",
    msg.State.CANCELED: "canceled",
}


class RecorderParameters(FrameParameters):
    record_to: str = Field("~/whynot_trips", min_length=1, description="Output directory for the trips' recordings.")
    pictures: bool = Field(False, description="Record the camera's panoramas, which may show bystanders.")
    megabytes: int = Field(
        200, ge=1, description="Maximum size of one recording, in megabytes. A longer trip is downsampled to fit."
    )
    folder_megabytes: int = Field(
        5000,
        ge=1,
        description="Maximum total size of the recordings in `record_to`, in megabytes. At the limit, recording stops;"
        " no file is deleted.",
    )


class RecorderNode(BaseNode[RecorderParameters]):
    def __init__(self) -> None:
        super().__init__("whynot_recorder", RecorderParameters)
        self._trip_id: int | None = None
        self._recorder: Recorder | None = None
        self._recording_fault: str | None = None
        self._last_message_time_s = 0.0
        self._subgoals_queue: deque[msg.Subgoals] = deque(maxlen=_SYNC_QUEUE_SIZE)
        self._decision_queue: deque[msg.Decision] = deque(maxlen=_SYNC_QUEUE_SIZE)
        self._panorama_queue: deque[Image] = deque(maxlen=_SYNC_QUEUE_SIZE)
        self._camera_pose_queue: deque[PoseStamped] = deque(maxlen=_SYNC_QUEUE_SIZE)
        self.checks["recording"] = lambda: self._recording_fault
        if self.parameters.pictures:
            # These come from the estimator, so that a recording holds exactly the model's masked input.
            self.subscribe(topics.VIEW, self._panorama_queue.append)
            self.subscribe(topics.VIEW_POSE, self._camera_pose_queue.append)
        self.subscribe(
            topics.SUBGOALS._replace(depth=_SYNC_QUEUE_SIZE), partial(self._on_message, self._subgoals_queue)
        )
        self.subscribe(topics.DECISION, partial(self._on_message, self._decision_queue))
        self.subscribe(topics.ACCEPTED._replace(depth=_SYNC_QUEUE_SIZE), self._on_intervention)
        self.subscribe(topics.STATE, self._on_state)

    def on_shutdown(self) -> bool:
        return time.monotonic() - self._last_message_time_s > _DRAIN_TIMEOUT_S

    def _on_intervention(self, message: msg.Intervention) -> None:
        if self._recorder:
            self._recorder.add_event(InterventionEvent.from_intervention(message))

    def _on_state(self, message: msg.State) -> None:
        if self._recorder and message.trip == self._trip_id and message.state in _OUTCOMES_BY_STATE:
            self._recorder.add_event(OutcomeEvent(state=_OUTCOMES_BY_STATE[message.state], reason=message.reason))

    def _on_message(self, queue: deque, message: msg.Subgoals | msg.Decision) -> None:
        """Queue `message`, and record every decision whose subgoals have arrived."""
        queue.append(message)
        for decision in list(self._decision_queue):
            if subgoals := self._find_subgoals(decision):
                self._decision_queue.remove(decision)
                self._record_decision(decision, subgoals)
        self._last_message_time_s = time.monotonic()

    def _find_subgoals(self, decision: msg.Decision) -> msg.Subgoals | None:
        for subgoals in reversed(self._subgoals_queue):
            if (subgoals.trip.id, subgoals.header.stamp) == (decision.trip, decision.header.stamp):
                return subgoals
        return None

    def _record_decision(self, decision: msg.Decision, subgoals: msg.Subgoals) -> None:
        planning_map, _ = conversions.subgoals_from_ros(subgoals)
        if decision.trip != self._trip_id:
            self._trip_id, self._recorder = decision.trip, self._create_recorder(decision.trip)
        if self._recorder:
            view = self._find_view(subgoals.header)
            frame = RecordedFrame(conversions.decision_from_ros(decision), planning_map.grid, view)
            self._recorder.add_frame(planning_map.settings, frame, decision.revision or None)

    def _find_view(self, header: Header) -> View | None:
        panorama = _find_by_header(self._panorama_queue, header)
        camera_pose = _find_by_header(self._camera_pose_queue, header)
        if panorama is None or camera_pose is None:
            return None
        pose = matrix_to_pose2d(messages.matrix_from_ros(camera_pose.pose, "the camera pose"))
        return View(messages.image_from_ros(panorama), pose)

    def _create_recorder(self, trip_id: int) -> Recorder | None:
        parameters = self.parameters
        path = Path(parameters.record_to) / f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{trip_id:x}{RECORDING_SUFFIX}"
        try:
            remaining_bytes = get_remaining_bytes(path.parent, parameters.folder_megabytes * _BYTES_PER_MEGABYTE)
            max_bytes = min(remaining_bytes, parameters.megabytes * _BYTES_PER_MEGABYTE)
            # The node catches write errors, and reports them in its log and diagnostics.
            recorder = Recorder(path, pictures=parameters.pictures, limit=max_bytes, strict=True)
        except WhynotError as error:
            self._recording_fault = f"Not recording this trip: {error}"
            self.get_logger().warning(self._recording_fault)
            return None
        self._recording_fault = None
        self.get_logger().info(f"Recording to {recorder.path}")
        return recorder


def _find_by_header(queue: Reversible[messages.Message], header: Header) -> messages.Message | None:
    return next((message for message in reversed(queue) if message.header == header), None)


def main() -> int:
    return run_node(RecorderNode)


if __name__ == "__main__":
    sys.exit(main())
