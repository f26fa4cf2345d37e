import os
import signal

import pytest

from whynot.parallel import TaskRunner


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_map_unordered_with_one_usable_core_runs_in_process():
    original_affinity = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(original_affinity)})
    try:
        assert dict(TaskRunner().map_unordered(lambda _: os.getpid(), "ab")) == dict.fromkeys("ab", os.getpid())
    finally:
        os.sched_setaffinity(0, original_affinity)


def test_map_unordered_local_workers_ignore_sigint():
    results = TaskRunner(jobs=2).map_unordered(signal.getsignal, [signal.SIGINT] * 2)
    assert [handler for _, handler in results] == [signal.SIG_IGN] * 2


def test_map_unordered_local_workers_use_one_opencv_thread_and_no_profiler():
    def get_worker_settings(_):
        import cv2
        import dask

        return cv2.getNumThreads(), dask.config.get("distributed.worker.profile.enabled")

    results = TaskRunner(jobs=2).map_unordered(get_worker_settings, "ab")
    assert dict(results) == dict.fromkeys("ab", (1, False))
