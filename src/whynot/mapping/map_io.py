"""Reads and writes map files by the rules of Nav2's map_server (Jazzy 1.3.7 and later).

One rule differs: the gray that map_saver writes for unknown cells is never free in a trinary map.
"""

from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal

import numpy as np
import yaml
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from whynot.errors import FileFormatError
from whynot.io import (
    MAX_YAML_BYTES,
    ExtensibleModel,
    FileKind,
    check_replaceable,
    expand_user,
    read_bytes,
    reject_duplicate_keys,
    validate_model,
    wrap_read_errors,
    write_output,
)
from whynot.io.images import encode_png, read_image
from whynot.mapping.grid import FREE, OCCUPIED, UNKNOWN, GridMap, Pose

_OCCUPIED_GRAY = 0
_UNKNOWN_GRAY = 205
_FREE_GRAY = 254


class _StringLoader(yaml.BaseLoader):
    """Loads every scalar as a string. As in map_server, the key determines the type: an image may be named 007."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        reject_duplicate_keys([(key.value, None) for key, _ in node.value if isinstance(key, yaml.ScalarNode)])
        return super().construct_mapping(node, deep)


def _to_lower_case(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


class MapMetadata(ExtensibleModel):
    """The contents of a map_server YAML file."""

    image: str = Field(min_length=1)
    resolution: float = Field(gt=0)
    origin: Pose
    negate: bool
    occupied_thresh: float = Field(ge=0, le=1)
    free_thresh: float = Field(ge=0, le=1)
    mode: Annotated[Literal["trinary", "scale", "raw"], BeforeValidator(_to_lower_case)] = "trinary"


def load_map(path: str | Path) -> GridMap:
    """Load the map that a map_server YAML file describes.

    Raises:
        FileError: The file or its image is missing, unreadable or malformed.
    """
    return load_map_and_image(path)[0]


def load_map_and_image(path: str | Path) -> tuple[GridMap, NDArray[np.uint8]]:
    """Return a map, and the pixels that it was read from, top row first."""
    path = expand_user(path)
    with wrap_read_errors(path, "map"):
        if path.suffix.lower() in (".pgm", ".png", ".bmp"):
            raise FileFormatError(f"expected the map's YAML file, got a {path.suffix} image")
        text = read_bytes(path, MAX_YAML_BYTES).replace(b"\t", b" ")  # YAML allows tabs beside values; PyYAML does not.
        metadata = validate_model(MapMetadata, yaml.load(text, _StringLoader))
        pixels = read_image(_resolve_image_path(path, metadata.image))
        gray, is_opaque = _split_gray_and_opacity(pixels)
        cells = _build_occupancy_table(metadata)[gray]
        if metadata.mode != "raw":
            cells[~is_opaque] = UNKNOWN
        return GridMap(cells[::-1], metadata.resolution, metadata.origin), pixels


def save_map(grid: GridMap, path: str | Path) -> None:
    """Write a YAML file, and a PNG with the same stem, which load as exactly `grid`."""
    path = expand_user(path)
    cells, image_path = grid.cells[::-1], path.with_suffix(".png")
    class_masks = [cells == FREE, cells == OCCUPIED, cells == UNKNOWN]
    is_trinary = np.logical_or.reduce(class_masks).all()
    class_grays = np.array([_FREE_GRAY, _OCCUPIED_GRAY, _UNKNOWN_GRAY], np.uint8)
    gray = np.select(class_masks, class_grays) if is_trinary else cells.view(np.uint8)
    metadata = MapMetadata(
        image=image_path.name,
        resolution=grid.resolution,
        origin=grid.origin,
        negate=False,
        occupied_thresh=0.65,
        free_thresh=0.196,  # With map_saver's 0.25, map_server would read unknown cells as free.
        mode="trinary" if is_trinary else "raw",
    )
    fields = metadata.model_dump(mode="json") | {"negate": 0}  # ROS 1 requires an integer.
    check_replaceable(path, FileKind.MAP)  # Before the image is replaced.
    write_output(image_path, encode_png(gray), FileKind.IMAGE)
    write_output(path, yaml.safe_dump(fields, sort_keys=False, default_flow_style=None).encode(), FileKind.MAP)


def _resolve_image_path(yaml_path: Path, image: str) -> Path:
    declared_path = yaml_path.parent / expand_user(image)
    # map_saver often writes an absolute path, which becomes invalid when the two files are copied elsewhere.
    sibling_path = yaml_path.parent / PureWindowsPath(image).name
    return sibling_path if not declared_path.exists() and sibling_path.is_file() else declared_path


def _split_gray_and_opacity(pixels: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    is_opaque = pixels[..., 3] == 255 if pixels.shape[2:] == (4,) else np.ones(pixels.shape[:2], np.bool_)
    if pixels.ndim == 2:
        return pixels, is_opaque
    # GraphicsMagick's integer luma, which map_server relies on.
    luma = sum(weight * pixels[..., channel].astype(np.uint32) for channel, weight in enumerate((117, 601, 306)))
    return (np.asarray(luma) >> 10).astype(np.uint8), is_opaque


def _build_occupancy_table(metadata: MapMetadata) -> NDArray[np.int8]:
    """Return the cell value for each of the 256 gray levels."""
    gray = np.arange(256)
    if metadata.mode == "raw":
        return np.where(gray <= OCCUPIED, gray, UNKNOWN).astype(np.int8)
    brightness = gray.astype(np.float32) / np.float32(255)
    occupancy = brightness if metadata.negate else np.float32(1) - brightness
    free_thresh, occupied_thresh = np.float32(metadata.free_thresh), np.float32(metadata.occupied_thresh)
    intermediate_values = np.full(256, float(UNKNOWN))
    if metadata.mode == "scale" and occupied_thresh > free_thresh:
        intermediate_values = np.floor(100 * (occupancy - free_thresh) / (occupied_thresh - free_thresh) + 0.5)
    conditions = [occupancy <= free_thresh, occupancy >= occupied_thresh]
    cell_values = np.select(conditions, [FREE, OCCUPIED], intermediate_values).astype(np.int8)
    if metadata.mode == "trinary" and cell_values[_UNKNOWN_GRAY] == FREE:
        # map_saver writes free_thresh: 0.25, which is above the occupancy of its own unknown gray (0.196).
        cell_values[_UNKNOWN_GRAY] = UNKNOWN
    return cell_values
