"""Builds an occupancy grid from laser scans at known poses."""

import math
from collections import defaultdict
from functools import partial

import numpy as np
from numpy.typing import NDArray

from whynot.config import Settings
from whynot.mapping.evidence_grid import EvidenceGrid, cast_to_walls
from whynot.mapping.grid import UNKNOWN, Floats, GridMap, Pose
from whynot.mapping.scan import Scan
from whynot.mapping.self_filter import filter_self_hits
from whynot.mapping.sensor_model import MAX_RANGE_M, SensorModel, SensorModels

_GROWTH_MARGIN_M = 5.0  # Added whenever the grid grows, so that it is seldom reallocated.
_LAYER_TOLERANCE_M = 0.1
_MAX_LAYER_COUNT = 8


class LaserMapper:
    """Integrates scans into a grid that grows as needed.

    Args:
        resolution: Side of a cell in metres.
        origin: A pose with which the cell boundaries are aligned.
        max_range_m: Length at which beams are truncated.
        body: The robot's footprint or radius, for removing the returns from its own body.
        sensor_models: The state of each laser's model, if it is shared with another mapper.
    """

    def __init__(
        self,
        resolution: float = 0.05,
        *,
        origin: Pose = (0.0, 0.0, 0.0),
        max_range_m: float = MAX_RANGE_M,
        body: Settings | None = None,
        sensor_models: SensorModels | None = None,
    ) -> None:
        self._max_range_m, self._settings = min(max_range_m, MAX_RANGE_M), body or Settings()
        self._sensor_models = defaultdict(SensorModel) if sensor_models is None else sensor_models
        self._layer_heights_m: list[float] = []
        self.reset(GridMap(np.full((1, 1), UNKNOWN, np.int8), resolution, origin))

    def reset(self, grid: GridMap) -> None:
        """Replace the map with a copy of `grid`, and keep the sensor models."""
        self._map = EvidenceGrid.from_grid(grid)
        self._observed_box = np.array([(0, 0), grid.cells.shape]) if (grid.cells != UNKNOWN).any() else None

    @property
    def grid(self) -> GridMap:
        """A copy of the map, cropped to the observed area."""
        low, high = ((0, 0), (1, 1)) if self._observed_box is None else self._observed_box.tolist()
        return self._map.grid.crop(low, high)

    @property
    def backing_grid(self) -> GridMap:
        """The map itself, without a copy. It includes the growth margin, so its size seldom changes."""
        return self._map.grid

    @property
    def failures(self) -> dict[str, str]:
        """Why the latest scan of each failed laser was rejected, by `Scan.sensor`."""
        return {sensor: model.failure for sensor, model in self._sensor_models.items() if model.failure}

    def add(self, scan: Scan, robot: Pose | None = None, *, known_walls: GridMap | None = None) -> None:
        """Add the evidence in a scan, unless its laser has failed.

        Args:
            scan: The scan, in the map frame.
            robot: The robot's pose. If given, returns from its `body` are ignored.
            known_walls: Another map, whose cells above 50 also stop beams with no return.
        """
        if robot is not None:
            scan = filter_self_hits(scan, robot, self._settings)
        beams = self._sensor_models[scan.sensor].interpret(scan, partial(self._predict_ranges, scan.pose, known_walls))
        if beams is not None:
            beams = beams.truncate(self._max_range_m)
            box = self._grow_to_include(self._map.compute_bounds(beams, scan.pose))
            self._map.integrate(beams, scan.pose, scan.pose if robot is None else robot, box, self._get_layer_bit(scan))

    def _get_layer_bit(self, scan: Scan) -> int:
        """Return the bit that the lasers at this scan's height share."""
        heights_m = self._layer_heights_m
        is_new = all(abs(scan.height_m - height_m) > _LAYER_TOLERANCE_M for height_m in heights_m)
        if is_new and len(heights_m) < _MAX_LAYER_COUNT:
            heights_m.append(scan.height_m)
        return 1 << min(range(len(heights_m)), key=lambda index: abs(scan.height_m - heights_m[index]))

    def _predict_ranges(self, pose: Pose, known_walls: GridMap | None, angles: Floats, max_range_m: float) -> Floats:
        ranges = cast_to_walls(self._map.grid, pose, angles, max_range_m, self._map.detection_ranges)
        if known_walls is not None:
            ranges = np.minimum(ranges, cast_to_walls(known_walls, pose, angles, max_range_m))
        return ranges

    def _grow_to_include(self, box: NDArray[np.int64]) -> NDArray[np.int64]:
        """Grow the grid to include a (low, high) box of cells, and return that box in the new grid's cells."""
        (low, high), shape = box, self._map.grid.cells.shape
        if self._observed_box is not None:
            low, high = np.minimum(low, self._observed_box[0]), np.maximum(high, self._observed_box[1])
        if min(low) < 0 or high[0] > shape[0] or high[1] > shape[1]:
            margin = math.ceil(_GROWTH_MARGIN_M / self._map.grid.resolution)
            grid_low, grid_high = (low - margin).tolist(), (high + margin).tolist()
            self._map = self._map.crop(grid_low, grid_high)
            low, high, box = low - grid_low, high - grid_low, box - grid_low
        self._observed_box = np.array([low, high])
        return box
