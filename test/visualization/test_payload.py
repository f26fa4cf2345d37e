import pytest
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

from whynot import Decision, Navigator, Recorder, Recording, Settings
from whynot.errors import InvalidInputError
from whynot.recording.trip_file import RecordedFrame
from whynot.visualization import frame_selection
from whynot.visualization.payload import ReportOptions, build_payload

DECISION_COUNT = 14


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """The same decision, repeated by a stationary robot."""
    grid, recorder = grid_from_ascii(CORRIDOR), Recorder(tmp_path_factory.mktemp("payload") / "a.trip")
    decision = Navigator(estimator="geometric").decide(grid, CORRIDOR_POSE, (15, 6))
    for decision_id in range(DECISION_COUNT):
        recorder.add_frame(Settings(), RecordedFrame(decision.model_copy(update={"id": decision_id}), grid))
    return Recording(recorder.path)


def build_frame_ids(recording, **options):
    payload = build_payload(recording, ReportOptions(**options), lambda completed, total: None)
    return [frame["decision_id"] for frame in payload["frames"]]


def test_build_payload_downsampled_keeps_both_ends_and_initial_query(recording, monkeypatch):
    monkeypatch.setattr(frame_selection, "MAX_SAMPLED_DECISION_COUNT", 5)
    assert build_frame_ids(recording, question=(7, None)) == [0, 7, DECISION_COUNT - 1]


def test_build_payload_parses_only_shown_decisions_twice(recording, monkeypatch):
    parsed_values, from_dict = [], Decision.from_dict
    monkeypatch.setattr(Decision, "from_dict", lambda value: parsed_values.append(value) or from_dict(value))
    frame_ids = build_frame_ids(recording)
    assert len(parsed_values) <= DECISION_COUNT + len(frame_ids)


def test_build_payload_decision_without_pose_raises(tmp_path):
    frame = RecordedFrame(Decision(subgoals=(), between=()), grid_from_ascii(CORRIDOR))
    Recorder(tmp_path / "a.trip").add_frame(Settings(), frame)
    with pytest.raises(InvalidInputError, match="decision 0"):
        build_frame_ids(Recording(tmp_path / "a.trip"))
