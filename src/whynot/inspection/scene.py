"""A decision together with its inputs, so that an estimator can be run on it again."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import cast

import numpy as np

from whynot.errors import InvalidInputError, InvalidStateError, UnknownSubgoalError
from whynot.estimation.inference import estimate_subgoals, select_subgoals_to_estimate
from whynot.estimation.loading import load_estimator
from whynot.estimation.protocol import Estimate, Estimator, Observation, get_revision
from whynot.estimation.views import ViewCache
from whynot.inspection.attribution_target import AttributionTarget, get_recorded_value
from whynot.inspection.model_check import check_recorded_model
from whynot.mapping.grid import Floats
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoal_merging import extract_subgoals
from whynot.mapping.subgoals import Subgoal
from whynot.navigation.navigator import Navigator
from whynot.planning.advice import apply_advice
from whynot.planning.decision import Decision
from whynot.planning.ordering import OrderingProblem
from whynot.recording.trip_file import Recording

_POSITION_TOLERANCE_M = 0.5  # Between a recorded subgoal and the one that is extracted again from its map.
_ESTIMATE_TOLERANCE = 0.01  # Absolute for a probability, and relative for a cost.


@dataclass(frozen=True, eq=False)
class Scene:
    """The context of one decision: the observation, the subgoals and the estimator.

    Attributes:
        subgoals: Those that are passed to the estimator, a superset of the decision's candidates.
        estimator: The one that made the decision, unless `is_what_if` is set.
    """

    decision: Decision
    observation: Observation
    subgoals: Sequence[Subgoal]
    estimator: Estimator
    is_what_if: bool = False

    def __post_init__(self) -> None:
        if not self.decision.subgoals:
            raise InvalidInputError(f"decision {self.decision.id} has no candidate subgoals, so no estimate to inspect")
        if missing_ids := {subgoal.id for subgoal in self.decision.subgoals} - set(self.subgoal_ids):
            raise InvalidInputError(
                f"subgoal {min(missing_ids)} of decision {self.decision.id} is not on the observation's map"
            )

    @classmethod
    def of(cls, navigator: Navigator, decision: Decision) -> "Scene":
        """Capture the navigator's latest decision. Later calls to the navigator do not change the scene.

        Raises:
            InvalidStateError: `decision` is not the navigator's latest.
        """
        observation, pose_and_goal = navigator.observation, (decision.pose, decision.goal)
        if observation is None or (observation.terrain.pose, observation.terrain.goal) != pose_and_goal:
            raise InvalidStateError(
                f"decision {decision.id} is not the navigator's latest decision;"
                " record the trip to inspect earlier ones"
            )
        subgoals = select_subgoals_to_estimate(navigator.subgoals)
        return cls(decision, observation, subgoals, navigator.interventions.estimator)

    @classmethod
    def recorded(
        cls, path: Path | str, decision: int, estimator: Estimator | str | Path = "default", *, what_if: bool = False
    ) -> "Scene":
        """Load the decision with the id `decision` from a recording.

        Raises:
            InvalidInputError: The recording has no such decision with candidate subgoals and a map.
            ModelMismatchError: Another estimator made the decision, and `what_if` is not set.
        """
        recording = Recording(path)
        for scene in load_recorded_scenes(recording, [decision], load_estimator(estimator), what_if=what_if):
            return scene
        raise InvalidInputError(
            f"{path} has no decision {decision} with candidate subgoals and a stored map;"
            f" the inspectable decisions are: {_format_id_ranges(list_inspectable_decision_ids(recording))}"
        )

    @cached_property
    def subgoal_ids(self) -> list[int]:
        return [subgoal.id for subgoal in self.subgoals]

    @property
    def revision(self) -> str:
        return get_revision(self.estimator, type(self.estimator).__name__)

    @cached_property
    def estimates(self) -> Floats:
        """Shape (subgoals, 3): the estimator's output for the unmodified observation."""
        return self.compute_estimates(self.observation)

    def compute_estimates(self, observation: Observation) -> Floats:
        """Run the estimator on `observation`, and return shape (subgoals, 3)."""
        estimates_by_id = estimate_subgoals(self.estimator, observation, self.subgoals)
        return np.array([estimates_by_id[subgoal_id] for subgoal_id in self.subgoal_ids])

    def get_subgoal_index(self, subgoal_id: int) -> int:
        """Return the subgoal's row in `estimates`, or raise UnknownSubgoalError."""
        if subgoal_id not in self.subgoal_ids:
            id_list = ", ".join(map(str, sorted(self.subgoal_ids)))
            raise UnknownSubgoalError(
                f"subgoal {subgoal_id} has no estimate in decision {self.decision.id};"
                f" the estimated subgoals are: {id_list}"
            )
        return self.subgoal_ids.index(subgoal_id)

    def build_ordering_problem(self, estimates: Floats) -> OrderingProblem:
        """Return the decision's ordering problem, advice included, with other `estimates` of shape (subgoals, 3)."""
        estimates_by_id = self._to_planner_estimates(estimates)
        candidate_estimates = np.array([estimates_by_id[candidate.id] for candidate in self.decision.subgoals])
        return self.decision.ordering_problem._replace(estimates=candidate_estimates)

    def reproduces_value(self, target: AttributionTarget, *, use_advice: bool = True) -> bool:
        """Return True if the estimator gives the decision's value of `target`, or the decision stores none."""
        recorded_value = get_recorded_value(self.decision, target)
        estimate = self._to_planner_estimates(self.estimates, use_advice=use_advice)[target.subgoal]
        return recorded_value is None or math.isclose(
            recorded_value, getattr(estimate, target.property), rel_tol=_ESTIMATE_TOLERANCE, abs_tol=_ESTIMATE_TOLERANCE
        )

    def reproduces_decision(self) -> bool:
        """Return True if the estimator gives every property of every candidate as the decision stores it."""
        return all(
            self.reproduces_value(AttributionTarget(subgoal_id, name))
            for subgoal_id in self.decision.candidates_by_id
            for name in Estimate._fields
        )

    def replan(self) -> Decision:
        """Return the decision among the same candidates, with this scene's estimates."""
        estimates_by_id = self._to_planner_estimates(self.estimates)
        candidates = tuple(
            candidate.model_copy(update=estimates_by_id[candidate.id]._asdict()) for candidate in self.decision.subgoals
        )
        return self.decision.model_copy(update={"subgoals": candidates})

    def _to_planner_estimates(self, estimates: Floats, *, use_advice: bool = True) -> dict[int, Estimate]:
        """Key `estimates` by subgoal id, and adjust them as the planner does before it orders subgoals."""
        estimates_by_id = dict(zip(self.subgoal_ids, map(Estimate._make, estimates.tolist()), strict=True))
        ineligible_ids = {subgoal.id for subgoal in self.decision.set_aside if not subgoal.reason.is_eligible}
        eligible = [subgoal for subgoal in self.subgoals if subgoal.id not in ineligible_ids]
        return estimates_by_id | apply_advice(eligible, estimates_by_id, self.decision.advice if use_advice else ())


def list_inspectable_decision_ids(recording: Recording) -> list[int]:
    """List the decisions that have candidate subgoals and a stored map."""
    return [decision.id for decision in recording.decisions(require_map=True) if decision.subgoals]


def load_recorded_scenes(
    recording: Recording, decision_ids: Collection[int], estimator: Estimator, *, what_if: bool = False
) -> Iterator[Scene]:
    """Yield a scene for each inspectable decision in `decision_ids`, in recorded order.

    Raises:
        ModelMismatchError: Another estimator made one of the decisions, and `what_if` is not set.
    """

    @cache
    def reproduces_first_decision() -> bool:
        first_scenes = _load_scenes(recording, list_inspectable_decision_ids(recording)[:1], estimator)
        return any(scene.reproduces_decision() for scene in first_scenes)

    def reproduces_estimates(scene: Scene) -> bool:
        # Interventions and dropped images alter later estimates, but not those of the first decision.
        return scene.reproduces_decision() or reproduces_first_decision()

    for scene in _load_scenes(recording, decision_ids, estimator):
        if not what_if:
            check_recorded_model(recording, scene.decision.id, estimator, partial(reproduces_estimates, scene))
        yield replace(scene, is_what_if=True) if what_if else scene


def _load_scenes(recording: Recording, decision_ids: Collection[int], estimator: Estimator) -> Iterator[Scene]:
    view_cache = ViewCache()
    # A subgoal may be estimated from the panorama of any earlier frame.
    frame_ids = range(max(decision_ids, default=-1) + 1) if recording.has_images else decision_ids
    for decision, grid, view in recording.read_frames(frame_ids):
        if decision.pose is None or decision.goal is None:
            continue
        planning_map = PlanningMap(grid, decision.pose, decision.goal, recording.settings)
        located = [
            subgoal for group in (decision.subgoals, decision.set_aside) for subgoal in group if subgoal.position
        ]
        views = view_cache.update(planning_map, cast(list[Subgoal], located), view)  # It reads only ids and positions.
        if decision.id in decision_ids and decision.subgoals:
            subgoals = _extract_recorded_subgoals(planning_map, decision)
            yield Scene(decision, Observation(planning_map, views), subgoals, estimator)


def _extract_recorded_subgoals(planning_map: PlanningMap, decision: Decision) -> list[Subgoal]:
    """Extract the map's subgoals again, merged if the decision's were, and give each the decision's id for it."""
    merged, unmerged = (
        _match_recorded_subgoals(extract_subgoals(planning_map, merge=merge), decision) for merge in (True, False)
    )
    # Each merged subgoal has the position of an unmerged one, so only an unmerged decision has further matches.
    return select_subgoals_to_estimate(unmerged if len(unmerged) > len(merged) else merged)


def _match_recorded_subgoals(extracted: Sequence[Subgoal], decision: Decision) -> list[Subgoal]:
    """Return those of `extracted` that are at the position of one of the decision's subgoals, with its id."""
    unmatched_positions, subgoals = decision.positions, []
    for subgoal in extracted:
        distances_m = {
            subgoal_id: math.dist(position, subgoal.position) for subgoal_id, position in unmatched_positions.items()
        }
        nearest_id = min(distances_m, key=distances_m.__getitem__, default=None)
        if nearest_id is not None and distances_m[nearest_id] <= _POSITION_TOLERANCE_M:
            del unmatched_positions[nearest_id]
            subgoals.append(replace(subgoal, id=nearest_id))
    return subgoals


def _format_id_ranges(ids: Sequence[int]) -> str:
    """Format ascending ids as in "0 to 12, 16". More than eight ranges are abbreviated."""
    groups = groupby(enumerate(ids), lambda pair: pair[1] - pair[0])
    id_ranges = [[id_ for _, id_ in group] for _, group in groups]
    texts = [f"{id_range[0]} to {id_range[-1]}" if len(id_range) > 1 else str(id_range[0]) for id_range in id_ranges]
    return ", ".join(texts if len(texts) <= 8 else [*texts[:6], "...", texts[-1]]) or "none"
