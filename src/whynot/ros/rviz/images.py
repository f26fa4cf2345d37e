"""Renders explanations, questions and saliency as RGB images, since RViz has no text panel."""

import textwrap
from typing import TYPE_CHECKING

import cv2
import numpy as np
from whynot_nav import msg

from whynot.explaining import templates
from whynot.explaining.explanation import Explanation
from whynot.planning.decision import QuestionRecord
from whynot.ros.rviz import colors
from whynot.sensors.stitching import RgbImage
from whynot.visualization import heatmaps

if TYPE_CHECKING:
    from whynot.inspection.saliency.attribution import Attribution

_MAX_LINE_LENGTH = 44  # Characters.
_DEFAULT_MIN_LINE_COUNT = 12
_CHARACTER_WIDTH_PX = 10
_LINE_HEIGHT_PX = 24
_MARGIN_PX = 10


def render_help_image() -> RgbImage:
    return render_text_image("Why not?", "Click a subgoal or a place with Publish Point.")


def render_explanation_image(explanation: Explanation) -> RgbImage:
    return render_text_image(
        templates.format_query(explanation.subgoal), f"{explanation.summary}\n\n{explanation.text}"
    )


def render_question_image(question: msg.Question) -> RgbImage:
    text = f"{question.text} {question.again or question.why}"
    return render_text_image("Which way? Click it with Publish Point.", text)


def render_reply_image(record: QuestionRecord) -> RgbImage:
    quotation = f'You said "{record.answer.rstrip(".")}". ' if record.answer else ""
    text = f'{quotation}{record.reply} A click now asks "why not?" again.'
    return render_text_image(f"Question {record.number}", text)


def render_saliency_image(attribution: "Attribution") -> RgbImage:
    """Render the attribution's text, below the panorama with its heatmap and the subgoal's bearing, if there is one."""
    title = f"Evidence in decision {attribution.scene.decision.id}"
    text = f"{attribution.text} {heatmaps.format_legend(attribution)}"
    if not attribution.patches.view:
        return render_text_image(title, text)
    panorama = heatmaps.render_panorama_heatmap(attribution, show_image=True)
    height, width, _ = panorama.shape
    column = round(width * attribution.subgoal_column_fraction)
    cv2.arrowedLine(panorama, (column, 0), (column, height // 3), (0, 0, 0), 2, cv2.LINE_AA, tipLength=0.25)
    caption = render_text_image(title, f"{text} The arrow is at the subgoal.", min_line_count=0)
    return np.vstack([panorama, np.pad(caption, ((0, 0), (0, width - caption.shape[1]), (0, 0)), "edge")])


def render_text_image(title: str, text: str, min_line_count: int = _DEFAULT_MIN_LINE_COUNT) -> RgbImage:
    lines = [title]
    for paragraph in text.split("\n"):
        lines += textwrap.wrap(paragraph, _MAX_LINE_LENGTH) or [""]
    height = max(len(lines), min_line_count) * _LINE_HEIGHT_PX + 16
    image = np.full((height, _MAX_LINE_LENGTH * _CHARACTER_WIDTH_PX + 2 * _MARGIN_PX, 3), 255, np.uint8)
    for index, line in enumerate(lines):
        color = [255 * channel for channel in (colors.BLACK if index else colors.ACTUAL)]
        origin = _MARGIN_PX, _LINE_HEIGHT_PX * (index + 1)
        cv2.putText(image, line, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.55, color, 1, cv2.LINE_AA)
    return image
