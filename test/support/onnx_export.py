"""Skips the ONNX export, which takes 10 to 30 s for each model that is written."""

from unittest.mock import patch


def skip_onnx_export():
    """Return a context manager in which new networks are saved without a graph, and therefore run with torch."""
    return patch("whynot.estimation.trained_model.try_export", return_value=None)
