"""Large workloads, and how time and memory grow when a workload is ten times as large."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import whynot
from benchmarks.speed.commands import run_command
from benchmarks.speed.scenarios import make_navigator, make_warehouse_scenario
from benchmarks.speed.timing import Measurement, measure_cpu_time, measure_peak_memory_mb
from whynot.data.dataset import SHARD_SUFFIX
from whynot.mapping.grid import FREE, UNKNOWN

_MAX_GROWTH_RATIO = 11  # With a target of exactly 10, timing noise would fail linear growth half of the time.


def measure_scaling() -> Iterator[Measurement]:
    yield from _measure_map_area()
    yield from _measure_trip_length()
    yield from _measure_dataset_size()


def _measure_map_area() -> Iterator[Measurement]:
    small, large = make_warehouse_scenario(63.2, 50), make_warehouse_scenario(200, 500)
    large_s = large.measure_decision_time()
    yield Measurement(f"A decision on 200 by 200 m, all explored, with {len(large.decide().ids)} frontiers", large_s, 2)
    small_s = small.measure_decision_time()
    yield _make_growth_measurement("That against a tenth of the area and frontiers: time", small_s, large_s)
    yield _make_growth_measurement("The same: memory", *map(measure_peak_memory_mb, (small.decide, large.decide)))

    near = make_warehouse_scenario(30, 20)
    far = near._replace(goal=(100_000.0, 10.0))
    padded = near._replace(grid=whynot.GridMap(np.pad(near.grid.cells, (0, 3400), constant_values=UNKNOWN), 0.05))
    yield Measurement("A decision on 30 by 30 m, with the goal 10 m outside", near.measure_decision_time())
    yield Measurement("The same with the goal 100 km away", far.measure_decision_time())
    yield Measurement("The same in an otherwise unknown grid of 200 by 200 m", padded.measure_decision_time())


def _measure_trip_length() -> Iterator[Measurement]:
    make_navigator()  # Compiles the numba kernels.
    times_s = [measure_cpu_time(_record_patrol, length_m) for length_m in (50, 500)]
    yield _make_growth_measurement("A recorded trip of 500 m against one of 50 m: time", *times_s)
    peaks_mb = [measure_peak_memory_mb(_record_patrol, length_m) for length_m in (50, 500)]
    yield _make_growth_measurement("The same: memory", *peaks_mb)


def _measure_dataset_size() -> Iterator[Measurement]:
    with TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory)
        run_command("collect shard --trips 6", directory)
        shard_paths, usages = list((directory / "shard").glob(f"*{SHARD_SUFFIX}")), []
        for copy_count in 5, 50:
            (data_directory := directory / f"data{copy_count}").mkdir()
            for index, shard_path in enumerate(shard_paths * copy_count):
                shutil.copy(shard_path, data_directory / f"{index}{SHARD_SUFFIX}")
            usages.append(run_command(f"train {data_directory.name} --epochs 1 --out model{copy_count}", directory))
    label = "An epoch of `whynot train` on 300 trips against 30: time"
    yield _make_growth_measurement(label, *(usage.cpu_time_s for usage in usages))
    yield _make_growth_measurement("The same: memory", *(usage.peak_rss_mb for usage in usages))


def _make_growth_measurement(label: str, base_value: float, tenfold_value: float) -> Measurement:
    return Measurement(label, tenfold_value / base_value, _MAX_GROWTH_RATIO, unit="times")


def _record_patrol(length_m: int) -> None:
    """Record one decision per meter along laps of one hall, so that the trip grows and the map does not."""
    grid, _, goal = make_warehouse_scenario(20, 12)
    lane = grid.cells_to_world(np.argwhere(grid.cells[30:31, 30:-30] == FREE)[::20] + 30)
    lap = np.concatenate([lane, lane[-2:0:-1]])
    with TemporaryDirectory() as temp_directory:
        navigator = make_navigator(recorder=whynot.Recorder(Path(temp_directory, "patrol.trip")))
        for step in range(length_m):
            navigator.decide(grid, (*lap[step % len(lap)], 0.0), np.add(goal, 1e-6 * (length_m + step)))
