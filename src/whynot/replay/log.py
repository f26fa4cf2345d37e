"""The interface of log readers: which sources to read, the frames that they yield, and a log of skipped data."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Protocol, Self

from pydantic import BeforeValidator, Field, model_validator

from whynot.errors import ConfigError
from whynot.estimation.protocol import View
from whynot.io import StrictModel
from whynot.mapping.grid import Pose
from whynot.mapping.scan import Scan
from whynot.sensors.point_clouds import HeightBand


def _to_tuple(value: Any) -> Any:
    return (value,) if isinstance(value, str) and value else value or ()


class Sources(HeightBand, StrictModel):
    """The topics and frames to read from a log. An omitted one is detected, if the log has only one candidate."""

    # LaserScan or PointCloud2 topics, or a CARMEN message type. A single one may be given as a string.
    scan: Annotated[tuple[str, ...], BeforeValidator(_to_tuple)] = ()
    frame: str | None = None  # The tf frame to map in.
    odometry: str | None = None  # A topic to read poses from, instead of tf.
    robot_frame: str | None = None
    mount: Pose | None = None  # The laser's pose in the robot's frame.
    panorama: str | None = None  # The image topic of an equirectangular camera.
    ring: tuple[str, ...] = ()  # The image topics of pinhole cameras.
    masks: tuple[Path, ...] = ()  # One image for each camera, whose black pixels are hidden.
    camera_latency: float = Field(0.0, ge=0, le=5)  # Seconds from an image's capture to its timestamp.
    max_range: float | None = Field(None, gt=0)  # Ranges of this many meters or more are discarded.

    @model_validator(mode="after")
    def _check_mutually_exclusive_fields(self) -> Self:
        for first, second in ("frame", "odometry"), ("panorama", "ring"):
            if getattr(self, first) and getattr(self, second):
                raise ConfigError(f"give --{first} or --{second}, not both")
        return self


class SensorFrame(NamedTuple):
    scan: Scan
    pose: Pose  # The robot's, in the map frame.
    decode_view: Callable[[], View | None] = lambda: None  # The latest camera view, decoded only on demand.


class SkipLog:
    """Counts skipped data by category, and keeps the first cause of each. Iterating yields lines for the user."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first_causes: dict[str, str] = {}
        self._warnings: dict[str, None] = {}  # An ordered set.

    def record_skip(self, category: str, cause: object) -> None:
        self._counts[category] += 1
        self._first_causes.setdefault(category, str(cause))

    def add_warning(self, text: str) -> None:
        self._warnings[text] = None

    def __iter__(self) -> Iterator[str]:
        yield from self._warnings
        for category, count in self._counts.items():
            yield f"Skipped {category}: {count:,} ({'first: ' if count > 1 else ''}{self._first_causes[category]})."

    def format_failure(self, message: str) -> str:
        """Append the warnings and skip counts to the error `message`, since they may be its cause."""
        return ". ".join([message, *(line.removesuffix(".") for line in self)])


class LogReader(Protocol):
    description: str  # The selected sources, for the user.
    scan_count: int

    def read_frames(self, skip_log: SkipLog) -> Iterator[SensorFrame]:
        """Yield one frame for each usable scan. Every call starts from the beginning of the log."""
