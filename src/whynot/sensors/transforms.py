"""A transform buffer like tf2's, in pure Python, so that it also serves bags on a computer without ROS."""

import math
from bisect import bisect_left, insort
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from transforms3d.quaternions import quat2mat

from whynot.errors import InvalidMessageError, WhynotError
from whynot.mapping.grid import Pose

CACHE_DURATION_S = 10.0  # As in tf2.
_MAX_TRANSLATION_M = 1e12  # A larger one is corrupt, and could overflow.
_MAX_INTERPOLATION_GAP_S = 1.0
_STATIONARY_TOLERANCE = 0.05  # In meters or radians.
_MAX_LEAD_S = 2.0  # Ahead of the receiver's clock. SLAM and AMCL post-date their transforms by up to a second.
_RESET_CONFIRMATION_S = 1.0  # Span of consecutive out-of-range stamps that shows a reset of the publisher's clock.

Matrix = NDArray[np.float64]  # Shape (4, 4): maps a child frame's coordinates to its parent's.

_get_stamp = attrgetter("stamp_s")


class StampedTransform(NamedTuple):
    stamp_s: float
    translation: NDArray[np.float64]
    rotation: NDArray[np.float64]  # A quaternion (w, x, y, z).

    @property
    def matrix(self) -> Matrix:
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = quat2mat(self.rotation), self.translation
        return matrix


class TransformUnavailableError(WhynotError):
    """The transforms for a lookup have not arrived, but still may."""


class TransformExpiredError(WhynotError):
    """The time of a lookup precedes the buffered transforms, so a retry cannot succeed."""


@dataclass
class _FrameLink:
    """The transforms from one child frame to its parent, sorted by stamp."""

    parent: str
    is_static: bool
    history: list[StampedTransform]
    # Consecutive transforms stamped over CACHE_DURATION_S from the history: outliers, or the start of a new timeline.
    unconfirmed: list[StampedTransform] = field(default_factory=list)

    def insert(self, transform: StampedTransform) -> None:
        self.unconfirmed.clear()
        insort(self.history, transform, key=_get_stamp)
        del self.history[: bisect_left(self.history, self.history[-1].stamp_s - CACHE_DURATION_S, key=_get_stamp)]

    def insert_unconfirmed(self, transform: StampedTransform) -> None:
        """Store `transform` apart from the history, which it replaces once the new timeline is confirmed."""
        self.unconfirmed = [
            other for other in self.unconfirmed if 0 < abs(other.stamp_s - transform.stamp_s) <= CACHE_DURATION_S
        ]
        insort(self.unconfirmed, transform, key=_get_stamp)
        if self.unconfirmed[-1].stamp_s - self.unconfirmed[0].stamp_s >= _RESET_CONFIRMATION_S:
            self.history, self.unconfirmed = self.unconfirmed, []

    def select_timeline(self, time_s: float) -> list[StampedTransform]:
        """Return the transforms for a lookup at `time_s`, so that the first scans after a reset are not lost."""
        if self.unconfirmed and self.unconfirmed[0].stamp_s <= time_s <= self.unconfirmed[-1].stamp_s + _MAX_LEAD_S:
            return self.unconfirmed
        return self.history


class TransformBuffer:
    def __init__(self) -> None:
        self._links: dict[str, _FrameLink] = {}  # By child frame.

    def add_transform(
        self, parent: str, child: str, transform: StampedTransform, *, static: bool = False, now_s: float | None = None
    ) -> None:
        """Store a transform. One whose stamp is an outlier neither erases the history nor becomes the latest.

        Args:
            now_s: The receiver's clock, which distinguishes an outlier from a clock reset at once. Without it, or if
                the publisher uses another clock, a reset is accepted after a second of consecutive transforms.

        Raises:
            InvalidMessageError: The transform is malformed, or its stamp disagrees with both the history and `now_s`.
        """
        parent, child = parent.lstrip("/"), child.lstrip("/")
        description = f"the transform from '{parent}' to '{child}'"
        if not (parent and child):
            raise InvalidMessageError(f"{description} must have a non-empty frame_id and child_frame_id")
        if not (math.hypot(*transform.translation) < _MAX_TRANSLATION_M and 0.5 < math.hypot(*transform.rotation) < 2):
            raise InvalidMessageError(f"{description} must be finite, with a unit quaternion")
        if child in self.get_frame_chain(parent):
            raise InvalidMessageError(f"{description} would close a loop in the frame tree")
        link = self._links.get(child)
        if link is None or static or link.is_static:
            self._links[child] = _FrameLink(parent, static, [transform])
            return
        latest_stamp_s = link.history[-1].stamp_s
        step_s = transform.stamp_s - latest_stamp_s
        is_current, is_history_current = _is_current(transform.stamp_s, now_s), _is_current(latest_stamp_s, now_s)
        if is_history_current and not is_current and not -CACHE_DURATION_S <= step_s <= _MAX_LEAD_S:
            raise InvalidMessageError(
                f"{description} is stamped {transform.stamp_s:.2f} s, but the clock reads {now_s:.2f} s"
            )
        if not is_current and abs(step_s) > CACHE_DURATION_S:
            if parent == link.parent:
                link.insert_unconfirmed(transform)
        elif parent != link.parent or (is_current and not is_history_current and step_s < -_MAX_LEAD_S):
            self._links[child] = _FrameLink(parent, static, [transform])
        else:
            link.insert(transform)

    def lookup_transform(self, target_frame: str, source_frame: str, time_s: float | None = None) -> Matrix:
        """Return the transform of `source_frame` in `target_frame`.

        Args:
            time_s: The time to interpolate at. With None, the latest transform of each link is used.

        Raises:
            TransformUnavailableError: The frames are not connected, or `time_s` is after the latest transform.
            TransformExpiredError: `time_s` is before the earliest buffered transform.
        """
        target_chain = self.get_frame_chain(target_frame.lstrip("/"))
        source_chain = self.get_frame_chain(source_frame.lstrip("/"))
        if target_chain[-1] != source_chain[-1]:
            raise TransformUnavailableError(f"no transform joins the frames '{target_frame}' and '{source_frame}'")
        matrix: NDArray = np.eye(4)
        for frame in source_chain:
            if frame not in target_chain:
                matrix = self._lookup_link(frame, time_s).matrix @ matrix
        for frame in reversed(target_chain):
            if frame not in source_chain:
                matrix = np.linalg.solve(self._lookup_link(frame, time_s).matrix, matrix)
        return matrix

    def lookup_pose(self, target_frame: str, source_frame: str, time_s: float | None = None) -> Pose:
        """Return `lookup_transform` as x, y and yaw."""
        return matrix_to_pose2d(self.lookup_transform(target_frame, source_frame, time_s))

    def get_frame_chain(self, frame: str) -> list[str]:
        """Return `frame` and its ancestors, ending with the root."""
        frames = [frame]
        while frames[-1] in self._links:
            frames.append(self._links[frames[-1]].parent)
        return frames

    def _lookup_link(self, child: str, time_s: float | None) -> StampedTransform:
        link = self._links[child]
        if link.is_static or time_s is None:
            return link.history[-1]
        timeline = link.select_timeline(time_s)
        first_s, last_s = timeline[0].stamp_s, timeline[-1].stamp_s
        if not first_s <= time_s <= last_s:
            error_type = TransformUnavailableError if time_s > last_s else TransformExpiredError
            raise error_type(
                f"the transform from '{link.parent}' to '{child}' is known from {first_s:.2f} to {last_s:.2f} s, "
                f"not at {time_s:.2f} s"
            )
        index = bisect_left(timeline, time_s, key=_get_stamp)
        after = timeline[index]
        return after if after.stamp_s == time_s else _interpolate_transforms(timeline[index - 1], after, time_s)


class LiveTransformBuffer(TransformBuffer):
    """The buffer of a running robot, whose publishers may stall and whose clock may be reset."""

    def add_transform(
        self, parent: str, child: str, transform: StampedTransform, *, static: bool = False, now_s: float | None = None
    ) -> None:
        """Store a transform, and discard the history if it ends a gap during which the frame moved.

        Scans with poses that are interpolated across such a gap would be mapped as false walls.
        """
        link = self._links.get(child.lstrip("/"))
        super().add_transform(parent, child, transform, static=static, now_s=now_s)
        if link is not None and len(link.history) > 1:
            before, after = link.history[-2:]
            has_gap = after.stamp_s - before.stamp_s > _MAX_INTERPOLATION_GAP_S
            if has_gap and np.abs(after.matrix - before.matrix).max() > _STATIONARY_TOLERANCE:
                del link.history[:-1]

    def clear_dynamic(self) -> None:
        """Discard all but the static transforms."""
        self._links = {child: link for child, link in self._links.items() if link.is_static}


def matrix_to_pose2d(matrix: Matrix) -> Pose:
    return float(matrix[0, 3]), float(matrix[1, 3]), math.atan2(matrix[1, 0], matrix[0, 0])


def _is_current(stamp_s: float, now_s: float | None) -> bool:
    return now_s is not None and -CACHE_DURATION_S <= stamp_s - now_s <= _MAX_LEAD_S


def _interpolate_transforms(before: StampedTransform, after: StampedTransform, time_s: float) -> StampedTransform:
    fraction = (time_s - before.stamp_s) / (after.stamp_s - before.stamp_s)
    signed_fraction = math.copysign(fraction, before.rotation @ after.rotation)  # Selects the shorter arc.
    return StampedTransform(
        time_s,
        (1 - fraction) * before.translation + fraction * after.translation,
        (1 - fraction) * before.rotation + signed_fraction * after.rotation,
    )
