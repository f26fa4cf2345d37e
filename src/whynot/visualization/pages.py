"""Renders the trip report and the live page from assets/, each as one HTML document with no external resource."""

import base64
import hashlib
from pathlib import Path
from typing import Any, Literal

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from whynot.visualization.images import make_viridis_palette

_ASSET_DIRECTORY = Path(__file__).with_name("assets")
_PALETTE_SIZE = 101  # One color for each whole percent of p_success.
# The shared scripts and then a page's own are concatenated in this order into one module, so they share a scope.
_SHARED_SCRIPTS = ("common", "label_layout", "viewport", "map", "panorama", "panel", "page")
_PAGE_SCRIPTS = {"report": ("timeline", "report"), "live": ("connection", "confirmation", "map_tools", "live")}


def render_page(page: Literal["report", "live"], **context: Any) -> str:
    """Render the template `page`.html with `context`. Its security policy admits only its own style and script."""
    environment = Environment(loader=FileSystemLoader(_ASSET_DIRECTORY), autoescape=True, undefined=StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters["sha256"] = _compute_csp_hash
    return environment.get_template(f"{page}.html").render(
        style=_concatenate_assets(("page", page), ".css"),
        script=_concatenate_assets(_SHARED_SCRIPTS + _PAGE_SCRIPTS[page], ".js"),
        palette=make_viridis_palette(_PALETTE_SIZE),
        **context,
    )


def _concatenate_assets(names: tuple[str, ...], suffix: str) -> str:
    return "\n".join((_ASSET_DIRECTORY / f"{name}{suffix}").read_text(encoding="utf-8") for name in names)


def _compute_csp_hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
