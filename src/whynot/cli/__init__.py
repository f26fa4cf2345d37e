"""The `whynot` command. Typer names each command after its function, and each option after its parameter.

Commands import their dependencies when they run, so that `--help` is fast.
"""

import atexit
import gc
import os
import sys
from typing import Annotated

from typer import Exit, Option

from whynot import __version__
from whynot.cli import (
    compare,
    demo,
    doctor,
    evaluate,
    floor_plan,
    inspect,
    intervene,
    replay,
    report,
    train,
    warm_up,
    why_not,
)
from whynot.cli.help import build_app
from whynot.errors import WhynotError
from whynot.extras import EXTRAS_BY_MODULE, describe_missing_module
from whynot.terminal import escape_controls, print_text

_SIGINT_EXIT_CODE = 130

app = build_app(
    'Navigation in unseen buildings that can answer "why not that way?"',
    {
        "Driving and asking": (demo.demo, why_not.why_not, report.report, replay.replay),
        "Setting up": (doctor.doctor, floor_plan.floor_plan, warm_up.warm_up),
        "Evaluating": (evaluate.episodes, evaluate.evaluate, compare.compare, compare.summarise, intervene.intervene),
        "Learning": (
            train.collect,
            train.label,
            train.train,
            train.combine,
            train.calibrate,
            train.export,
            train.train_asking,
        ),
    },
)
app.add_typer(inspect.app, name="inspect", rich_help_panel="Evaluating")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print_text(f"whynot {__version__}")
        raise Exit


@app.callback()
def _declare_global_options(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    """Declare the options that precede a command."""


def main() -> None:
    """Run the command. Bad input and operating system errors print one line; a bug prints its traceback."""
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # OpenCV would log a corrupt image beside our error.
    atexit.register(_skip_final_collections)
    try:
        app()
    except (WhynotError, OSError) as error:
        sys.exit(escape_controls(f"whynot: {error}"))
    except SystemError as error:
        # numba raises this when Ctrl-C interrupts compiled code.
        if not isinstance(_get_root_cause(error), KeyboardInterrupt):
            raise
        sys.exit(_SIGINT_EXIT_CODE)
    except ModuleNotFoundError as error:
        if (package_name := str(error.name).partition(".")[0]) not in EXTRAS_BY_MODULE:
            raise
        extra = "inspect" if sys.argv[1:2] == ["inspect"] else None  # It covers all that those commands import.
        sys.exit(f"whynot: {describe_missing_module('this command', package_name, extra)}")


def _skip_final_collections() -> None:
    """Keep the exiting interpreter from traversing every object of numba. torch would report its objects as leaked."""
    if "torch" not in sys.modules:
        gc.freeze()


def _get_root_cause(error: BaseException) -> BaseException:
    while error.__cause__:
        error = error.__cause__
    return error
