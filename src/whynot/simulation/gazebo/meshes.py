"""Exports a world as textured Wavefront OBJ meshes, with the same appearance as in the built-in renderer."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from whynot.errors import InvalidInputError
from whynot.io.images import encode_png
from whynot.mapping.grid import GridMap
from whynot.simulation.camera.appearance import BORDER_CELLS, DOOR_FRAME_WIDTH_M, MARK_RADIUS_M, SceneAppearance
from whynot.simulation.camera.materials import (
    CEILING_FACE,
    DOOR_FRAME_ID,
    DOOR_ID,
    FLOOR_FACE,
    FURNITURE_IDS,
    HALLWAY_ID,
    SIDE_FACE,
    TEXTURE_PERIOD_M,
    MaterialIds,
    MaterialPalette,
)

MAX_FACE_COUNT = 300_000  # For each face orientation.
_DECAL_OFFSET_M = 0.005  # Of marks from the floor and of lamps from the ceiling.
_TEXTURE_UPSAMPLING = 4  # Keeps texel edges sharp under Gazebo's texture filtering.
_UNIT_CIRCLE = np.array([(math.sin(angle), math.cos(angle)) for angle in np.linspace(0, math.tau, 16, endpoint=False)])

_Vertex = tuple[float, ...]  # Row, column, and height in meters.


class _Material(NamedTuple):
    color: tuple[float, ...]
    texture_id: int | None = None


_Face = tuple[_Material, list[_Vertex]]  # Counterclockwise, seen from the visible side.


def write_meshes(grid: GridMap, appearance: SceneAppearance, output_directory: Path) -> None:
    """Write `sides.obj` (vertical faces, also the collision mesh), `levels.obj` (horizontal faces) and materials.

    Both meshes are in the map frame.

    Raises:
        InvalidInputError: The map needs more than `MAX_FACE_COUNT` faces of one orientation.
    """
    meshes = {
        "sides": list(_build_vertical_faces(appearance)),
        "levels": [*_build_horizontal_faces(appearance), *_build_mark_faces(grid, appearance)],
    }
    materials = list(dict.fromkeys(material for faces in meshes.values() for material, _ in faces))
    definitions = []
    for index, material in enumerate(materials):
        texture = _bake_texture(appearance.palette, material)
        (output_directory / f"material{index}.png").write_bytes(encode_png(texture))
        definitions.append(f"newmtl material{index}\nKd 1 1 1\nKs 0 0 0\nmap_Kd material{index}.png\n")
    (output_directory / "materials.mtl").write_text("".join(definitions))
    for name, faces in meshes.items():
        lines = _format_obj_lines(faces, materials, grid, appearance.palette)
        (output_directory / f"{name}.obj").write_text("\n".join(lines) + "\n")


def _build_vertical_faces(appearance: SceneAppearance) -> Iterator[_Face]:
    """Yield the faces between cells: walls, door frames, lintels and the sides of furniture."""
    material_ids, palette = appearance.material_ids.astype(np.int64), appearance.palette
    lows_m, highs_m = np.minimum(palette.free_heights_m, palette.ceiling_height_m).T
    room_ids = _find_nearest_room_ids(appearance.material_ids)
    frame_top_m = highs_m[DOOR_ID] + DOOR_FRAME_WIDTH_M
    for axis, step in ((0, 1), (0, -1), (1, 1), (1, -1)):
        neighbor_ids = np.roll(material_ids, -step, axis)
        faces_lintel = (neighbor_ids == DOOR_ID) & (highs_m[material_ids] > highs_m[DOOR_ID])
        has_face = (lows_m[neighbor_ids] > lows_m[material_ids]) | faces_lintel
        packed_ids = np.where(has_face, (neighbor_ids << 16) + (material_ids << 8) + room_ids, 0)
        for packed_id, low, high in _decompose_into_rectangles(packed_ids):
            neighbor_id, cell_id, room_id = packed_id.to_bytes(3, "big")
            # Each band is a material id and the height at which it starts.
            if neighbor_id in (DOOR_ID, DOOR_FRAME_ID):
                bands = [(DOOR_FRAME_ID, highs_m[DOOR_ID] if neighbor_id == DOOR_ID else 0), (room_id, frame_top_m)]
            else:
                bands = [(neighbor_id if neighbor_id in FURNITURE_IDS else room_id, lows_m[cell_id])]
            tops_m = [*(bottom_m for _, bottom_m in bands[1:]), lows_m[neighbor_id] or palette.ceiling_height_m]
            low[axis] = high[axis] = (high if step > 0 else low)[axis]
            left, right = (low, high) if (step > 0) != axis else (high, low)
            for (material_id, bottom_m), top_m in zip(bands, tops_m, strict=True):
                vertices = [(*left, bottom_m), (*right, bottom_m), (*right, top_m), (*left, top_m)]
                yield _get_material(palette, material_id, SIDE_FACE), vertices


def _build_horizontal_faces(appearance: SceneAppearance) -> Iterator[_Face]:
    """Yield floors, furniture tops, ceilings and lamps. The last two face down, so they are invisible from above."""
    material_ids, palette = appearance.material_ids, appearance.palette
    floor_ids = np.where(material_ids > DOOR_FRAME_ID, material_ids, 0)
    ceiling_ids = np.where(floor_ids >= FURNITURE_IDS.start, _find_nearest_room_ids(material_ids), floor_ids)
    for material_id, low, high in _decompose_into_rectangles(floor_ids):
        vertices = _make_horizontal_quad(low, high, palette.free_heights_m[material_id, 0])
        yield _get_material(palette, material_id, FLOOR_FACE), vertices
    for material_id, low, high in _decompose_into_rectangles(ceiling_ids):
        vertices = _make_horizontal_quad(low, high, palette.free_heights_m[material_id, 1])
        yield _get_material(palette, material_id, CEILING_FACE), vertices[::-1]
    for _, low, high in _decompose_into_rectangles(appearance.lamp_mask & (ceiling_ids == HALLWAY_ID)):
        yield _Material((2, 2, 2)), _make_horizontal_quad(low, high, palette.ceiling_height_m - _DECAL_OFFSET_M)[::-1]


def _make_horizontal_quad(low: list[int], high: list[int], height_m: float) -> list[_Vertex]:
    corners = (low[0], low[1]), (low[0], high[1]), (high[0], high[1]), (high[0], low[1])
    return [(row, column, height_m) for row, column in corners]


def _build_mark_faces(grid: GridMap, appearance: SceneAppearance) -> Iterator[_Face]:
    for center in grid.world_to_grid(appearance.mark_positions) + BORDER_CELLS:
        outline = center + _UNIT_CIRCLE * MARK_RADIUS_M / grid.resolution
        yield _Material(appearance.palette.mark_color), [(row, column, _DECAL_OFFSET_M) for row, column in outline]


def _find_nearest_room_ids(material_ids: MaterialIds) -> MaterialIds:
    """Return, for each cell, the material id of the nearest room or hallway."""
    outside_rooms = (material_ids < HALLWAY_ID) | (material_ids >= FURNITURE_IDS.start)
    _, nearest_indices = cv2.distanceTransformWithLabels(
        outside_rooms.view(np.uint8), cv2.DIST_L1, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return np.append(np.uint8(HALLWAY_ID), material_ids[~outside_rooms])[nearest_indices.astype(np.intp)]


def _decompose_into_rectangles(values: NDArray) -> Iterator[tuple[int, list[int], list[int]]]:
    """Cover the nonzero cells with uniform rectangles, and yield each one's value, low corner and high corner."""
    padded = np.pad(values.astype(np.int32), ((0, 0), (1, 1)))
    rows, edges = np.nonzero(np.diff(padded))
    runs = np.column_stack([padded[rows, edges + 1], edges, np.roll(edges, -1), rows])
    runs = np.unique(runs[runs[:, 0] != 0], axis=0)
    starts = np.flatnonzero((np.diff(runs, axis=0, prepend=-2, append=-2) != (0, 0, 0, 1)).any(axis=1))
    if len(starts) > MAX_FACE_COUNT:
        raise InvalidInputError(
            f"the map is too complex for Gazebo: it needs {len(starts):,} faces of one orientation,"
            f" and the limit is {MAX_FACE_COUNT:,}"
        )
    first_runs, last_rows = runs[starts[:-1]].tolist(), runs[starts[1:] - 1, 3].tolist()
    for (value, left, right, first_row), last_row in zip(first_runs, last_rows, strict=True):
        yield value, [first_row, left], [last_row + 1, right]


def _get_material(palette: MaterialPalette, material_id: int, face: int) -> _Material:
    return _Material(tuple(palette.colors[material_id, face].tolist()), int(palette.texture_ids[material_id, face]))


def _bake_texture(palette: MaterialPalette, material: _Material) -> NDArray[np.uint8]:
    """Return the lit texture of `material` as a BGR image, with v increasing upward."""
    texture = np.ones((1, 1, 3)) if material.texture_id is None else palette.textures[material.texture_id]
    image = (texture * material.color * palette.light_color).clip(0, 255).astype(np.uint8)
    return image[::-1, :, ::-1].repeat(_TEXTURE_UPSAMPLING, 0).repeat(_TEXTURE_UPSAMPLING, 1)


def _format_obj_lines(
    faces: list[_Face], materials: list[_Material], grid: GridMap, palette: MaterialPalette
) -> Iterator[str]:
    yield "mtllib materials.mtl"
    material_indices, current_material = {material: index for index, material in enumerate(materials)}, None
    for material, vertices in sorted(faces, key=lambda face: material_indices[face[0]]):
        if material != current_material:
            current_material = material
            yield f"usemtl material{material_indices[material]}"
        cells, heights_m = np.array(vertices)[:, :2], np.array(vertices)[:, 2]
        positions = np.column_stack([grid.cells_to_world(cells - BORDER_CELLS - 0.5), heights_m])
        normal = np.cross(positions[1] - positions[0], positions[2] - positions[1])
        v, u = cells.T * grid.resolution / TEXTURE_PERIOD_M
        if not normal[2]:
            u, v = u + v, heights_m / palette.ceiling_height_m
        yield "vn {:.3f} {:.3f} {:.3f}".format(*normal / np.linalg.norm(normal))
        for position, uv in zip(positions.tolist(), zip(u, v, strict=True), strict=True):
            yield "v {:.4f} {:.4f} {:.4f}\nvt {:.4f} {:.4f}".format(*position, *uv)
        yield "f " + " ".join(f"{index}/{index}/-1" for index in range(-len(vertices), 0))
