"""Colorblind-safe colors: viridis for probabilities, and the Okabe-Ito palette for categories."""

from collections.abc import Sequence

from whynot.visualization.images import make_viridis_palette

Color = Sequence[float]  # Red, green and blue, from 0 to 1.

ACTUAL = (0.0, 0.45, 0.7)
COUNTERFACTUAL = (0.9, 0.62, 0.0)
GOAL = (0.8, 0.47, 0.65)
KEEPOUT = (0.84, 0.37, 0.0)
QUESTION = (0.0, 0.62, 0.45)
EXCLUDED = (0.6, 0.6, 0.6)
BLACK = (0.0, 0.0, 0.0)
WHITE = (1.0, 1.0, 1.0)

_VIRIDIS_HEX_COLORS = make_viridis_palette(256)


def get_probability_color(probability: float) -> Color:
    """Return the color that the HTML report uses too: dark purple for 0, up to yellow for 1."""
    hex_color = _VIRIDIS_HEX_COLORS[round(255 * probability)]
    return [channel / 255 for channel in bytes.fromhex(hex_color.removeprefix("#"))]
