"""Helpers for the tests of `whynot.inspection`."""

import json
from pathlib import Path

import cv2
from support.maps import CORRIDOR, grid_from_ascii

from whynot import Navigator
from whynot.inspection import Scene

# Rotated and far from the world's origin, to expose frame errors.
_ROTATED_CORRIDOR = grid_from_ascii(CORRIDOR, origin=(500.0, -30.0, 1.2))


def corridor_to_world(x, y):
    """Convert meters along the rotated corridor's own axes to world coordinates."""
    resolution_m = _ROTATED_CORRIDOR.resolution
    return _ROTATED_CORRIDOR.cell_to_world((y / resolution_m - 0.5, x / resolution_m - 0.5))


def make_corridor_scene(estimator, goal=(15, 6), panorama=None):
    """Make one decision in the rotated corridor. `goal` is in the corridor's own axes."""
    navigator = Navigator(estimator=estimator, budget=None)
    pose = *corridor_to_world(4.5, 1.25), 0.3
    return Scene.of(navigator, navigator.decide(_ROTATED_CORRIDOR, pose, corridor_to_world(*goal), panorama=panorama))


def write_map_files(yaml_path, pixels):
    """Write `pixels` (top row first, 254 for free) as a Nav2 map with 0.1 m cells, and return `yaml_path`."""
    image_path = yaml_path.with_suffix(".png")
    cv2.imwrite(str(image_path), pixels)
    thresholds = "negate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
    yaml_path.write_text(f"image: {image_path.name}\nresolution: 0.1\norigin: [0, 0, 0]\n{thresholds}")
    return yaml_path


def read_json(path):
    return json.loads(Path(path).read_text())


def is_blank_image(path):
    return cv2.imread(str(path)).std() <= 10
