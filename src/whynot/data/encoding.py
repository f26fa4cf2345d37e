"""Converts samples, observations and oracles to and from the named arrays that a shard's members hold."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from whynot.config import Settings
from whynot.errors import FileFormatError
from whynot.estimation.architecture import Architecture
from whynot.estimation.oracle import Oracle
from whynot.estimation.protocol import Observation
from whynot.estimation.registry import VERSION_1_FEATURE_SET
from whynot.estimation.sample import Labels, Sample
from whynot.io import StrictModel, parse_json, validate_model
from whynot.mapping.grid import MAX_CELL_COUNT, OCCUPIED, UNKNOWN, GridMap, Point, Pose
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import Subgoal

Arrays = dict[str, NDArray]

_VERSION_1_KEYS = {
    "success": "labels/success",
    "cost": "labels/cost_m",
    "onward": "labels/cost_to_go_m",
    "between": "pairwise_distances_m",
    "crops": f"{VERSION_1_FEATURE_SET}/features/crops",
    "axes": f"{VERSION_1_FEATURE_SET}/features/axes",
    "numbers": f"{VERSION_1_FEATURE_SET}/features/scalars",
    "places": f"{VERSION_1_FEATURE_SET}/features/positions",
    "sights": f"{VERSION_1_FEATURE_SET}/features/view_geometry",
    "glimpses": f"{VERSION_1_FEATURE_SET}/features/images",
    "survey": f"{VERSION_1_FEATURE_SET}/targets/connectivity",
}

# A version 1 sample stores twice a dead end's depth, which these convert to an exploration cost.
_VERSION_1_MAX_ROUND_TRIP_M = 40.0
_VERSION_1_EXPLORED_FRACTION = 0.3


class _GridHeader(StrictModel):
    shape: tuple[int, int]
    resolution: float
    origin: Pose


class _OracleHeader(StrictModel):
    grid: _GridHeader
    is_complete: bool


class _SubgoalHeader(StrictModel):
    """A `Subgoal`, with the size of its frontier in place of the points."""

    id: int
    position: Point
    heading: float
    length: float
    robot_distance: float
    least_success_cost: float
    unseen_distance: float
    frontier_size: int


class ViewReference(StrictModel):
    index: int  # Of the shard's member `views/N`, which several decisions may share.
    pose: Pose


class ObservationHeader(StrictModel):
    grid: _GridHeader
    pose: Pose
    goal: Point
    settings: Settings
    subgoals: list[_SubgoalHeader]
    views: dict[int, ViewReference]  # By subgoal id.
    oracle_index: int  # Of the shard's member `oracles/N`.


def encode_sample(sample: Sample, feature_set: str) -> Arrays:
    return {
        **{f"labels/{name}": array for name, array in sample.labels._asdict().items()},
        "robot_distances_m": sample.robot_distances_m,
        "pairwise_distances_m": sample.pairwise_distances_m,
        **{f"{feature_set}/features/{name}": array for name, array in sample.features._asdict().items()},
        **{f"{feature_set}/targets/{name}": array for name, array in sample.targets.items()},
    }


def decode_sample(arrays: Arrays, architecture: Architecture) -> Sample:
    """Return the sample. Its `features` are None unless `arrays` hold the architecture's feature set."""
    features = _select_by_prefix(arrays, f"{architecture.feature_set}/features/")
    features_type: Any = architecture.features_type
    return Sample(
        features=features_type(*(features[name] for name in features_type._fields)) if features else None,
        targets=_select_by_prefix(arrays, f"{architecture.feature_set}/targets/"),
        labels=Labels(*(arrays[f"labels/{name}"] for name in Labels._fields)),
        robot_distances_m=arrays["robot_distances_m"],
        pairwise_distances_m=arrays["pairwise_distances_m"],
    )


def upgrade_version_1_sample(arrays: Arrays) -> Arrays:
    """Convert the arrays of a version 1 sample, which kept the robot distances only among its features."""
    upgraded = {new_key: arrays[old_key] for old_key, new_key in _VERSION_1_KEYS.items()}
    exploration_costs_m = _VERSION_1_EXPLORED_FRACTION * np.minimum(arrays["cost"], _VERSION_1_MAX_ROUND_TRIP_M)
    return upgraded | {
        "labels/cost_m": np.where(arrays["success"] == 0, exploration_costs_m, arrays["cost"]),
        "robot_distances_m": arrays["numbers"][..., 0],
    }


def encode_observation(
    observation: Observation, subgoals: Sequence[Subgoal], views: Mapping[int, ViewReference], oracle_index: int
) -> Arrays:
    planning_map = observation.terrain
    subgoal_keys = _SubgoalHeader.model_fields.keys() - {"frontier_size"}
    header = ObservationHeader(
        grid=_make_grid_header(planning_map.grid),
        pose=planning_map.pose,
        goal=planning_map.goal,
        settings=planning_map.settings,
        subgoals=[
            _SubgoalHeader(**{key: getattr(subgoal, key) for key in subgoal_keys}, frontier_size=len(subgoal.frontier))
            for subgoal in subgoals
        ],
        views=dict(views),
        oracle_index=oracle_index,
    )
    frontiers = np.concatenate([subgoal.frontier for subgoal in subgoals])
    return _encode_header(header) | _encode_cells(planning_map.grid.cells) | {"frontiers": frontiers}


def decode_observation(arrays: Arrays) -> tuple[PlanningMap, list[Subgoal], ObservationHeader]:
    """Return the map and the subgoals, and the header, whose views and oracle the caller must resolve."""
    header = _decode_header(ObservationHeader, arrays)
    planning_map = PlanningMap(_decode_grid(header.grid, arrays), header.pose, header.goal, header.settings)
    frontiers = np.split(arrays["frontiers"], np.cumsum([subgoal.frontier_size for subgoal in header.subgoals])[:-1])
    subgoals = [
        Subgoal(**subgoal.model_dump(exclude={"frontier_size"}), frontier=frontier)
        for subgoal, frontier in zip(header.subgoals, frontiers, strict=True)
    ]
    return planning_map, subgoals, header


def encode_oracle(oracle: Oracle) -> Arrays:
    """Encode the masks as one grid, in which traversable cells are free and unexplored cells are unknown."""
    cells = np.where(oracle.traversable_mask, np.int8(0), np.int8(OCCUPIED))
    if oracle.unexplored_mask is not None:
        cells[oracle.unexplored_mask] = UNKNOWN
    header = _OracleHeader(grid=_make_grid_header(oracle.grid), is_complete=oracle.unexplored_mask is None)
    return _encode_header(header) | _encode_cells(cells)


def decode_oracle(arrays: Arrays) -> Oracle:
    header = _decode_header(_OracleHeader, arrays)
    grid = _decode_grid(header.grid, arrays)
    return Oracle(grid, grid.cells == 0, None if header.is_complete else grid.cells == UNKNOWN)


def _select_by_prefix(arrays: Arrays, prefix: str) -> Arrays:
    return {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}


def _encode_header(header: BaseModel) -> Arrays:
    return {"header": np.frombuffer(header.model_dump_json(by_alias=True).encode(), np.uint8)}


def _decode_header[HeaderT: BaseModel](header_type: type[HeaderT], arrays: Arrays) -> HeaderT:
    return validate_model(header_type, parse_json(arrays["header"].tobytes()))


def _make_grid_header(grid: GridMap) -> _GridHeader:
    return _GridHeader(shape=grid.cells.shape, resolution=grid.resolution, origin=grid.origin)


def _encode_cells(cells: NDArray[np.int8]) -> Arrays:
    """Run-length encode `cells`, which is many times faster than deflating them."""
    values = cells.ravel()
    run_ends = np.append(np.flatnonzero(values[1:] != values[:-1]), values.size - 1)
    return {"run_values": values[run_ends], "run_lengths": np.diff(run_ends, prepend=-1).astype(np.uint32)}


def _decode_grid(header: _GridHeader, arrays: Arrays) -> GridMap:
    run_lengths = arrays["run_lengths"].astype(np.uint32)
    if not (cell_count := int(run_lengths.sum(dtype=np.int64))) == math.prod(header.shape) <= MAX_CELL_COUNT:
        raise FileFormatError(
            f"a grid of shape {header.shape} has {cell_count:,} cells; it must be complete, with at most"
            f" {MAX_CELL_COUNT:,}"
        )
    cells = np.repeat(arrays["run_values"].ravel(), run_lengths.ravel()).reshape(header.shape)
    return GridMap(cells, header.resolution, header.origin)
