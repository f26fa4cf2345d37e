"""Measurements, timers and prerequisites shared by the benchmark suites."""

import time
import tracemalloc
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from skimage.graph import MCP_Geometric

_SHARED_DATA_DIRECTORY = Path(__file__).parents[3] / "shared" / "data"


class Measurement(NamedTuple):
    label: str
    value: float  # In `unit`, except that it is in seconds if `unit` is "Y", the reference time.
    target: float | None = None  # An upper bound, in `unit`.
    original_result: str = ""  # Of the code that was published with the paper.
    unit: Literal["Y", "s", "MB", "cores", "times", ""] = "Y"
    note: str = ""


class BenchmarkSkippedError(Exception):
    """A prerequisite of a suite is missing."""


def get_shared_data_path(name: str) -> Path:
    if not (path := _SHARED_DATA_DIRECTORY / name).exists():
        raise BenchmarkSkippedError(f"../shared/data/{name} is missing")
    return path


def require_ros() -> None:
    if not (find_spec("rclpy") and find_spec("whynot_nav")):
        raise BenchmarkSkippedError("ROS is not available; run `make bench`")


def measure_reference_time() -> float:
    """Return 1 Y in seconds. It is the minimum of five runs, so that measurements in Y are conservative."""
    return min(measure_cpu_time(lambda: MCP_Geometric(np.ones((1000, 1000))).find_costs([(0, 0)])) for _ in range(5))


def measure_cpu_time(function: Callable[..., object], *arguments: object, **options: object) -> float:
    """Return the CPU seconds of one call."""
    start_time_s = time.process_time()
    function(*arguments, **options)
    return time.process_time() - start_time_s


def measure_peak_memory_mb(function: Callable[..., object], *arguments: object) -> float:
    """Return the peak of the memory that Python, numpy and numba allocate during one call."""
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
