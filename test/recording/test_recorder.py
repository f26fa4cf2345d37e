import resource
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

from whynot import Decision, GridMap, Navigator, Recorder, Recording, Settings
from whynot.errors import ConfigError, FileAccessError, InvalidStateError
from whynot.planning.decision import QuestionRecord
from whynot.recording.events import InterventionEvent, OutcomeEvent
from whynot.recording.recorder import get_remaining_bytes
from whynot.recording.trip_file import RecordedFrame

GOAL = (15.0, 6.0)
MIN_LIMIT_BYTES = 1_000_000
# Arguments: the path and the limit. It prints each written decision id, then the error that stops it.
WRITER_SCRIPT = """
import itertools, sys, time, numpy as np, whynot
from whynot.errors import FileAccessError
from whynot.recording.trip_file import RecordedFrame
recorder = whynot.Recorder(sys.argv[1], limit=int(sys.argv[2]), strict=True)
grid = whynot.GridMap(np.random.default_rng(0).integers(100, size=(300, 300)), 0.1)
try:
    for decision_id in itertools.count():
        decision = whynot.Decision(id=decision_id, subgoals=(), between=())
        recorder.add_frame(whynot.Settings(), RecordedFrame(decision, grid))
        print(decision_id, flush=True)
        time.sleep(0.002)
except FileAccessError as error:
    print(error)
"""
READER_SCRIPT = "import sys, whynot; print(*(frame.decision.id for frame in whynot.Recording(sys.argv[1])))"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.trip"


def make_frame(decision_id, *, side_cells=200, padding_bytes=0, exchange=None):
    """Return a frame whose map is incompressible, at about a byte per cell, and whose decision is padded."""
    cells = np.random.default_rng(decision_id).integers(100, size=(side_cells, side_cells))
    decision = Decision(id=decision_id, subgoals=(), between=(), no_way="." * padding_bytes, exchange=exchange)
    return RecordedFrame(decision, GridMap(cells, 0.1))


def read_decision_ids(path):
    return [decision.id for decision in Recording(path).decisions()]


def read_ids_with_maps(path):
    return [frame.decision.id for frame in Recording(path)]


def decide_in_corridor(navigator):
    return navigator.decide(grid_from_ascii(CORRIDOR), CORRIDOR_POSE, GOAL)


@contextmanager
def limit_file_size(max_bytes):
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


def test_recorder_existing_file_raises(path):
    path.write_text("notes")
    with pytest.raises(FileAccessError, match=path.name):
        Recorder(path)


def test_recorder_limit_below_minimum_raises(path):
    with pytest.raises(ConfigError, match="limit"):
        Recorder(path, limit=MIN_LIMIT_BYTES - 1)


def test_add_frame_from_second_trip_raises(path):
    recorder = Recorder(path)
    first, second = (Navigator(estimator="geometric", recorder=recorder) for _ in range(2))
    decide_in_corridor(first)
    with pytest.raises(InvalidStateError):
        decide_in_corridor(second)


@pytest.mark.parametrize(
    ("frame_count", "padding_bytes", "expects_all_decisions"), [(100, 6_000, True), (60, 40_000, False)]
)
def test_add_frame_over_limit_downsamples_maps_before_decisions(
    path, frame_count, padding_bytes, expects_all_decisions
):
    recorder = Recorder(path, limit=MIN_LIMIT_BYTES)
    for decision_id in range(frame_count):
        recorder.add_frame(Settings(), make_frame(decision_id, side_cells=150, padding_bytes=padding_bytes))
        assert path.stat().st_size <= MIN_LIMIT_BYTES

    decision_ids, ids_with_maps = read_decision_ids(path), read_ids_with_maps(path)
    assert (len(decision_ids) == frame_count) == expects_all_decisions
    assert 3 <= len(ids_with_maps) < len(decision_ids)
    for ids in decision_ids, ids_with_maps:
        assert ids == [*range(0, frame_count - 1, ids[1]), frame_count - 1]
    assert [decision.id for decision in Recording(path).decisions(require_map=True)] == ids_with_maps


def test_add_frame_downsampling_retains_questions(path):
    recorder = Recorder(path, limit=MIN_LIMIT_BYTES)
    record = QuestionRecord(number=1, question="Left or right?", why="They are alike.", options=(1, 2), reply="Thanks.")
    for decision_id in range(40):
        exchange = record if decision_id == 7 else None
        recorder.add_frame(Settings(), make_frame(decision_id, side_cells=10, padding_bytes=60_000, exchange=exchange))
    assert [decision_id for decision_id in read_decision_ids(path) if decision_id % 2] == [7, 39]


def test_add_frame_downsampling_retains_model_revisions(path):
    recorder, revisions = Recorder(path, limit=MIN_LIMIT_BYTES), ["a"] * 7 + ["b"] * 20 + [None] * 13
    for decision_id, revision in enumerate(revisions):
        recorder.add_frame(Settings(), make_frame(decision_id, side_cells=10, padding_bytes=60_000), revision)
    assert 7 not in read_decision_ids(path)
    assert list(map(Recording(path).get_model_revision, range(40))) == revisions


def test_add_frame_larger_than_limit_loses_only_that_frame(path):
    recorder = Recorder(path, limit=MIN_LIMIT_BYTES, strict=True)
    for decision_id in range(5):
        recorder.add_frame(Settings(), make_frame(decision_id))
    with pytest.raises(FileAccessError, match="1,000,000"):
        recorder.add_frame(Settings(), make_frame(5, side_cells=1200))
    recorder.add_frame(Settings(), make_frame(6))
    assert read_decision_ids(path) == read_ids_with_maps(path) == [0, 1, 2, 3, 4, 6]


def test_add_frame_write_failure_loses_only_that_frame(path):
    recorder = Recorder(path, strict=True)
    for decision_id in range(0, 8, 2):
        with limit_file_size(20_000), pytest.raises(FileAccessError):
            recorder.add_frame(Settings(), make_frame(decision_id))
        recorder.add_frame(Settings(), make_frame(decision_id + 1))
    assert read_decision_ids(path) == read_ids_with_maps(path) == [1, 3, 5, 7]


def test_add_frame_during_read_is_not_blocked_or_visible(path):
    recorder = Recorder(path)
    for decision_id in range(3):
        recorder.add_frame(Settings(), make_frame(decision_id))
    frames = iter(Recording(path))
    next(frames)
    recorder.add_frame(Settings(), make_frame(3))
    assert recorder.dropped_count == 0
    assert [frame.decision.id for frame in frames] == [1, 2]


def test_add_frame_killed_mid_write_loses_no_earlier_decision(path):
    with subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT, path, "2000000"], stdout=subprocess.PIPE) as writer:
        try:
            for decision_id in range(40):
                assert int(writer.stdout.readline()) == decision_id
                if decision_id % 10 == 0:  # Reads must also succeed while the writer downsamples.
                    assert read_decision_ids(path)[: decision_id + 1] == list(range(decision_id + 1))
                    assert read_ids_with_maps(path)
            while writer.poll() is None and not path.with_name(f"{path.name}-journal").exists():
                pass  # The journal exists only during a transaction.
        finally:
            writer.send_signal(signal.SIGKILL)
    assert read_decision_ids(path)[:40] == list(range(40))
    assert read_ids_with_maps(path)


def test_add_frame_on_full_disk_leaves_file_readable_after_read_only_remount(tmp_path):
    def run_on_small_disk(script):
        command = f'mount -t tmpfs -o size=500k small "$0" && {script}'
        arguments = [tmp_path, sys.executable, WRITER_SCRIPT, READER_SCRIPT]
        return subprocess.run(["unshare", "-rm", "sh", "-c", command, *arguments], capture_output=True, text=True)

    if sys.platform != "linux" or run_on_small_disk("true").returncode:
        pytest.skip("requires mounting a tmpfs in a user namespace")
    script = '"$1" -c "$2" "$0/a.trip" 9000000 && mount -o remount,bind,ro "$0" && "$1" -c "$3" "$0/a.trip"'
    *written_ids, error_message, read_ids = run_on_small_disk(script).stdout.splitlines()
    assert "disk is full" in error_message  # SQLite's message.
    assert len(written_ids) >= 3
    assert read_ids.split() == written_ids


def test_decide_when_recording_fails_continues(path):
    recorder = Recorder(path)
    navigator = Navigator(estimator="geometric", recorder=recorder)
    for _ in range(2):  # The second call compiles subgoal tracking, and numba must be able to write its cache.
        expected_target = decide_in_corridor(navigator).target
    with limit_file_size(0):
        targets = [decide_in_corridor(navigator).target for _ in range(3)]
    decide_in_corridor(navigator)

    assert targets == [expected_target] * 3
    assert (recorder.dropped_count, read_decision_ids(path)) == (3, [0, 1, 5])


def test_add_frame_repeated_failures_log_at_powers_of_ten(path, caplog):
    recorder = Recorder(path)
    with limit_file_size(0):
        for decision_id in range(12):
            recorder.add_frame(Settings(), make_frame(decision_id, side_cells=10))

    assert len(caplog.messages) == 2
    assert " 10 " in caplog.messages[1]
    assert str(path) in caplog.messages[1]


def test_get_remaining_bytes_missing_directory_returns_limit(tmp_path):
    assert get_remaining_bytes(tmp_path / "new", 3_000_000) == 3_000_000


def test_get_remaining_bytes_counts_only_recordings(tmp_path):
    for name in "a.trip", "b.trip", "notes.txt":
        (tmp_path / name).write_bytes(bytes(600_000))
    assert get_remaining_bytes(tmp_path, 3_000_000) == 1_800_000


def test_get_remaining_bytes_below_minimum_raises(path):
    path.write_bytes(bytes(1_200_000))
    with pytest.raises(FileAccessError, match=r"1\.2 MB.* 2 MB"):
        get_remaining_bytes(path.parent, 2_000_000)


def test_add_event_before_first_frame_creates_no_file(path):
    Recorder(path, strict=True).add_event(OutcomeEvent(state="canceled"))
    assert not path.exists()


def test_add_event_beyond_limit_raises_and_keeps_earlier_events(path):
    recorder = Recorder(path, limit=MIN_LIMIT_BYTES, strict=True)
    event = InterventionEvent(id=1, decision=0, subgoal=3, text="I prefer Subgoal 3.")
    recorder.add_frame(Settings(), make_frame(0))
    recorder.add_event(event)
    with pytest.raises(FileAccessError, match="limit"):
        recorder.add_event(OutcomeEvent(state="failed", reason="." * MIN_LIMIT_BYTES))
    assert Recording(path).read_events() == [event]
    assert path.stat().st_size <= MIN_LIMIT_BYTES
