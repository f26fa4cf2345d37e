"""Binds keepouts to the map that they were drawn on, and detects a later map whose frame has moved."""

import hashlib
import logging
import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np

from whynot.errors import FileError
from whynot.io.locking import lock_file
from whynot.keepout.file_watcher import FileWatcher
from whynot.keepout.map_signature import (
    MAX_RADIUS_M,
    WINDOW_RADIUS_M,
    MatchResult,
    compare_signatures,
    extract_signature,
    has_walls,
    merge_signatures,
)
from whynot.keepout.regions import Boundary, Keepout, Keepouts, KeepoutZone
from whynot.keepout.signature_file import (
    FILE_DESCRIPTION,
    MAX_BINDING_COUNT,
    MAX_KEY_COUNT,
    MapBinding,
    read_bindings,
    write_bindings,
)
from whynot.mapping.grid import OCCUPIED, UNKNOWN, GridMap, Point, format_point
from whynot.mapping.planning_map import PlanningMap

_MIN_SHIFT_TOLERANCE_M = 0.15  # At a keepout, and at the frame's origin.
_DRIFT_RATE = 0.05  # Added tolerance for each meter from the nearer of those: docking error and loop closures.
_MAX_DRIFT_DISTANCE_M = 30.0
_MIN_GROWTH_FRACTION = 0.1  # Of the known cells around the robot that must be new before the signature is rewritten.
_MIN_RETAINED_FRACTION = 0.7  # Of the known cells and of the walls, from one map to the next.
_MAX_EMPTY_AREA_M2 = 3.0  # SLAM's first map may be this small, and grows only if the robot moves.
_NAME_PREFIX = "zone:"


class MapVerifier:
    """Compares each map with the signature of the map that each keepout is bound to.

    A keepout with no binding is bound to the next map. With a `path`, the bindings persist in that file.
    """

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._bindings: list[MapBinding] = []
        self._watcher = FileWatcher(path, FILE_DESCRIPTION)
        self._mismatch_position: Point | None = None
        self._write_failed = False
        self._previous_window: tuple[Point, GridMap] | None = None  # The latest position, and the map around it.
        self._continuous_keys: set[str] = set()  # The keys that were bound since the map last jumped.

    def find_map_mismatch(self, raw_map: PlanningMap, keepouts: Keepouts) -> str | None:
        """Return why `keepouts` cannot be trusted on `raw_map`, or None if they can, and update the bindings."""
        if not keepouts:
            return None
        try:
            self._reload_bindings()
        except FileError as error:
            return str(error)
        window = extract_signature(raw_map, raw_map.pose[:2], WINDOW_RADIUS_M)
        self._track_continuity(raw_map, window)
        error_message, matching = None, None
        for binding in self._bindings:
            if not (bound_keepouts := tuple(keepout for keepout in keepouts if self._find_binding(keepout) is binding)):
                continue
            result, description = (
                self._compare_with_binding(binding, raw_map, window, bound_keepouts),
                _describe_keepouts(bound_keepouts),
            )
            if result is MatchResult.MISMATCH and self._mismatch_position:
                error_message = (
                    f"the map differs near {format_point(self._mismatch_position)} from the map of {description}"
                )
            elif result is not MatchResult.DISJOINT:
                matching = binding
            elif np.count_nonzero(window.cells != UNKNOWN) * window.resolution**2 > _MAX_EMPTY_AREA_M2:
                error_message = f"the map does not overlap the map of {description}"
        if error_message is None:
            self._mismatch_position = None
        self._bind_to_map(matching, raw_map, window, keepouts)
        return error_message

    def needs_map(self, keepouts: Keepouts) -> bool:
        """Return True if one of `keepouts` is not yet bound to a map with walls."""
        bindings = {self._find_binding(keepout) for keepout in keepouts}
        return any(binding is None or not has_walls(binding.signature) for binding in bindings)

    def unbind_keepouts(self, keepouts: Keepouts) -> None:
        """Discard the bindings of `keepouts`, and a file that is unreadable."""
        keys = {key for keepout in keepouts for key in _get_keys(keepout)}
        self._mismatch_position = None
        self._update_bindings(lambda: self._remove_keys(keys), discard_unreadable=True)

    def release_name(self, zone_name: str) -> None:
        """Keep a new zone from inheriting the binding of an earlier one with the same name."""
        if self._bindings or (self._path and self._path.exists()):
            self._update_bindings(lambda: self._remove_keys({_NAME_PREFIX + zone_name}))

    def _track_continuity(self, raw_map: PlanningMap, window: GridMap) -> None:
        """Clear `_continuous_keys` if the map has jumped.

        A map that has only grown since a keepout was bound is the same map, however many people and doors moved.
        """
        if self._previous_window and self._continuous_keys:
            position, previous = self._previous_window
            cells = extract_signature(raw_map, position, WINDOW_RADIUS_M).align_to(previous).cells
            is_known, is_wall = previous.cells != UNKNOWN, previous.cells == OCCUPIED
            for before, after in (is_known, cells != UNKNOWN), (is_wall, cells == OCCUPIED):
                if np.count_nonzero(before & after) < _MIN_RETAINED_FRACTION * np.count_nonzero(before):
                    self._continuous_keys.clear()
        self._previous_window = raw_map.pose[:2], window

    def _find_binding(self, keepout: Keepout) -> MapBinding | None:
        return next((binding for key in _get_keys(keepout) for binding in self._bindings if key in binding.keys), None)

    def _compare_with_binding(
        self, binding: MapBinding, raw_map: PlanningMap, window: GridMap, keepouts: Keepouts
    ) -> MatchResult:
        if self._continuous_keys.issuperset(binding.keys):
            return MatchResult.MATCH

        def compare_at(position: Point) -> MatchResult:
            is_robot = position == raw_map.pose[:2]
            live = window if is_robot else extract_signature(raw_map, position, WINDOW_RADIUS_M)
            tolerance_m = _compute_shift_tolerance(position, keepouts) + raw_map.grid.resolution / 2
            result = compare_signatures(binding.baseline, live, tolerance_m)
            if result in (MatchResult.MATCH, MatchResult.MISMATCH) or binding.signature is binding.baseline:
                return result
            return compare_signatures(binding.signature, live, tolerance_m)

        # A mismatch persists until the maps agree where it was found, wherever the robot is moved in the meantime.
        if self._mismatch_position and compare_at(self._mismatch_position) is MatchResult.MISMATCH:
            return MatchResult.MISMATCH
        fallback = MatchResult.DISJOINT if has_walls(binding.signature) else MatchResult.INCONCLUSIVE
        for position in _iter_test_positions(binding.signature, raw_map):
            result = compare_at(position)
            if result is MatchResult.MISMATCH:
                self._mismatch_position = position
            if result in (MatchResult.MATCH, MatchResult.MISMATCH):
                return result
            if result is MatchResult.INCONCLUSIVE:
                fallback = result
        return fallback

    def _bind_to_map(
        self, matching: MapBinding | None, raw_map: PlanningMap, window: GridMap, keepouts: Keepouts
    ) -> None:
        """Bind the new keepouts to this map, and extend the signature of the binding that matches it."""
        matching_keepouts = [keepout for keepout in keepouts if self._find_binding(keepout) in (None, matching)]
        keys = [key for keepout in matching_keepouts for key in _get_keys(keepout)]
        if not keys or (matching and set(keys) <= set(matching.keys) and not _has_grown(matching.signature, window)):
            return
        position = raw_map.pose[:2]
        live = extract_signature(raw_map, position, MAX_RADIUS_M)

        def bind() -> None:
            if matching and matching not in self._bindings:  # Another process changed the file: verify again first.
                return
            if matching is None or self._continuous_keys.issuperset(matching.keys):
                self._continuous_keys.update(keys)
            self._remove_keys(set(keys))
            if matching is None:
                baseline = merge_signatures([live], position)
                binding = MapBinding([], baseline, baseline)
            else:
                binding = matching
                binding.signature = merge_signatures([binding.baseline, live, binding.signature], position)
            binding.keys = [*binding.keys, *dict.fromkeys(keys)][-MAX_KEY_COUNT:]
            self._bindings = [*(other for other in self._bindings if other is not binding), binding][
                -MAX_BINDING_COUNT:
            ]

        self._update_bindings(bind)

    def _remove_keys(self, keys: set[str]) -> None:
        for binding in self._bindings:
            binding.keys = [key for key in binding.keys if key not in keys]
        self._bindings = [binding for binding in self._bindings if binding.keys]

    def _reload_bindings(self) -> None:
        if (bindings := self._watcher.read_if_changed(read_bindings)) is not None:
            self._bindings = bindings
            self._continuous_keys.clear()

    def _update_bindings(self, modify: Callable[[], None], *, discard_unreadable: bool = False) -> None:
        """Apply `modify` to the latest bindings, and save them. If that fails, they still apply in this process."""
        is_modified = False
        try:
            with lock_file(self._path):
                try:
                    self._reload_bindings()
                except FileError:
                    if not discard_unreadable:
                        raise
                modify()
                is_modified = True
                if self._path:
                    write_bindings(self._path, self._bindings)
                    self._watcher.mark_as_read()
            self._write_failed = False
        except FileError as error:
            if not is_modified:
                modify()
            if not self._write_failed:
                logging.getLogger("whynot").warning(
                    "The map signatures cannot be saved, and are kept in memory only: %s", error
                )
            self._write_failed = True


def describe_remedy(confirm_command: str) -> str:
    """Return the advice that follows a mismatch in the robot's status."""
    return f"start from the earlier pose, or check the limits on this map and call {confirm_command}"


@lru_cache(maxsize=256)
def _get_keys(keepout: Keepout) -> tuple[str, ...]:
    """Identify a keepout by its geometry, and a zone by its name too, so that editing either keeps the binding."""
    digest = hashlib.sha256(keepout.model_dump_json(exclude={"name"}).encode()).hexdigest()[:16]
    return (digest, _NAME_PREFIX + keepout.name) if isinstance(keepout, KeepoutZone) else (digest,)


def _compute_shift_tolerance(position: Point, keepouts: Keepouts) -> float:
    distances_m = [keepout.compute_distance(position, _MAX_DRIFT_DISTANCE_M) for keepout in keepouts]
    return _MIN_SHIFT_TOLERANCE_M + _DRIFT_RATE * min(_MAX_DRIFT_DISTANCE_M, math.hypot(*position), *distances_m)


def _iter_test_positions(signature: GridMap, raw_map: PlanningMap) -> Iterator[Point]:
    """Yield the robot's position, the frame's origin, where SLAM starts, and a wall that both maps cover."""
    yield raw_map.pose[:2]
    yield 0.0, 0.0
    walls = signature.cells_to_world(np.argwhere(signature.cells == OCCUPIED))
    cells = raw_map.grid.world_to_cells(walls)
    is_inside = raw_map.grid.contains_cells(cells)
    if len(shared_walls := walls[is_inside][raw_map.grid.cells[tuple(cells[is_inside].T)] != UNKNOWN]):
        x, y = shared_walls[len(shared_walls) // 2].tolist()
        yield x, y


def _has_grown(signature: GridMap, window: GridMap) -> bool:
    stored = signature.align_to(window)
    is_known = window.cells != UNKNOWN
    new_count = np.count_nonzero(is_known & (stored.cells == UNKNOWN))
    return bool(new_count > _MIN_GROWTH_FRACTION * np.count_nonzero(is_known))


def _describe_keepouts(keepouts: Keepouts) -> str:
    first = keepouts[0]
    name = "the boundary" if isinstance(first, Boundary) else "the keepout mask"
    name = f"the never-go zone '{first.name}'" if isinstance(first, KeepoutZone) else name
    return name if len(keepouts) == 1 else f"{name} and {len(keepouts) - 1} more"
