"""`whynot floor-plan`: makes a prior map from a picture of a floor plan."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from whynot.cli.options import OverwriteOption
from whynot.cli.output import validate_output_path
from whynot.errors import ConfigError
from whynot.terminal import print_text

_ReferenceValues = tuple[float, float, float, float]
_REFERENCE_METAVAR = "PIXEL_X PIXEL_Y X Y"


def floor_plan(
    picture: Annotated[Path, Argument(help="Picture of the plan, seen square-on: PNG, JPEG, TIFF, BMP or PGM.")],
    first: Annotated[
        _ReferenceValues,
        Option(
            metavar=_REFERENCE_METAVAR,
            help="A reference point near the robot's start: its pixel from the picture's top left, then its position"
            " in the map frame, in meters.",
        ),
    ],
    second: Annotated[
        _ReferenceValues, Option(metavar=_REFERENCE_METAVAR, help="Another reference point, far from the first.")
    ],
    out: Annotated[Path, Option(help="Map file to write (YAML). Its image is written beside it, as a PNG.")],
    goal: Annotated[
        tuple[float, float] | None,
        Option(metavar="PIXEL_X PIXEL_Y", help="A pixel whose position in the map frame is printed."),
    ] = None,
    min_wall: Annotated[
        float, Option(min=0, max=1, help="Minimum wall thickness in meters. Thinner strokes are dropped.")
    ] = 0.08,
    overwrite: OverwriteOption = False,
) -> None:
    """Convert a picture of a floor plan to a map file, for use as a prior map."""
    from whynot.io import FileKind
    from whynot.io.images import read_image
    from whynot.mapping.map_io import save_map
    from whynot.prior.plan_image import PlanFrame, ReferencePoint, convert_plan_image, validate_pixel

    if out.suffix.lower() not in (".yaml", ".yml"):
        raise ConfigError(f"--out must be a YAML file, got {out}")
    image_path = out.with_suffix(".png")
    validate_output_path(out, FileKind.MAP, picture, may_exist=overwrite)
    validate_output_path(image_path, FileKind.IMAGE, picture, may_exist=overwrite)
    image = read_image(picture)
    for name, values in {"--first": first, "--second": second, "--goal": goal}.items():
        if values:
            validate_pixel(values[:2], image, f"the pixel of {name}")
    frame = PlanFrame(ReferencePoint(first[:2], first[2:]), ReferencePoint(second[:2], second[2:]))
    grid = convert_plan_image(image, frame, min_wall)
    save_map(grid, out)
    height_m, width_m = (count * grid.resolution for count in grid.cells.shape)
    print_text(f"The map is {out}, {width_m:.0f} by {height_m:.0f} m. Check its walls and doors in {image_path}")
    if goal:
        x, y = frame.pixel_to_world(goal)
        print_text(f"The goal is at x: {x:.2f}, y: {y:.2f}")
