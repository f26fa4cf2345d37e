"""The result of a saliency method: patch scores, with their heatmaps and a text summary."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from whynot.explaining.templates import format_property_value
from whynot.inspection.attribution_target import AttributionTarget, get_recorded_value
from whynot.inspection.decision_lookup import format_advice_note
from whynot.inspection.saliency.patches import PatchGrid
from whynot.inspection.scene import Scene
from whynot.mapping.grid import Floats

_BLUR_SIGMA_PX = 3.0  # Away from the subgoal, the network samples only every few pixels of the panorama.
_MIN_SIGNIFICANT_SCORE = 1e-4  # A smaller score may be a rounding error.


@dataclass(frozen=True, eq=False)
class Attribution:
    """The saliency of each patch for one target.

    Attributes:
        of_choice: The scores explain the choice of the target's subgoal, and not the target's value.
        signed: A positive score raises the value and a negative one lowers it. Otherwise scores are magnitudes.
        value: The target's value with nothing masked.
        without_panorama: Its value with the whole panorama masked.
        without_map: Its value with the whole map masked.
        fidelity: For a surrogate model, its R squared on held-out masks.
        scores: Shape (patches,).
        sample_counts: Shape (patches,), if each score is a sum over the network's input pixels: how many there are.
    """

    method: str
    target: AttributionTarget
    of_choice: bool
    signed: bool
    value: float
    without_panorama: float
    without_map: float
    fidelity: float | None
    scores: Floats = field(repr=False)
    patches: PatchGrid = field(repr=False)
    scene: Scene = field(repr=False)
    sample_counts: Floats | None = field(default=None, repr=False)

    @property
    def subject(self) -> str:
        """A noun phrase for what the scores explain."""
        return f"the choice of Subgoal {self.target.subgoal}" if self.of_choice else str(self.target)

    @cached_property
    def panorama_heat(self) -> Floats:
        """The panorama's heatmap: for each pixel, the local root mean square of the scores, scaled into [-1, 1].

        It is empty without a panorama. A network samples the panorama far more densely towards a subgoal, so summed
        scores are normalized by their sample counts. Otherwise a blank wall there would dominate the heatmap.
        """
        if not self.patches.view:
            return np.zeros((0, 0))
        scores = self.scores[self.patches.pixel_labels]
        counts = np.ones_like(scores) if self.sample_counts is None else self.sample_counts[self.patches.pixel_labels]
        signed_squares = scores * np.abs(scores) / np.maximum(counts, 1)
        magnitudes = np.sqrt(_blur_panorama(np.abs(signed_squares)) / (_blur_panorama(counts) + 1e-9))
        return _scale_to_peak(np.copysign(magnitudes, _blur_panorama(signed_squares)), self._heatmap_peaks[0])

    @cached_property
    def map_heat(self) -> Floats:
        """The map's heatmap: a value in [-1, 1] for each patch, shape (rows, columns) from the grid's origin."""
        return _scale_to_peak(self.patches.arrange_on_map(self.scores), self._heatmap_peaks[1])

    @property
    def map_patch_size_m(self) -> float:
        return self.patches.map_patch_size_cells * self.patches.grid.resolution

    @property
    def subgoal_column_fraction(self) -> float:
        """The subgoal's horizontal position in the panorama, from 0 at the left edge to 1 at the right."""
        assert self.patches.view is not None
        (x, y, yaw), position = self.patches.view.pose, self.scene.decision.positions[self.target.subgoal]
        return (0.5 - (math.atan2(position[1] - y, position[0] - x) - yaw) / math.tau) % 1

    @property
    def text(self) -> str:
        scene, target = self.scene, self.target
        value_text, no_panorama_text, no_map_text = (
            format_property_value(target.property, value)
            for value in (self.value, self.without_panorama, self.without_map)
        )
        sentences = [f"{target} is {value_text}."]
        if not self.patches.view:
            sentences.append(f"There is no picture of it. With the map blanked it would be {no_map_text}.")
        elif math.isclose(self.without_panorama, self.value, rel_tol=1e-6):
            sentences.append(f"Its picture has no effect on that. With the map blanked it would be {no_map_text}.")
        else:
            sentences.append(
                f"With its picture made plain it would be {no_panorama_text}, and with the map blanked {no_map_text}."
            )
        if not any(self._heatmap_peaks):
            sentences.append(f"No patch bears on {self.subject}.")
        recorded_value = get_recorded_value(scene.decision, target)
        if recorded_value is not None and not scene.reproduces_value(target, use_advice=False):
            if scene.reproduces_value(target):
                causes = "advice"
            elif any(subgoal.without_prior_map for subgoal in scene.decision.subgoals):
                causes = "the floor plan"
            else:
                causes = "another estimator, " * scene.is_what_if + "an intervention, or pictures that were not kept"
            recorded_text = format_property_value(target.property, recorded_value)
            sentences.append(f"The decision itself had {recorded_text}, from {causes}.")
        return " ".join([*sentences, format_advice_note(scene.decision)]).strip()

    def to_dict(self) -> dict[str, Any]:
        """Return JSON-serializable values. They contain no image."""
        patches, panorama = self.patches, None
        if patches.view:
            panorama = {
                "pose": patches.view.pose,
                "pixels": patches.panorama_patch_size_px,
                "scores": patches.arrange_on_panorama(self.scores).round(6).tolist(),
            }
        field_names = "method", "of_choice", "signed", "value", "without_panorama", "without_map", "fidelity", "text"
        return {
            "decision": self.scene.decision.id,
            "estimator": self.scene.revision,
            **self.target._asdict(),
            **{name: getattr(self, name) for name in field_names},
            "panorama": panorama,
            "map": {
                "origin": patches.grid.origin,
                "metres": self.map_patch_size_m,
                "scores": patches.arrange_on_map(self.scores).round(6).tolist(),
            },
        }

    @cached_property
    def _heatmap_peaks(self) -> Floats:
        """The peaks of the panorama's heatmap and the map's. An input with little total saliency is drawn faintly."""
        magnitudes = np.abs(self.scores)
        totals = np.array([part.sum() for part in np.split(magnitudes, [self.patches.panorama_patch_count])])
        return np.sqrt(totals / totals.max()) if magnitudes.max(initial=0) > _MIN_SIGNIFICANT_SCORE else np.zeros(2)


def _blur_panorama(image: Floats) -> Floats:
    """Apply a Gaussian blur that wraps around horizontally."""
    padding_px = round(4 * _BLUR_SIGMA_PX)
    padded = np.pad(image, ((0, 0), (padding_px, padding_px)), "wrap")
    return np.asarray(cv2.GaussianBlur(padded, (0, 0), _BLUR_SIGMA_PX)[:, padding_px:-padding_px], float)


def _scale_to_peak(heatmap: Floats, peak: float) -> Floats:
    return heatmap * (peak / (np.abs(heatmap).max() or 1.0))
