"""Runs independent tasks in this process, in local processes or on a Dask cluster, with the same results."""

import logging
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

from whynot.errors import WhynotError

if TYPE_CHECKING:
    from distributed import LocalCluster

_MAX_PENDING_TASK_COUNT = 1000  # Submitted but not yet returned. This bounds memory.

# Dask's defaults suit a monitored cluster that holds large arrays. They add at least 25% to an episode's CPU time.
_LOCAL_CLUSTER_CONFIG = {
    # Each of these timers takes the GIL from the running task, by default up to 100 times a second.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    # Dask makes glibc return freed memory at once, so every temporary array would be paged in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 64 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 32 << 20,
    # Dask limits OpenMP and BLAS to one thread, but not OpenCV.
    "distributed.nanny.pre-spawn-environ.OPENCV_FOR_THREADS_NUM": 1,
}


@dataclass(frozen=True)
class TaskRunner:
    jobs: int | None = None  # The number of local processes. If None, one per usable core.
    scheduler: str | None = None  # The address of a Dask scheduler, which replaces the local processes.

    def map_unordered[Task, Result](
        self, function: Callable[[Task], Result], tasks: Sequence[Task]
    ) -> Iterator[tuple[Task, Result]]:
        """Yield each task with its result, in order of completion. A task's exception is raised in the caller."""
        worker_count = min(self.jobs or _count_usable_cores(), len(tasks)) if len(tasks) > 1 else len(tasks)
        if worker_count == 0 or (worker_count == 1 and not self.scheduler):
            yield from ((task, function(task)) for task in tasks)
            return

        import distributed

        with ExitStack() as stack:
            cluster = self.scheduler or stack.enter_context(_start_local_cluster(worker_count))
            client = stack.enter_context(distributed.Client(cluster))
            if not self.scheduler:
                client.run(_ignore_sigint)
            unsubmitted, futures = enumerate(tasks), distributed.as_completed()

            def submit_tasks(count: int) -> None:
                for index, task in islice(unsubmitted, count):
                    futures.add(client.submit(_run_task, function, index, task, pure=False, priority=-index))

            submit_tasks(_MAX_PENDING_TASK_COUNT)
            for future in futures:
                index, result = future.result()
                if isinstance(result, WhynotError):
                    raise result
                submit_tasks(1)
                yield tasks[index], result


@contextmanager
def _start_local_cluster(worker_count: int) -> Iterator["LocalCluster"]:
    import dask
    import distributed

    with dask.config.set(_LOCAL_CLUSTER_CONFIG):
        cluster = distributed.LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            memory_limit=None,
            silence_logs=logging.CRITICAL,
        )
    with cluster:
        yield cluster


def _count_usable_cores() -> int:
    """Apply cgroup and affinity limits, since the host can have many more cores and each process needs much memory."""
    from dask.system import cpu_count

    return cpu_count()


def _ignore_sigint() -> None:
    """Leave Ctrl-C to the parent. A terminal sends SIGINT to every worker, and each would print a traceback."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _run_task(function: Callable[[Any], Any], index: int, task: Any) -> tuple[int, Any]:
    """Return a WhynotError as the result, so that the worker does not log bad input with a traceback."""
    try:
        return index, function(task)
    except WhynotError as error:
        return index, error
