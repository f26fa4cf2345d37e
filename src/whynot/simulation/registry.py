"""Loads a world by name, from a generator or a map file."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from whynot.errors import ConfigError, FileFormatError
from whynot.io import expand_user, wrap_read_errors
from whynot.io.images import read_image
from whynot.mapping.grid import FREE, OCCUPIED, Mask
from whynot.mapping.map_io import load_map
from whynot.simulation.generation.buildings import generate_building
from whynot.simulation.generation.maze import generate_maze
from whynot.simulation.world import LabelGrid, SemanticClass, World

WORLD_GENERATORS = {"building": generate_building, "maze": generate_maze}


def load_world(name: str | Path) -> World:
    """Generate the world `building:SEED` or `maze:SEED`, or load one from a map_server YAML file.

    Unknown cells of a map file are solid. Semantic labels are read from its `.labels.png`, if that exists.

    Raises:
        ConfigError: `name` is neither a generated world nor a file name.
        FileError: The map or its labels cannot be read, or the map has no free cell.
    """
    generator_name, separator, seed = str(name).partition(":")
    if generator_name in WORLD_GENERATORS and separator:
        if not seed.isdecimal():
            raise ConfigError(f"the seed in {str(name)!r} must be a non-negative integer, as in {generator_name}:7")
        return WORLD_GENERATORS[generator_name](int(seed))
    map_path = expand_user(name)
    if not map_path.suffix and not map_path.is_file():
        raise ConfigError(f"unknown world {str(name)!r}; give building:SEED, maze:SEED or a map's YAML file")
    grid = load_map(map_path)
    free_mask = grid.cells == FREE
    if not free_mask.any():
        raise FileFormatError(f"the map {map_path} has no free cell")
    labels_path = map_path.with_suffix(".labels.png")
    binary_grid = replace(grid, cells=np.where(free_mask, np.int8(FREE), np.int8(OCCUPIED)))
    return World(str(name), binary_grid, _read_labels(labels_path, free_mask) if labels_path.is_file() else None)


def _read_labels(path: Path, free_mask: Mask) -> LabelGrid:
    """Read semantic labels. One that is unknown or contradicts `free_mask` becomes ROOM if free, and otherwise WALL."""
    labels = read_image(path)[::-1]
    with wrap_read_errors(path, "labels"):
        if labels.shape != free_mask.shape:
            raise FileFormatError(
                f"expected a grayscale image of the map's shape {free_mask.shape}, got {labels.shape}"
            )
    is_door_or_hallway = (labels == SemanticClass.DOOR) | (labels == SemanticClass.HALLWAY)
    floor_labels = np.where(is_door_or_hallway, labels, SemanticClass.ROOM)
    solid_labels = np.where(labels == SemanticClass.CLUTTER, labels, SemanticClass.WALL)
    return np.where(free_mask, floor_labels, solid_labels).astype(np.uint8)


def get_floor_name(world_name: str) -> str:
    """Return a name that the versions of one floor share: map files that differ only in a final number."""
    return re.sub(r"_\d+$", "", Path(world_name).stem)
