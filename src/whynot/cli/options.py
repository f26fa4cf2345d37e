"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from whynot.errors import FileAccessError

EpisodesArgument = Annotated[
    Path, Argument(help="Episodes file: JSON Lines of map, start and goal, as `whynot episodes` writes.")
]
RunsArgument = Annotated[Path, Argument(help="Runs file, as `whynot evaluate` writes.")]
RecordingArgument = Annotated[Path, Argument(help="Recording of a trip (.trip).")]
DecisionsArgument = Annotated[Path, Argument(help="Recording of a trip (.trip), or one decision (.json).")]

EstimatorOption = Annotated[
    str,
    Option(
        help="A shipped model's name, a model file, 'geometric', 'optimistic', or package.module:name for your own."
    ),
]
EvidenceEstimatorOption = Annotated[
    str, Option(help="Estimator that made the recording, named as for `whynot evaluate`. Used only by --evidence.")
]
WhatIfOption = Annotated[
    bool, Option("--what-if", help="Allow an --estimator other than the one that made the recorded decision.")
]
MapsOption = Annotated[
    list[Path] | None, Option(help="A map file, a directory of maps, or a quoted glob like 'maps/a*'. Repeatable.")
]
RadiusOption = Annotated[float, Option(help="Robot radius, in meters.")]
FootprintOption = Annotated[
    str,
    Option(help='Robot footprint as in Nav2, such as "[[0.3, 0.2], ...]".', show_default="a circle of --radius"),
]
PriorMapOption = Annotated[
    Path | None, Option(help="Map file of an inaccurate floor plan, in the same frame, as evidence for the estimates.")
]
CameraOption = Annotated[Literal["on", "off"], Option(help="Whether the simulated robot has a camera.")]
PicturesOption = Annotated[bool, Option("--pictures", help="Include camera images, which may show bystanders.")]
JobsOption = Annotated[int | None, Option(min=1, help="Number of local worker processes.", show_default="one per core")]
SchedulerOption = Annotated[str | None, Option(help="Address of a Dask scheduler, to run on its cluster.")]
SeedOption = Annotated[int, Option(min=0, help="Random seed. The same seed gives the same result.")]
FigureOutputOption = Annotated[
    Path, Option(help="Figure to write: PNG, SVG or PDF. Its data is written beside it, in a JSON file.")
]
OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]


def find_map_files(paths: list[Path]) -> list[str]:
    """Expand the values of `--maps` into the absolute paths of YAML files."""
    return [str(file.resolve()) for file in expand_paths(paths, (".yaml", ".yml"), "map file")]


def expand_paths(paths: list[Path], suffixes: tuple[str, ...], description: str) -> list[Path]:
    """Replace each directory or glob in `paths` with its files that have one of `suffixes`, in sorted order.

    Raises:
        FileAccessError: One of `paths` matches no file. `description` names the kind of file in the message.
    """
    all_files = []
    for path in paths:
        matches = path.iterdir() if path.is_dir() else path.parent.glob(path.name)
        files = [path] if path.is_file() else sorted(file for file in matches if file.suffix in suffixes)
        if not files:
            raise FileAccessError(f"no {description} at {path}")
        all_files += files
    return all_files
