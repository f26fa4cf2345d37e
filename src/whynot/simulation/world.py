"""The ground-truth map of a simulation. Only the simulator and the oracle may read it."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray

from whynot.errors import InvalidInputError
from whynot.mapping.grid import FREE, OCCUPIED, GridMap, Mask, Point, Pose, format_point

LabelGrid = NDArray[np.uint8]  # One SemanticClass per cell.


class SemanticClass(IntEnum):
    """The semantic label of a cell. The values are those of a map's `.labels.png`."""

    WALL = 0
    CLUTTER = 1
    DOOR = 2
    HALLWAY = 3
    ROOM = 4


@dataclass(frozen=True, eq=False)
class World:
    name: str
    grid: GridMap  # FREE cells are open to the robot and its sensors. All others, and all outside the grid, are solid.
    labels: LabelGrid | None = None  # If None, `get_semantic_labels` infers them from the geometry.
    is_guided: bool = False  # Whether marks on the floor show the path from the start to the goal.

    @classmethod
    def from_labels(cls, name: str, labels: LabelGrid, resolution_m: float, *, is_guided: bool = False) -> Self:
        cells = np.where(get_floor_mask(labels), np.int8(FREE), np.int8(OCCUPIED))
        return cls(name, GridMap(cells, resolution_m), np.ascontiguousarray(labels), is_guided)

    def require_free(self, position: Point | Pose, name: str) -> None:
        """Raise InvalidInputError, which refers to `position` as `name`, unless it is in a free cell."""
        cell = self.grid.world_to_cell(position)
        if not self.grid.contains_cell(cell):
            raise InvalidInputError(f"{name} {format_point(position)} is off the map")
        if self.grid.cells[cell] != FREE:
            raise InvalidInputError(f"{name} {format_point(position)} is in a wall")


def get_floor_mask(labels: LabelGrid) -> Mask:
    """Return the cells that are not solid: doors, hallways and rooms."""
    return labels > np.uint8(SemanticClass.CLUTTER)
