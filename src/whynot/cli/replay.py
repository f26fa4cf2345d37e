"""`whynot replay`: builds a map, a recording and a report from a robot's log."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from whynot.cli.options import (
    EstimatorOption,
    FootprintOption,
    OverwriteOption,
    PicturesOption,
    PriorMapOption,
    RadiusOption,
)
from whynot.cli.output import make_progress_bar
from whynot.terminal import print_text

_SOURCES_HEADING = "Sources in the log (each is detected if there is one candidate)"


def _make_source_option(description: str, metavar: str, **keywords: Any) -> object:
    return Option(help=description, metavar=metavar, rich_help_panel=_SOURCES_HEADING, **keywords)


def _make_height_option(field_name: str, description: str) -> object:
    return _make_source_option(description, "METERS", default_factory=partial(_get_default_height, field_name))


def _get_default_height(field_name: str) -> float:
    from whynot.sensors.point_clouds import HeightBand

    return getattr(HeightBand(), field_name)


def replay(
    log: Annotated[Path, Argument(help="A ROS 2 bag's directory or file, a ROS 1 bag, or a CARMEN log.")],
    *,
    output_directory: Annotated[Path, Option("--out", help="Directory for the map, the recording and the report.")],
    goal: Annotated[
        tuple[float, float] | None,
        Option(
            metavar="X Y", help="Goal in the log's frame.", show_default="the robot's farthest position from its start"
        ),
    ] = None,
    estimator: EstimatorOption = "default",
    prior_map: PriorMapOption = None,
    radius: RadiusOption = 0.22,
    footprint: FootprintOption = "",
    resolution: Annotated[float, Option(min=0.01, max=1, help="Map resolution, in meters per cell.")] = 0.05,
    stride: Annotated[float, Option(help="Decision interval: meters traveled between decisions.")] = 1.0,
    pictures: PicturesOption = False,
    overwrite: OverwriteOption = False,
    scan: Annotated[
        list[str] | None,
        _make_source_option(
            "LaserScan or PointCloud2 topic, repeated for each laser. For CARMEN, FLASER or ROBOTLASER1.", "TOPIC"
        ),
    ] = None,
    frame: Annotated[str | None, _make_source_option("tf frame to map in. By default map, else odom.", "FRAME")] = None,
    odometry: Annotated[
        str | None, _make_source_option("Odometry topic to read poses from, instead of tf.", "TOPIC")
    ] = None,
    robot_frame: Annotated[
        str | None, _make_source_option("The robot's base frame. By default base_link, else the laser's.", "FRAME")
    ] = None,
    mount: Annotated[
        tuple[float, float, float] | None,
        _make_source_option("Pose of the laser in the base frame, in meters and radians.", "X Y YAW"),
    ] = None,
    max_range: Annotated[float | None, _make_source_option("Discard ranges of this length or more.", "METERS")] = None,
    min_obstacle_height: Annotated[
        float, _make_height_option("min_obstacle_height", "Ignore PointCloud2 points below this height over the floor.")
    ],
    max_obstacle_height: Annotated[
        float, _make_height_option("max_obstacle_height", "Ignore PointCloud2 points above this height over the floor.")
    ],
    panorama: Annotated[str | None, _make_source_option("Image topic of an equirectangular camera.", "TOPIC")] = None,
    ring: Annotated[
        list[str] | None, _make_source_option("Image topic of a pinhole camera, repeated for each in a ring.", "TOPIC")
    ] = None,
    mask: Annotated[
        list[Path] | None,
        _make_source_option("Mask image whose black pixels are hidden, repeated for each camera.", "FILE"),
    ] = None,
    camera_latency: Annotated[
        float, _make_source_option("Delay from an image's capture to its timestamp.", "SECONDS")
    ] = 0.0,
) -> None:
    """Map a recorded log, and report what whynot would have decided along the way. Needs no ROS."""
    from whynot.io import validate_model
    from whynot.replay.log import Sources
    from whynot.replay.pipeline import MAP_FILE_NAME, RECORDING_FILE_NAME, REPORT_FILE_NAME, replay_log

    source_values = {
        "scan": scan,
        "frame": frame,
        "odometry": odometry,
        "robot_frame": robot_frame,
        "mount": mount,
        "max_range": max_range,
        "min_obstacle_height": min_obstacle_height,
        "max_obstacle_height": max_obstacle_height,
        "panorama": panorama,
        "ring": ring or (),
        "masks": mask or (),
        "camera_latency": camera_latency,
    }
    sources = validate_model(Sources, source_values)
    with make_progress_bar() as progress:
        task = progress.add_task("Reading the log", total=None)

        def update_progress(stage: str, completed: int, total: int) -> None:
            progress.update(task, description=stage, completed=completed, total=total)

        result = replay_log(
            log,
            output_directory,
            goal=goal,
            sources=sources,
            pictures=pictures,
            resolution=resolution,
            stride=stride,
            overwrite=overwrite,
            on_progress=update_progress,
            estimator=estimator,
            prior_map=prior_map,
            robot_radius=radius,
            footprint=footprint,
        )
    print_text(result)
    print_text(
        f"The map is {output_directory / MAP_FILE_NAME}, the decisions are {output_directory / RECORDING_FILE_NAME},"
        f" and the report is {output_directory / REPORT_FILE_NAME}"
    )
