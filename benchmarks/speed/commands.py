"""Time and memory of each command, from start to exit, in a separate process."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.speed.timing import BenchmarkSkippedError, Measurement, get_shared_data_path, require_ros
from whynot import Recording

# The order matters: later commands read the output of earlier ones.
_COMMANDS = (
    "demo",
    "why-not out/demo-1.trip {subgoal}",
    "report out/demo-1.trip --out trip.html",
    "label own out/demo-1.trip",
    "episodes trips.jsonl --count 4",
    "evaluate trips.jsonl --out runs.jsonl --jobs 1",
    "compare runs.jsonl --plot runs.png",
    "summarise runs.jsonl",
    "intervene trips.jsonl --out trials --limit 2 --worst 1 --keep 1 --jobs 1",
    "collect data --trips 6",
    "train data --out new.safetensors",
    "combine default new.safetensors --out both.safetensors",
)

# A child's ru_maxrss includes its parent's memory, so each command is spawned from this small process.
_TIMER_SCRIPT = """
import os, sys, time
start_time_s = time.monotonic()
_, status, usage = os.wait4(os.posix_spawn(sys.executable, sys.argv[1:], os.environ), 0)
print("\\n", time.monotonic() - start_time_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class ProcessUsage(NamedTuple):
    wall_time_s: float
    cpu_time_s: float  # Including child processes.
    peak_rss_mb: float  # Of the largest process.
    stderr: str

    def to_measurement(self, label: str, target_s: float | None = None) -> Measurement:
        note = f"{self.cpu_time_s:.1f} s of processor; {self.peak_rss_mb:,.0f} MB"
        return Measurement(label, self.wall_time_s, target_s, unit="s", note=note)


def run_command(
    arguments: str, directory: Path, *, module: str = "whynot.cli", max_exit_code: int = 0, **environment: str
) -> ProcessUsage:
    """Run `python -m MODULE ARGUMENTS` in `directory`. Raise RuntimeError if it exits above `max_exit_code`."""
    command = [sys.executable, "-S", "-c", _TIMER_SCRIPT, sys.executable, "-m", module, *arguments.split()]
    process = subprocess.run(command, cwd=directory, env=os.environ | environment, capture_output=True, text=True)
    if process.returncode > max_exit_code:
        raise RuntimeError(f"`{module} {arguments}` failed:\n{process.stdout}{process.stderr}")
    return ProcessUsage(*map(float, process.stdout.split()[-3:]), process.stderr)


def measure_commands() -> Iterator[Measurement]:
    with TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory)
        imported_modules = run_command("--help", directory, PYTHONPROFILEIMPORTTIME="1").stderr.split()
        yield Measurement("Imports of torch by `whynot --help`", imported_modules.count("torch"), 0, unit="")
        yield run_command("--help", directory).to_measurement("`whynot --help`")
        for label, target_s in (
            ("A first decision and answer after `pip install`, which compile", 10),
            ("The same in any later process, with the imports", 1.2),
        ):
            usage = run_command("warm-up", directory, NUMBA_CACHE_DIR=str(directory / "compiled"))
            yield usage.to_measurement(label, target_s)
        yield Measurement("Its peak memory", usage.peak_rss_mb, 250, unit="MB")
        for arguments in _COMMANDS:
            if "{subgoal}" in arguments:
                first_decision = next(Recording(directory / "out/demo-1.trip").decisions())
                arguments = arguments.format(subgoal=first_decision.order[-1])
            yield run_command(arguments, directory).to_measurement(f"`whynot {arguments}`")
        with suppress(BenchmarkSkippedError):
            require_ros()
            yield run_command("", directory, module="whynot.ros.demo").to_measurement("`make demo`, once it is set up")


def measure_full_evaluation() -> Iterator[Measurement]:
    with TemporaryDirectory() as temp_directory:
        Path(temp_directory, "data").symlink_to(get_shared_data_path("episodes").parent)
        usage = run_command("evaluate data/episodes/paper.jsonl --out runs.jsonl --jobs 2", Path(temp_directory))
    measurement = usage.to_measurement("`whynot evaluate`: 1,000 building trips with the camera, on two cores")
    yield measurement._replace(target=900, unit="Y")
