"""Builds the markers and images that RViz displays. Start with `markers`."""
