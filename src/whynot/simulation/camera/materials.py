"""Random materials for a building. Colors and textures vary between buildings; the cues of a hallway do not.

All hallways share one pale, hard floor and a line of lamps, and have a baseboard and often a dado. Each room has its
own carpet or floorboards, its own wall tint and a grid of lamps.
"""

import colorsys
from enum import IntEnum
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

TEXTURE_SIZE_PX = 96
TEXTURE_PERIOD_M = 2.4

# Faces and material ids are plain integers, since numba kernels use them as array indices.
FLOOR_FACE = 0  # Also the top of a furniture item.
SIDE_FACE = 1
CEILING_FACE = 2

WALL_ID = 0
DOOR_FRAME_ID = 1  # Wall next to a door.
DOOR_ID = 2
HALLWAY_ID = 3
ROOM_IDS = range(4, 36)
FURNITURE_IDS = range(36, 68)
_MATERIAL_COUNT = FURNITURE_IDS.stop

_HUE_RANGES = ((0.05, 0.16), (0.52, 0.64), (0.0, 1.0))  # Interiors are mostly beige or blue.

MaterialIds = NDArray[np.uint8]
Theme = Literal["office", "cellar"]  # The pretrained models were trained only on "office".
_Texture = NDArray[np.floating]
_Range = tuple[float, float]


class _TextureId(IntEnum):
    PLAIN = 0
    TILES = 1
    CARPET = 2
    BOARDS = 3
    HALLWAY_WALL = 4
    ROOM_WALL = 5
    SHELVES = 6
    PANELS = 7
    LIT_PANELS = 8


class MaterialPalette(NamedTuple):
    textures: NDArray[np.float32]  # [texture id, v, u, RGB]. On a side face, v runs from the floor to the ceiling.
    texture_ids: NDArray[np.intp]  # [material id, face]
    colors: NDArray[np.float32]  # [material id, face, RGB]: multiplies the texture.
    free_heights_m: NDArray[np.float64]  # [material id, 2]: the bottom and top of the free space above a cell.
    ceiling_height_m: float
    camera_height_m: float
    light_color: NDArray[np.float32]  # RGB, up to about 255.
    attenuation_per_m: float
    floor_reflectance: float  # Of hallway floors.
    noise_std: float  # Sensor noise, in 8-bit levels.
    mark_color: tuple[float, float, float] = (0.1, 0.85, 0.15)


def sample_palette(rng: np.random.Generator, theme: Theme = "office") -> MaterialPalette:
    palette = _sample_office_palette(rng)
    return _convert_to_cellar(palette, rng) if theme == "cellar" else palette


def _sample_office_palette(rng: np.random.Generator) -> MaterialPalette:
    ceiling_height_m = rng.uniform(2.5, 3.3)
    texture_ids = np.full((_MATERIAL_COUNT, 3), _TextureId.PLAIN, np.intp)
    colors = np.ones((_MATERIAL_COUNT, 3, 3), np.float32)
    free_heights_m = np.tile((0.0, ceiling_height_m), (_MATERIAL_COUNT, 1))
    free_heights_m[[WALL_ID, DOOR_FRAME_ID], 0] = np.inf
    free_heights_m[DOOR_ID, 1] = rng.uniform(2.0, 2.2)

    texture_ids[HALLWAY_ID] = _TextureId.TILES, _TextureId.HALLWAY_WALL, _TextureId.PANELS
    floor_color, wall_color = _sample_color(rng, (0, 0.22), (0.5, 0.85)), _sample_color(rng, (0, 0.18), (0.75, 0.95))
    colors[HALLWAY_ID] = floor_color, wall_color, (0.8, 0.8, 0.8)
    door_hue = (0.03, 0.12) if rng.random() < 0.6 else (0, 1)
    colors[[DOOR_FRAME_ID, DOOR_ID]] = _sample_color(rng, (0.1, 0.7), (0.2, 0.6), door_hue)
    p_boards, max_wall_saturation = rng.uniform(0, 0.6), rng.uniform(0.08, 0.35)
    for room_id in ROOM_IDS:
        if rng.random() < p_boards:
            floor_texture, floor_color = _TextureId.BOARDS, _sample_color(rng, (0.35, 0.65), (0.4, 0.75), (0.05, 0.11))
        else:
            floor_texture, floor_color = _TextureId.CARPET, _sample_color(rng, (0.1, 0.5), (0.25, 0.6))
        wall_color = _sample_color(rng, (0, max_wall_saturation), (0.65, 0.95))
        texture_ids[room_id] = floor_texture, _TextureId.ROOM_WALL, _TextureId.LIT_PANELS
        colors[room_id] = floor_color, wall_color, np.full(3, rng.uniform(0.65, 0.85))
    for furniture_id in FURNITURE_IDS:
        color = _sample_color(rng, (0.05, 0.7), (0.2, 0.8))
        texture_ids[furniture_id, SIDE_FACE] = rng.choice([_TextureId.PLAIN, _TextureId.SHELVES])
        colors[furniture_id] = color * 1.15, color * 0.85, color
        free_heights_m[furniture_id, 0] = rng.uniform(0.45, 1.0) if rng.random() < 0.7 else rng.uniform(1.2, 2.0)

    return MaterialPalette(
        textures=_sample_textures(rng, ceiling_height_m),
        texture_ids=texture_ids,
        colors=colors,
        free_heights_m=free_heights_m,
        ceiling_height_m=ceiling_height_m,
        camera_height_m=rng.uniform(0.4, 1.3),
        light_color=(rng.uniform(205, 270) * (1 + rng.uniform(-0.05, 0.08) * np.array([1, 0, -1]))).astype(np.float32),
        attenuation_per_m=rng.uniform(0.015, 0.06),
        floor_reflectance=rng.uniform(0.05, 0.35),
        noise_std=rng.uniform(1, 4),
    )


def _convert_to_cellar(office: MaterialPalette, rng: np.random.Generator) -> MaterialPalette:
    """Return a palette with red brick walls, slate floors, dark plank ceilings, yellow light and orange marks."""
    textures, colors, interior_ids = office.textures.copy(), office.colors.copy(), slice(HALLWAY_ID, ROOM_IDS.stop)
    bricks = _sample_block_noise(rng, 6, 12, 0.18) * _make_grid_lines(6, 12, 1.6)
    is_odd_brick_row = np.arange(TEXTURE_SIZE_PX) // 6 % 2 == 1
    bricks[is_odd_brick_row] = np.roll(bricks[is_odd_brick_row], 6, axis=1)
    slate = _sample_block_noise(rng, 8, 8, 0.2) * _sample_block_noise(rng, 1, 1, 0.1)
    textures[[_TextureId.HALLWAY_WALL, _TextureId.ROOM_WALL]] = bricks
    textures[[_TextureId.TILES, _TextureId.CARPET]] = slate
    textures[_TextureId.PANELS] = textures[_TextureId.BOARDS]
    colors[interior_ids, FLOOR_FACE] = _sample_color(rng, (0.15, 0.35), (0.3, 0.45), (0.55, 0.62))
    colors[interior_ids, SIDE_FACE] = _sample_color(rng, (0.45, 0.65), (0.45, 0.6), (0.01, 0.05))
    colors[interior_ids, CEILING_FACE] = _sample_color(rng, (0.3, 0.5), (0.25, 0.4), (0.06, 0.1))
    light_color = office.light_color * np.array([1, 0.92, 0.75], np.float32)
    return office._replace(textures=textures, colors=colors, light_color=light_color, mark_color=(0.95, 0.55, 0.1))


def _sample_color(
    rng: np.random.Generator, saturation: _Range, value: _Range, hue: _Range | None = None
) -> NDArray[np.float64]:
    """Sample an RGB color uniformly from HSV ranges."""
    hue = hue or _HUE_RANGES[rng.choice(len(_HUE_RANGES), p=[0.55, 0.25, 0.2])]
    return np.array(colorsys.hsv_to_rgb(rng.uniform(*hue), rng.uniform(*saturation), rng.uniform(*value)))


def _sample_textures(rng: np.random.Generator, ceiling_height_m: float) -> NDArray[np.float32]:
    row_heights_m = (np.arange(TEXTURE_SIZE_PX) + 0.5) / TEXTURE_SIZE_PX * ceiling_height_m
    tile_px, panel_px = int(rng.choice([12, 16, 24, 48])), int(rng.choice([24, 48]))
    panels = _make_grid_lines(panel_px, 24, rng.uniform(0.8, 1))
    lit_panels = panels.copy()
    lit_panels[:24, :panel_px] = 2
    shelves = _sample_block_noise(rng, 6, 4, 0.15)
    shelves[::12] = 0.55
    textures = {
        _TextureId.PLAIN: _sample_block_noise(rng, 2, 2, 0.015),
        _TextureId.TILES: _sample_block_noise(rng, tile_px, tile_px, rng.uniform(0.01, 0.07))
        * _make_grid_lines(tile_px, tile_px, rng.uniform(0.65, 0.95)),
        _TextureId.CARPET: _sample_block_noise(rng, 1, 1, rng.uniform(0.03, 0.1)),
        _TextureId.BOARDS: _sample_block_noise(rng, 4, 48, 0.09) * _sample_block_noise(rng, 1, 12, 0.03),
        _TextureId.HALLWAY_WALL: _sample_hallway_wall(rng, row_heights_m),
        _TextureId.ROOM_WALL: _sample_block_noise(rng, 2, 2, 0.012)
        * np.where(row_heights_m < 0.06, rng.uniform(0.6, 1), 1)[:, None, None],
        _TextureId.SHELVES: shelves,
        _TextureId.PANELS: panels,
        _TextureId.LIT_PANELS: lit_panels,
    }
    return np.array([textures[texture_id] for texture_id in _TextureId], np.float32)


def _sample_hallway_wall(rng: np.random.Generator, row_heights_m: NDArray[np.floating]) -> _Texture:
    wall = _sample_block_noise(rng, 2, 2, 0.012)
    if rng.random() < 0.3:
        wall *= _make_grid_lines(8, 16, 0.9)
    if rng.random() < 0.65:
        rail_height_m = rng.uniform(0.8, 1.2)
        wall[row_heights_m < rail_height_m] *= _sample_color(rng, (0, 0.3), (0.7, 1))
        wall[np.abs(row_heights_m - rail_height_m) < 0.04] *= _sample_color(rng, (0, 0.5), (0.4, 0.75))
    wall[row_heights_m < rng.uniform(0.1, 0.18)] *= rng.uniform(0.2, 0.55)
    return wall


def _sample_block_noise(rng: np.random.Generator, block_height_px: int, block_width_px: int, std: float) -> _Texture:
    """Sample a gray texture of blocks, each with a normally distributed brightness of mean 1."""
    shape = TEXTURE_SIZE_PX // block_height_px, TEXTURE_SIZE_PX // block_width_px, 1
    blocks = rng.normal(1, std, shape).repeat(3, axis=2)
    resized = cv2.resize(blocks, (TEXTURE_SIZE_PX, TEXTURE_SIZE_PX), interpolation=cv2.INTER_NEAREST_EXACT)
    return np.asarray(resized, np.float64)


def _make_grid_lines(row_spacing_px: int, column_spacing_px: int, brightness: float) -> _Texture:
    texture = np.ones((TEXTURE_SIZE_PX, TEXTURE_SIZE_PX, 3))
    texture[::row_spacing_px] = texture[:, ::column_spacing_px] = brightness
    return texture
