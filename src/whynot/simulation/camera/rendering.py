"""A ray-casting 360-degree camera, which renders a map as walls, lintels and furniture between a floor and ceiling."""

import math
import zlib

import cv2
import numpy as np
from numpy.typing import NDArray

from whynot.mapping.grid import Floats, GridMap, Mask, Pose, validate_pose
from whynot.mapping.ray_casting import advance_ray, get_exit_length, start_ray
from whynot.numba_cache import njit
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
    TEXTURE_SIZE_PX,
    MaterialIds,
    MaterialPalette,
)
from whynot.simulation.world import World

PANORAMA_HEIGHT_PX = 128
PANORAMA_WIDTH_PX = 512
# Tangent of the elevation angle of each image row.
_ROW_SLOPES = np.tan((PANORAMA_HEIGHT_PX / 2 - 0.5 - np.arange(PANORAMA_HEIGHT_PX)) * math.tau / PANORAMA_WIDTH_PX)
_COLUMN_SIZE = 3 * PANORAMA_HEIGHT_PX
_HORIZON_ROW = PANORAMA_HEIGHT_PX // 2 - 1
_MARK_RESOLUTION_M = 0.025
_FIRST_FURNITURE_ID = FURNITURE_IDS.start  # numba cannot read a global range.


class PanoramaRenderer:
    """Renders equirectangular panoramas of a world. `seed` and `guide_path` are passed to `SceneAppearance`."""

    def __init__(self, world: World, *, seed: int = 0, guide_path: NDArray | None = None) -> None:
        appearance = SceneAppearance(world, seed=seed, guide_path=guide_path)
        self._world = world
        self._palette = appearance.palette
        self._material_ids = appearance.material_ids
        self._lamp_mask = appearance.lamp_mask
        self._mark_mask = _rasterize_marks(world.grid, appearance.mark_positions)
        # Twice the size of an image, so that each pose can read from its own offset.
        unit_noise = appearance.rng.standard_normal(2 * PANORAMA_HEIGHT_PX * PANORAMA_WIDTH_PX * 3, np.float32)
        self._noise = unit_noise * np.float32(self._palette.noise_std)

    def render(self, pose: Pose) -> NDArray[np.uint8]:
        """Render a `Panorama` of shape (128, 512, 3). The same pose always gives the same image."""
        grid, pose = self._world.grid, validate_pose(pose, "the camera's pose")
        self._world.require_free(pose, "the camera")
        row, column = grid.world_to_grid(pose) + BORDER_CELLS
        offsets_px = PANORAMA_WIDTH_PX / 2 - 0.5 - np.arange(PANORAMA_WIDTH_PX)
        bearings = pose[2] - grid.origin[2] + offsets_px * math.tau / PANORAMA_WIDTH_PX
        noise = self._noise[zlib.crc32(np.array(pose).tobytes()) % (len(self._noise) // 2) :]
        scene = self._material_ids, self._lamp_mask, self._mark_mask, self._palette
        return _render_panorama(*scene, grid.resolution, row, column, bearings, noise)


def _rasterize_marks(grid: GridMap, mark_positions: Floats) -> Mask:
    """Draw a disc at each position, on a grid of `_MARK_RESOLUTION_M` that includes the border."""
    if not len(mark_positions):
        return np.zeros((1, 1), np.bool_)
    scale = grid.resolution / _MARK_RESOLUTION_M
    mask = np.zeros([math.ceil((length + 2 * BORDER_CELLS) * scale) for length in grid.cells.shape], np.uint8)
    for row, column in (grid.world_to_grid(mark_positions) + BORDER_CELLS) * scale:
        cv2.circle(mask, (int(column), int(row)), round(MARK_RADIUS_M / _MARK_RESOLUTION_M), (1,), cv2.FILLED)
    return mask.view(np.bool_)


@njit(cache=True, fastmath={"contract", "arcp", "reassoc"}, error_model="numpy")
def _render_panorama(
    material_ids: MaterialIds,
    lamp_mask: Mask,
    mark_mask: Mask,
    palette: MaterialPalette,
    resolution_m: float,
    row: float,
    column: float,
    bearings: NDArray[np.float64],
    noise: NDArray[np.float32],
) -> NDArray[np.uint8]:
    """Each column takes several short loops, so that most are vectorized."""
    image = np.empty((PANORAMA_HEIGHT_PX, PANORAMA_WIDTH_PX, 3), np.uint8)
    # Unsigned indices skip numba's wraparound check.
    hit_ids, faces = np.empty(PANORAMA_HEIGHT_PX, np.uint8), np.empty(PANORAMA_HEIGHT_PX, np.uint8)
    ranges_m, shades = np.empty(PANORAMA_HEIGHT_PX), np.empty(PANORAMA_HEIGHT_PX)
    texels = np.empty(PANORAMA_HEIGHT_PX, np.uint32)
    levels, column_bytes = np.empty(_COLUMN_SIZE), np.empty(_COLUMN_SIZE, np.uint8)
    textures, colors = palette.textures.reshape(-1, TEXTURE_SIZE_PX**2, 3), palette.colors
    texture_ids, (red_light, green_light, blue_light) = palette.texture_ids, palette.light_color
    reflection_scale = 1 + palette.ceiling_height_m / palette.camera_height_m
    for x, bearing in enumerate(bearings):
        _trace_column(material_ids, palette, resolution_m, row, column, bearing, hit_ids, faces, ranges_m, shades)
        sin, cos = math.sin(bearing), math.cos(bearing)
        for y in range(PANORAMA_HEIGHT_PX):
            range_m, is_side = ranges_m[y], faces[y] == SIDE_FACE
            u = (column * resolution_m + cos * range_m) / TEXTURE_PERIOD_M
            v = (row * resolution_m + sin * range_m) / TEXTURE_PERIOD_M
            side_v = (palette.camera_height_m + _ROW_SLOPES[y] * range_m) / palette.ceiling_height_m
            v_px, u_px = _get_texel_index(side_v if is_side else v), _get_texel_index(u + v if is_side else u)
            texels[y] = v_px * TEXTURE_SIZE_PX + u_px
            shades[y] /= 1 + palette.attenuation_per_m * range_m
        for y in range(PANORAMA_HEIGHT_PX):
            material_id, face, range_m, shade = hit_ids[y], faces[y], ranges_m[y], shades[y]
            texture_id, texel, emission = np.uintp(texture_ids[material_id, face]), texels[y], 0.0
            red = float(textures[texture_id, texel, 0] * colors[material_id, face, 0])
            green = float(textures[texture_id, texel, 1] * colors[material_id, face, 1])
            blue = float(textures[texture_id, texel, 2] * colors[material_id, face, 2])
            hit_y_m, hit_x_m = row * resolution_m + sin * range_m, column * resolution_m + cos * range_m
            if face == CEILING_FACE and material_id == HALLWAY_ID:
                emission = 1.0 * _is_set(lamp_mask, hit_y_m / resolution_m, hit_x_m / resolution_m)
            elif face == FLOOR_FACE:
                if mark_mask.size > 1 and _is_set(
                    mark_mask, hit_y_m / _MARK_RESOLUTION_M, hit_x_m / _MARK_RESOLUTION_M
                ):
                    red, green, blue = palette.mark_color
                elif material_id == HALLWAY_ID and range_m * reflection_scale < ranges_m[_HORIZON_ROW]:
                    range_cells = range_m * reflection_scale / resolution_m
                    is_lamp = _is_set(lamp_mask, row + sin * range_cells, column + cos * range_cells)
                    emission = palette.floor_reflectance * is_lamp
            levels[3 * y] = (red * shade + emission) * red_light
            levels[3 * y + 1] = (green * shade + emission) * green_light
            levels[3 * y + 2] = (blue * shade + emission) * blue_light
        for index in range(_COLUMN_SIZE):
            level = levels[index] + noise[np.uintp(x * _COLUMN_SIZE + index)]
            column_bytes[index] = np.int32(min(max(level, 0.0), 255.0))
        for y in range(PANORAMA_HEIGHT_PX):
            for channel in range(3):
                image[y, x, channel] = column_bytes[3 * y + channel]
    return image


@njit(cache=True, error_model="numpy", _nrt=False)
def _trace_column(
    material_ids: MaterialIds,
    palette: MaterialPalette,
    resolution_m: float,
    row: float,
    column: float,
    bearing: float,
    hit_ids: MaterialIds,
    faces: NDArray[np.uint8],
    ranges_m: NDArray[np.float64],
    shades: NDArray[np.float64],
) -> None:
    """Write the material id, face, horizontal range and shade of each pixel of one column to the last four arrays.

    For each run of cells of one material along the ray, the floor fills the column from the bottom and the ceiling
    from the top, until a wall fills the rest.
    """
    camera_m, free_heights_m = palette.camera_height_m, palette.free_heights_m
    door_height_m = free_heights_m[DOOR_ID, 1]
    ray, near_m, top, bottom, room_id = start_ray(row, column, bearing), 0.0, 0, PANORAMA_HEIGHT_PX - 1, HALLWAY_ID
    while top <= bottom:
        material_id = int(material_ids[ray[0], ray[1]])
        low_m, high_m = free_heights_m[material_id, 0], free_heights_m[material_id, 1]
        if low_m > 0 and camera_m + _ROW_SLOPES[bottom] * near_m < low_m:
            shade = _compute_side_shade(material_ids, ray[0], ray[1], bearing)
            while top <= bottom and camera_m + _ROW_SLOPES[np.uintp(bottom)] * near_m < low_m:
                y, bottom = np.uintp(bottom), bottom - 1
                is_door_frame = (
                    material_id == DOOR_FRAME_ID
                    and camera_m + _ROW_SLOPES[y] * near_m < door_height_m + DOOR_FRAME_WIDTH_M
                )
                hit_ids[y] = material_id if is_door_frame or material_id > DOOR_FRAME_ID else room_id
                faces[y], ranges_m[y], shades[y] = SIDE_FACE, near_m, shade
        while material_id == DOOR_ID and top <= bottom and camera_m + _ROW_SLOPES[top] * near_m > high_m:
            is_door_frame = camera_m + _ROW_SLOPES[top] * near_m < high_m + DOOR_FRAME_WIDTH_M
            hit_ids[top] = DOOR_FRAME_ID if is_door_frame else room_id
            faces[top], ranges_m[top], shades[top] = SIDE_FACE, near_m, 0.85
            top += 1
        room_id = material_id if HALLWAY_ID <= material_id < _FIRST_FURNITURE_ID else room_id
        far_m = near_m
        while top <= bottom and material_ids[np.uintp(ray[0]), np.uintp(ray[1])] == material_id:
            far_m, ray = get_exit_length(ray) * resolution_m, advance_ray(ray)
        while top <= bottom and camera_m + _ROW_SLOPES[np.uintp(bottom)] * far_m < low_m:
            y, bottom = np.uintp(bottom), bottom - 1
            hit_ids[y], faces[y] = material_id, FLOOR_FACE
            ranges_m[y], shades[y] = (low_m - camera_m) / _ROW_SLOPES[y], 1
        while top <= bottom and camera_m + _ROW_SLOPES[np.uintp(top)] * far_m > high_m:
            y, top = np.uintp(top), top + 1
            hit_ids[y] = DOOR_ID if material_id == DOOR_ID else room_id
            faces[y], ranges_m[y], shades[y] = CEILING_FACE, (high_m - camera_m) / _ROW_SLOPES[y], 1
        near_m = far_m


@njit(cache=True, inline="always")
def _compute_side_shade(material_ids: MaterialIds, row: int, column: int, bearing: float) -> float:
    """Return the brightness of a side face. Its normal comes from 5x5 cells, so that a diagonal wall has no stripes."""
    normal_y = normal_x = 0.0
    sin, cos, solid_id = math.sin(bearing), math.cos(bearing), max(material_ids[row, column], DOOR_FRAME_ID)
    for dy in range(-2, 3):
        for dx in range(-2, 3):
            # Count only the camera's side, since a thin wall has floor on both.
            if dy * sin + dx * cos < 1 and max(material_ids[row + dy, column + dx], DOOR_FRAME_ID) != solid_id:
                normal_y, normal_x = normal_y + dy, normal_x + dx
    return 0.75 + 0.2 * normal_y**2 / max(normal_y**2 + normal_x**2, 1.0)


@njit(cache=True, inline="always")
def _get_texel_index(coordinate: float) -> np.uint32:
    """Return the index along one axis of a repeating texture, for a non-negative `coordinate` in periods."""
    return np.uint32(coordinate * TEXTURE_SIZE_PX) % np.uint32(TEXTURE_SIZE_PX)


@njit(cache=True, _nrt=False)
def _is_set(mask: Mask, row: float, column: float) -> bool:
    """Return False outside a non-empty `mask`. Short-circuit operators would add reference counting to each call."""
    is_inside = (row >= 0) & (row < mask.shape[0]) & (column >= 0) & (column < mask.shape[1])
    return is_inside & mask[np.uintp(row if is_inside else 0), np.uintp(column if is_inside else 0)]
