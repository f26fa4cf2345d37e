"""Interpretable features of a bad trip, computed from only its path and the true map."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from whynot.errors import InvalidInputError
from whynot.evaluation.results import EpisodeResult, load_traversability_map
from whynot.mapping.paths import compute_cumulative_distances

_SAMPLE_SPACING_M = 0.5
_MIN_WRONG_TURN_DEPTH_M = 2.0
_REVISIT_RADIUS_M = 1.0
_MIN_REVISIT_TRAVEL_M = 4.0  # Traveled between two visits to a position, for the second to count as a revisit.


class TrajectoryFeatures(NamedTuple):
    """The features by which bad trips are clustered. The field names are the JSON keys of `whynot inspect failures`.

    A wrong turn is a path segment over which the true cost-to-go grows by 2 m or more. Its depth is that growth.
    The first three fields are the tightest parameters of temporal-logic formulas that the trip satisfies.

    Attributes:
        depth: r in "always: the cost-to-go is at most r meters above its running minimum".
        on_course: t in "until the cost-to-go has fallen by a fraction t: no wrong turn".
        last_return: t in "after a fraction t of the path: never within 1 m of the earlier path".
        wrong_turns: The number of wrong turns.
        retraced: The fraction of the path that is within 1 m of the earlier path.
        goal_away: The Euclidean distance in meters to the goal, where the deepest wrong turn began.
        lured: The decrease in that distance over the deepest wrong turn, divided by its depth.
        doubled_back: The fraction of the deepest wrong turn that is within 1 m of the earlier path.
    """

    depth: float
    on_course: float
    last_return: float
    wrong_turns: float
    retraced: float
    goal_away: float
    lured: float
    doubled_back: float


class ResampledPath:
    """An episode's path at even spacing, with the true cost-to-go from each point."""

    def __init__(self, result: EpisodeResult) -> None:
        traversability_map, path = load_traversability_map(result), np.array(result.path)
        traveled_m = compute_cumulative_distances(path)
        sample_distances_m = np.append(np.arange(0, traveled_m[-1], _SAMPLE_SPACING_M), traveled_m[-1])
        indices = np.unique(np.searchsorted(traveled_m, sample_distances_m))
        self.points, self._traveled_m, self._goal = path[indices], traveled_m[indices], result.goal
        cells = traversability_map.world.grid.world_to_cells(self.points)
        self._cost_to_go_m = traversability_map.compute_distances_to(result.goal).get_distances(cells)
        if not np.isfinite(self._cost_to_go_m).all():
            raise InvalidInputError(
                f"the path of episode {result.episode} leaves the traversable space of {result.map};"
                " has the map changed since the evaluation?"
            )

    def find_deepest_wrong_turn(self) -> slice:
        """Return the slice of `points` over which the cost-to-go grows most."""
        end = int((self._cost_to_go_m - np.minimum.accumulate(self._cost_to_go_m)).argmax())
        return slice(int(self._cost_to_go_m[: end + 1].argmin()), end + 1)

    def compute_features(self) -> TrajectoryFeatures:
        deepest_turn, turn_starts = self.find_deepest_wrong_turn(), self._find_wrong_turn_starts()
        revisit_mask, cost_to_go_m = self._compute_revisit_mask(), self._cost_to_go_m
        depth_m = cost_to_go_m[deepest_turn][-1] - cost_to_go_m[deepest_turn][0]
        euclidean_m = np.linalg.norm(self.points[deepest_turn] - self._goal, axis=1)
        last_revisit_m = self._traveled_m[revisit_mask].max(initial=0)
        return TrajectoryFeatures(
            depth=float(depth_m),
            on_course=float(1 - cost_to_go_m[turn_starts[0]] / cost_to_go_m[0]) if turn_starts else 1.0,
            last_return=float(last_revisit_m / max(self._traveled_m[-1], _SAMPLE_SPACING_M)),
            wrong_turns=float(len(turn_starts)),
            retraced=float(revisit_mask.mean()),
            goal_away=float(euclidean_m[0]),
            lured=float(np.clip((euclidean_m[0] - euclidean_m[-1]) / max(depth_m, _MIN_WRONG_TURN_DEPTH_M), -1, 1)),
            doubled_back=float(revisit_mask[deepest_turn].mean()),
        )

    def _compute_revisit_mask(self) -> NDArray[np.bool_]:
        earlier, later = KDTree(self.points).query_pairs(_REVISIT_RADIUS_M, output_type="ndarray").T
        is_revisit = self._traveled_m[later] - self._traveled_m[earlier] > _MIN_REVISIT_TRAVEL_M
        return np.isin(np.arange(len(self.points)), later[is_revisit])

    def _find_wrong_turn_starts(self) -> list[int]:
        """Return each wrong turn's first index. One ends when the cost-to-go has fallen again by the minimum depth."""
        starts, extremum_index, in_wrong_turn = [], 0, False
        for index, cost_to_go_m in enumerate(self._cost_to_go_m):
            reversal_m = (cost_to_go_m - self._cost_to_go_m[extremum_index]) * (-1 if in_wrong_turn else 1)
            if reversal_m >= _MIN_WRONG_TURN_DEPTH_M:
                if not in_wrong_turn:
                    starts.append(extremum_index)
                extremum_index, in_wrong_turn = index, not in_wrong_turn
            elif reversal_m < 0:
                extremum_index = index
        return starts
