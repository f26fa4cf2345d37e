"""Builds the saliency maps that a report shows with its explanations, as JSON values."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from whynot.errors import WhynotError
from whynot.estimation.loading import load_estimator
from whynot.estimation.protocol import Estimator
from whynot.explaining.explanation import Explanation
from whynot.inspection.attribution_target import SaliencyUnavailableError, select_attribution_target
from whynot.inspection.saliency.attribution import Attribution
from whynot.inspection.scene import load_recorded_scenes
from whynot.recording.trip_file import Recording
from whynot.visualization import heatmaps
from whynot.visualization.images import encode_overlay, encode_panorama


class ReportSaliency:
    """Computes saliency for the decisions `decision_ids` of a recording, one at a time and in order."""

    def __init__(
        self,
        recording: Recording,
        decision_ids: Collection[int],
        estimator: Estimator | str | Path,
        *,
        include_panorama: bool,
    ) -> None:
        self._scenes = load_recorded_scenes(recording, decision_ids, load_estimator(estimator))
        self._include_panorama = include_panorama

    def build_next_frame(self, explanations: Sequence[Explanation]) -> dict[str, Any]:
        """Return the next decision's payload fields. Explanations with the same attribution target share one map.

        Raises:
            SaliencyUnavailableError: The estimator failed, or is not the one that made the decision.
        """
        from whynot.inspection.saliency.scoring import evidence  # Loads ONNX Runtime, unlike other reports.

        targets = {explanation.subgoal: select_attribution_target(explanation) for explanation in explanations}
        unique_targets = list(dict.fromkeys(targets.values()))
        try:
            scene = next(self._scenes)
            attributions = [evidence(scene, target) for target in unique_targets]
        except WhynotError as error:
            raise SaliencyUnavailableError(str(error)) from error
        return {
            "saliency": [self._serialize_attribution(attribution) for attribution in attributions],
            "saliency_index_by_subgoal": {subgoal: unique_targets.index(target) for subgoal, target in targets.items()},
        }

    def _serialize_attribution(self, attribution: Attribution) -> dict[str, Any]:
        panorama = None
        # Without the panorama its heatmap is omitted too, since that may show a person's outline.
        if self._include_panorama and attribution.patches.view:
            panorama = {
                "image": encode_panorama(heatmaps.render_panorama_heatmap(attribution, show_image=True)),
                "x_fraction": round(attribution.subgoal_column_fraction, 3),
            }
        return {
            "subgoal": attribution.target.subgoal,
            "text": f"{attribution.text} {heatmaps.format_legend(attribution)}",
            "map": {
                "image": encode_overlay(heatmaps.colorize_heatmap(attribution.map_heat)),
                "origin": attribution.patches.grid.origin,
                "resolution": attribution.map_patch_size_m,
            },
            "panorama": panorama,
        }
