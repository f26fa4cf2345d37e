"""Converts decisions, explanations and keepouts to RViz markers. Each array replaces all of the previous one."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from geometry_msgs.msg import Vector3
from numpy.typing import NDArray
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray
from whynot_nav import msg

from whynot.explaining import templates
from whynot.explaining.change import Change
from whynot.explaining.explanation import Explanation
from whynot.keepout.regions import Boundary, Keepouts, KeepoutZone
from whynot.mapping.grid import Point, Pose
from whynot.planning.decision import Decision
from whynot.ros.conversions import duration_to_ros, point_to_ros, pose_to_ros
from whynot.ros.rviz import colors
from whynot.ros.rviz.colors import Color
from whynot.visualization import heatmaps

if TYPE_CHECKING:
    from whynot.inspection.saliency.attribution import Attribution

_DECISION_LIFETIME_S = 10.0
_INFINITE_LIFETIME_S = 0.0  # As Marker defines it.
# A plan's first segments are always drawn, and each later one only if the robot is likely enough to drive it.
_MIN_SEGMENT_COUNT = 3
_MIN_SEGMENT_PROBABILITY = 0.05
_MAX_PATCH_COUNT = 300
_MIN_PATCH_SALIENCY = 0.05
_CAPTION_TEXT_HEIGHT_M = 0.55
_SUMMARY_LINE_LENGTH = 36  # Characters.


class _MarkerBuilder:
    """Builds a MarkerArray. Lengths are in meters, and `z` sets the drawing order in a top-down view."""

    def __init__(self, header: Header, lifetime_s: float) -> None:
        self.marker_array = make_clear_markers(header)
        self._header = header
        self._lifetime = duration_to_ros(lifetime_s)

    def add_disc(self, namespace: str, center: Point, color: Color, *, diameter: float, z: float) -> None:
        marker = self._add_marker(namespace, Marker.CYLINDER, (diameter, diameter, 0.02), color)
        marker.pose.position = point_to_ros(center, z)

    def add_text(
        self, namespace: str, center: Point, text: str, color: Color, *, height: float, z: float = 1.0
    ) -> None:
        marker = self._add_marker(namespace, Marker.TEXT_VIEW_FACING, (0.0, 0.0, height), color)
        marker.pose.position = point_to_ros(center, z)
        marker.text = text

    def add_caption(self, namespace: str, anchor: Point, lines: Sequence[str], *, is_above: bool = False) -> None:
        """Add text on a white background, below or above `anchor`."""
        text_height = _CAPTION_TEXT_HEIGHT_M
        center = anchor[0], anchor[1] + (0.9 + text_height * len(lines) / 2) * (1 if is_above else -1)
        size = 0.52 * text_height * max(map(len, lines)), text_height * (len(lines) + 0.4), 0.02
        background = self._add_marker(namespace, Marker.CUBE, size, colors.WHITE)
        background.pose.position = point_to_ros(center, 1.1)
        self.add_text(namespace, center, "\n".join(lines), colors.BLACK, height=text_height, z=1.2)

    def add_plan(
        self, namespace: str, decision: Decision, order: Sequence[int], color: Color, *, width: float, z: float
    ) -> None:
        """Add segments from the robot through the subgoals in `order`, thinner as they are less likely to be driven."""
        points = [decision.pose, *map(decision.positions.get, order)] if order else [decision.pose, decision.arrival]
        p_success = {subgoal.id: subgoal.p_success for subgoal in decision.subgoals}
        probabilities = np.cumprod([1.0, *(1 - p_success[subgoal_id] for subgoal_id in order)]).tolist()
        for index, (start, end, probability) in enumerate(zip(points, points[1:], probabilities, strict=False)):
            if start and end and (index < _MIN_SEGMENT_COUNT or probability >= _MIN_SEGMENT_PROBABILITY):
                self.add_line(namespace, (start, end), color, width=width * max(probability, 0.3), z=z)

    def add_line(
        self, namespace: str, points: Sequence[Sequence[float]], color: Color, *, width: float, z: float
    ) -> None:
        marker = self._add_marker(namespace, Marker.LINE_STRIP, (width, 0.0, 0.0), color)
        marker.points = [point_to_ros(point, z) for point in points]

    def add_cells(
        self, namespace: str, origin: Pose, cell_size: float, cells: NDArray, rgba_colors: Sequence[Color]
    ) -> None:
        """Add a square at each (row, column) in `cells`, of a grid with this origin and cell size."""
        marker = self._add_marker(namespace, Marker.CUBE_LIST, (cell_size, cell_size, 0.01), colors.WHITE)
        marker.pose = pose_to_ros(origin)
        marker.points = [point_to_ros(center, 0.01) for center in (cells[:, ::-1] + 0.5) * cell_size]
        marker.colors = [ColorRGBA(r=r, g=g, b=b, a=a) for r, g, b, a in rgba_colors]

    def _add_marker(self, namespace: str, marker_type: int, scale: tuple[float, float, float], color: Color) -> Marker:
        marker = Marker(
            header=self._header,
            ns=namespace,
            id=len(self.marker_array.markers),
            type=marker_type,
            lifetime=self._lifetime,
            scale=Vector3(x=scale[0], y=scale[1], z=scale[2]),
            color=ColorRGBA(r=color[0], g=color[1], b=color[2], a=1.0),
        )
        self.marker_array.markers.append(marker)
        return marker


def make_clear_markers(header: Header) -> MarkerArray:
    return MarkerArray(markers=[Marker(header=header, action=Marker.DELETEALL)])


def make_decision_markers(decision: Decision, order: Sequence[int], header: Header) -> MarkerArray:
    """Draw the goal, the planned order, and numbered subgoals: colored by p_success, or gray if excluded."""
    builder = _MarkerBuilder(header, _DECISION_LIFETIME_S)
    p_success = {subgoal.id: subgoal.p_success for subgoal in decision.subgoals}
    for subgoal_id, position in decision.positions.items():
        if subgoal_id in p_success:
            disc_color = colors.get_probability_color(p_success[subgoal_id])
            text_color = colors.BLACK if p_success[subgoal_id] > 0.6 else colors.WHITE
            builder.add_disc("subgoals", position, disc_color, diameter=1.0, z=0.4)
            builder.add_text("numbers", position, str(subgoal_id), text_color, height=0.55)
        else:
            builder.add_disc("set_aside", position, colors.EXCLUDED, diameter=0.6, z=0.3)
            builder.add_text("numbers", position, str(subgoal_id), colors.BLACK, height=0.35)
    if decision.goal:
        builder.add_disc("goal", decision.goal, colors.GOAL, diameter=1.3, z=0.25)
        builder.add_text("goal", decision.goal, "goal", colors.BLACK, height=0.5)
    builder.add_plan("order", decision, order, colors.ACTUAL, width=0.16, z=0.05)
    return builder.marker_array


def make_keepout_markers(keepouts: Keepouts, header: Header) -> MarkerArray:
    """Draw the boundary, and the keepout zones with their names."""
    builder = _MarkerBuilder(header, _INFINITE_LIFETIME_S)
    for keepout in keepouts:
        if isinstance(keepout, KeepoutZone | Boundary) and keepout.polygon:
            outline = (*keepout.polygon, keepout.polygon[0])
            builder.add_line(keepout.source, outline, colors.KEEPOUT, width=0.12, z=0.02)
        if isinstance(keepout, KeepoutZone):
            for center in keepout.places:
                builder.add_disc(keepout.source, center, colors.KEEPOUT, diameter=2 * keepout.radius, z=0.02)
            label_position = keepout.bounding_points.mean(0).tolist()
            builder.add_text("names", label_position, _replace_spaces(keepout.name), colors.BLACK, height=0.45)
    return builder.marker_array


def make_explanation_markers(explanation: Explanation, header: Header, lifetime_s: float) -> MarkerArray:
    """Draw the summary, the actual and the counterfactual plan, and each changed estimate beside its subgoal."""
    builder = _MarkerBuilder(header, lifetime_s)
    builder.add_plan("actual", explanation.decision, explanation.order, colors.ACTUAL, width=0.4, z=0.1)
    if counterfactual := explanation.counterfactual:
        builder.add_plan(
            "counterfactual", counterfactual, counterfactual.order, colors.COUNTERFACTUAL, width=0.25, z=0.15
        )
    for location in explanation.places:
        if location.subgoal == explanation.subgoal:
            builder.add_disc("asked", location.position, colors.COUNTERFACTUAL, diameter=1.5, z=0.2)
            summary_lines = list(map(_replace_spaces, textwrap.wrap(explanation.summary, _SUMMARY_LINE_LENGTH)))
            builder.add_caption("summary", location.position, summary_lines, is_above=True)
        if lines := [_format_change(change) for change in explanation.changes if change.subgoal == location.subgoal]:
            builder.add_caption("changes", location.position, lines)
    return builder.marker_array


def make_question_markers(question: msg.Question, header: Header) -> MarkerArray:
    """Draw each option with its description, and the heading that "straight on" refers to."""
    builder = _MarkerBuilder(header, _INFINITE_LIFETIME_S)
    if question.number:
        x, y, yaw = question.pose
        heading_line = (x, y), (x + 2 * np.cos(yaw), y + 2 * np.sin(yaw))
        builder.add_line("ahead", heading_line, colors.QUESTION, width=0.2, z=0.22)
    for option in question.options:
        position = option.position.x, option.position.y
        builder.add_disc("options", position, colors.QUESTION, diameter=1.7, z=0.22)
        builder.add_caption("words", position, list(map(_replace_spaces, textwrap.wrap(f"{option.words}?", 20))))
    return builder.marker_array


def make_saliency_markers(attribution: "Attribution", header: Header, lifetime_s: float) -> MarkerArray:
    """Draw the most salient map patches in the heatmap's colors, and the camera's line of sight to the subgoal."""
    builder = _MarkerBuilder(header, lifetime_s)
    patches, magnitudes = attribution.patches, np.abs(attribution.map_heat)
    threshold = np.sort(magnitudes, axis=None)[-_MAX_PATCH_COUNT:].min(initial=1.0).clip(min=_MIN_PATCH_SALIENCY)
    cells = np.argwhere(magnitudes >= threshold)
    if len(cells):
        rgba_colors = heatmaps.colorize_heatmap(attribution.map_heat[tuple(cells.T)]) / 255
        builder.add_cells("evidence", patches.grid.origin, attribution.map_patch_size_m, cells, rgba_colors.tolist())
    if patches.view:
        camera_position = patches.view.pose[:2]
        subgoal_position = attribution.scene.decision.positions[attribution.target.subgoal]
        builder.add_line("camera", (camera_position, subgoal_position), colors.BLACK, width=0.06, z=0.22)
        builder.add_disc("camera", camera_position, colors.BLACK, diameter=0.4, z=0.22)
    return builder.marker_array


def _format_change(change: Change) -> str:
    before, after = (
        _replace_spaces(templates.format_property_value(change.property, value), "")
        for value in (change.before, change.after)
    )
    return f"{_replace_spaces(templates.PROPERTY_LABELS[change.property])}:{before}->{after}"


def _replace_spaces(text: str, replacement: str = "-") -> str:
    """Replace the spaces in a marker's text, which RViz draws a meter wide."""
    return text.replace(" ", replacement)
