"""Run the benchmark suites, and print each measurement beside its target and the original code's, as Markdown."""

import os

# Set before any import that starts a thread pool. Commands and nodes inherit it.
os.environ.update(OMP_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")

import re
import time
import traceback
from pathlib import Path
from typing import Annotated

import psutil
import typer

from benchmarks.speed import commands, held_out, nodes, scale, stages
from benchmarks.speed.tables import format_table
from benchmarks.speed.timing import BenchmarkSkippedError, measure_reference_time
from whynot.io import write_atomic

# The keys are also the names of the tables in docs/speed.md.
_DEFAULT_SUITES = {
    "stages": stages.measure_stages,
    "nodes": nodes.measure_nodes,
    "scale": scale.measure_scaling,
    "unseen": held_out.measure_held_out_data,
    "commands": commands.measure_commands,
}
_SUITES = _DEFAULT_SUITES | {"hour": nodes.measure_memory_over_hour, "thousand": commands.measure_full_evaluation}
_SUITES_HELP = f"Any of {', '.join(_SUITES)}. By default, all but the last two, which take several minutes each."
_DOCS_PATH = Path(__file__).parents[2] / "docs" / "speed.md"


def main(
    suites: Annotated[list[str] | None, typer.Argument(help=_SUITES_HELP, show_default=False)] = None,
    write: Annotated[bool, typer.Option("--write", help="Also replace these suites' tables in docs/speed.md.")] = False,
) -> None:
    """Measure speed and memory. The unit Y is the time that scikit-image takes to search a grid of a million cells."""
    if unknown := set(suites or ()) - _SUITES.keys():
        raise typer.BadParameter(f"unknown suite {unknown.pop()!r}. {_SUITES_HELP}")
    has_failed = False
    for name in suites or _DEFAULT_SUITES:
        print(f"## {name}\n", flush=True)
        try:
            report = _run_suite(name)
        except BenchmarkSkippedError as reason:
            print(f"Skipped: {reason}.\n")
        except (RuntimeError, TimeoutError):  # A command or a node failed. The remaining suites can still run.
            traceback.print_exc()
            has_failed = True
        else:
            print(report, flush=True)
            if write:
                _replace_docs_table(name, report)
    raise typer.Exit(has_failed)


def _run_suite(name: str) -> str:
    reference_s, start_time_s, start_other_cpu_s = measure_reference_time(), time.monotonic(), _get_other_cpu_time_s()
    measurements = list(_SUITES[name]())
    elapsed_s = time.monotonic() - start_time_s
    other_cores = max(_get_other_cpu_time_s() - start_other_cpu_s, 0) / elapsed_s
    return (
        f"{format_table(measurements, reference_s)}\n1 Y was {reference_s:.3f} s."
        f" This took {elapsed_s:.0f} s, in which other programs used {other_cores:.1f} cores.\n"
    )


def _get_other_cpu_time_s() -> float:
    """Return the system's total CPU time, minus that of this process and its children."""
    total = psutil.cpu_times()
    return total.user + total.nice + total.system - sum(os.times()[:4])


def _replace_docs_table(name: str, report: str) -> None:
    pattern = rf"(?<=<!-- {name} -->\n).*?(?=<!-- end of {name} -->)"
    write_atomic(
        _DOCS_PATH, re.sub(pattern, lambda _: f"\n{report}\n", _DOCS_PATH.read_text(), flags=re.DOTALL).encode()
    )


if __name__ == "__main__":
    typer.run(main)
