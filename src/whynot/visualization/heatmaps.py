"""Colors saliency heatmaps, identically for figures, RViz and reports."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from whynot.mapping.grid import Floats

if TYPE_CHECKING:
    from whynot.inspection.saliency.attribution import Attribution

# Red and blue are color-blind safe, and differ from the green of the maze's marks.
POSITIVE_RGB = (215, 25, 80)
NEGATIVE_RGB = (0, 110, 235)

_MAX_OPACITY = 0.85
_OPACITY_GAMMA = 0.75
_BACKGROUND_GRAY = 225


def colorize_heatmap(heatmap: Floats) -> NDArray[np.uint8]:
    """Convert values in [-1, 1] to an RGBA overlay of shape (..., 4): the sign sets the color, the size the alpha."""
    colors = np.where(heatmap[..., None] < 0, NEGATIVE_RGB, POSITIVE_RGB)
    alpha = 255 * _MAX_OPACITY * np.abs(heatmap[..., None]) ** _OPACITY_GAMMA
    return np.concatenate([colors, alpha], -1).round().astype(np.uint8)


def render_panorama_heatmap(attribution: "Attribution", *, show_image: bool) -> NDArray[np.uint8]:
    """Return an RGB image of the heatmap over the faded panorama, or over gray without `show_image`."""
    background = 0.6 * attribution.patches.panorama + 0.4 * _BACKGROUND_GRAY if show_image else _BACKGROUND_GRAY
    colors, alpha = np.split(colorize_heatmap(attribution.panorama_heat), [3], -1)
    return (background + (colors.astype(float) - background) * (alpha / 255)).round().astype(np.uint8)


def format_legend(attribution: "Attribution") -> str:
    if not attribution.signed:
        return "Redder matters more; the strongest is always full red."
    return "Red speaks for it, and blue against." if attribution.of_choice else "Red raises it, and blue lowers it."
