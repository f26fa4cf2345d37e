"""`InterventionManager`: wraps an estimator, and applies the accepted explanations to its estimates."""

import logging
import secrets
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from whynot.errors import EstimatorError, InvalidInputError, InvalidStateError, StaleExplanationError
from whynot.estimation.corrections import Correctable, Correction, to_logit_space
from whynot.estimation.inference import estimate_subgoals, select_subgoals_to_estimate
from whynot.estimation.protocol import Estimate, Estimator, Observation, get_revision
from whynot.explaining import templates
from whynot.explaining.change import Change
from whynot.explaining.explanation import Explanation
from whynot.intervention.margin import MarginSearch
from whynot.intervention.record import Intervention
from whynot.intervention.store import InterventionStore
from whynot.intervention.successor import find_successor, make_closed_error, validate_same_goal
from whynot.io import expand_user
from whynot.mapping.frontier_association import FrontierSnapshot
from whynot.mapping.grid import Floats
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import Subgoal
from whynot.planning.decision import Decision
from whynot.planning.ordering import ESTIMATE_PROPERTIES
from whynot.prior.fusion import fuse_estimates
from whynot.prior.prior_map import AlignedPrior

MAX_ACTIVE_INTERVENTIONS = 500
MAX_EXPIRED_INTERVENTIONS = 20  # Retained from earlier trips, so that `keep` can still make them persistent.
FRONTIER_HISTORY_LENGTH = 1000  # In maps. An explanation about an older map is stale.


class NothingToAcceptError(InvalidInputError):
    """The explanation's subgoal is already the chosen one, or is excluded whatever the estimates are."""


class UnknownInterventionError(InvalidInputError):
    """No intervention has the requested id, or there is none to default to."""


class InterventionManager:
    """Manages the interventions on `estimator`, which is never modified. `directory`, if given, persists them.

    An intervention is active during the trip on which it was accepted, and on every trip once it is kept. The
    attribute `estimator` is the base estimator with the active interventions' corrections.
    """

    def __init__(self, estimator: Estimator, directory: Path | str | None = None) -> None:
        self._base_estimator = estimator
        self._revision = get_revision(estimator, type(estimator).__name__)
        self._store = InterventionStore(None if directory is None else expand_user(directory))
        self._trip_id = secrets.randbits(52)
        self._observation: Observation | None = None
        self._subgoals: Sequence[Subgoal] = ()
        self._prior: AlignedPrior | None = None
        self.estimates_without_prior: dict[int, Estimate] = {}
        self._frontier_history: deque[FrontierSnapshot] = deque(maxlen=FRONTIER_HISTORY_LENGTH)
        self._matched_ids: set[int] = set()  # Kept interventions whose state has recurred on this trip.
        self._update_estimator()
        if other_revisions := sorted({entry.model for entry in self._store if entry.kept} - {self._revision}):
            logging.getLogger("whynot").warning(
                f"The interventions in {directory} that were kept for the model {' or '.join(other_revisions)} do not"
                f" apply to the current model, {self._revision}. To use them, give that model as the estimator; the"
                " default of release 0.1.0 is named default_v1."
            )

    def __iter__(self) -> Iterator[Intervention]:
        """Iterate over the active interventions, oldest first."""
        return (entry for entry in self._list_for_model() if entry.kept or entry.trip == self._trip_id)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    @property
    def expired(self) -> list[Intervention]:
        """The most recent interventions that ended with their trips, oldest first. `keep` still accepts them."""
        return [entry for entry in self._list_for_model() if not entry.kept and entry.trip != self._trip_id]

    def begin_trip(self, trip_id: int, *, is_continuation: bool = False) -> None:
        """Start a trip. With `is_continuation`, the previous trip's interventions move to the new id."""
        if is_continuation and any(entry.trip == self._trip_id for entry in self._list_for_model()):
            with self._store.transaction():
                for entry in self._list_for_model():
                    if entry.trip == self._trip_id:
                        self._store.put(entry.model_copy(update={"trip": trip_id}))
        self._trip_id, self._observation = trip_id, None
        self._frontier_history.clear()
        if not is_continuation:
            self._matched_ids.clear()
        self._update_estimator()

    def estimate_subgoals(
        self, observation: Observation, subgoals: Sequence[Subgoal], prior: AlignedPrior | None = None
    ) -> dict[int, Estimate]:
        """Return the estimates by subgoal id, with `prior` and then the interventions applied.

        The inputs are retained for `accept`. `estimates_without_prior` is then the same without `prior`, or empty if
        that is None.
        """
        self._observation, self._subgoals, self._prior = observation, subgoals, prior
        self._frontier_history.append(FrontierSnapshot(subgoals))
        self._matched_ids |= {
            entry.id for entry in self if entry.kept and entry.matches_state(observation.terrain, subgoals)
        }
        estimates = estimate_subgoals(self.estimator, observation, subgoals)
        self.estimates_without_prior = self._apply_interventions(estimates, observation, subgoals) if prior else {}
        return self._apply_interventions(self._apply_prior(estimates, observation, subgoals), observation, subgoals)

    def accept(self, explanation: Explanation, latest_decision: Decision, *, keep: bool = False) -> Intervention:
        """Apply an explanation's changes to all later estimates of this trip, or with `keep` of every trip.

        If the map has changed since, they apply to the subgoal that now continues that way. Nothing changes if it
        raises.

        Raises:
            NothingToAcceptError: The explanation is not `acceptable`, or the robot has already accepted that way.
            StaleExplanationError: That way has closed, or the goal has changed or become reachable.
            InvalidStateError: The trip has no decision yet, or MAX_ACTIVE_INTERVENTIONS are active.
            EstimatorError: `keep` is set, and the estimator is not Correctable.
            FileError: The intervention cannot be stored.
        """
        if self._observation is None:
            raise InvalidStateError("no decision has been made on this trip yet")
        if keep:
            self._require_correctable("keep an intervention")
        if len(self) >= MAX_ACTIVE_INTERVENTIONS:
            raise InvalidStateError(
                f"the maximum of {MAX_ACTIVE_INTERVENTIONS} interventions is active; undo some, or train on those trips"
            )
        intervention = self._make_intervention(explanation, latest_decision, self._observation, keep=keep)
        with self._store.transaction():
            intervention = intervention.model_copy(update={"id": self._store.allocate_id()})
            for evicted in self.expired[:-MAX_EXPIRED_INTERVENTIONS]:
                self._store.remove(evicted)
            self._store.put(intervention)
        self._update_estimator()
        return intervention

    def keep(self, intervention: int | None = None) -> Intervention:
        """Make the intervention with this id persistent, even if it has expired. The default is the latest."""
        self._require_correctable("keep an intervention")
        with self._store.transaction():
            updated = _find_intervention(self._list_for_model(), intervention).model_copy(update={"kept": True})
            self._store.put(updated)
        self._update_estimator()
        return updated

    def undo(self, intervention: int | None = None) -> Intervention:
        """Delete the intervention with this id, even if it is kept. The default is the latest active one."""
        with self._store.transaction():
            removed = _find_intervention(list(self) if intervention is None else self._list_for_model(), intervention)
            self._store.remove(removed)
        self._update_estimator()
        return removed

    def save_model(self, path: Path | str) -> None:
        """Write the model with the active interventions' corrections to a new model file."""
        self._require_correctable("save a model").save(expand_user(path))

    def _make_intervention(
        self, explanation: Explanation, latest_decision: Decision, observation: Observation, *, keep: bool
    ) -> Intervention:
        planning_map, subgoals = observation.terrain, self._subgoals
        outlines = self._find_snapshot(explanation.decision).outlines
        if not explanation.acceptable:
            reason = templates.format_rejection_reason(explanation.kind, explanation.subgoal)
            raise NothingToAcceptError(f"there is nothing to accept: {reason}")
        validate_same_goal(explanation, latest_decision, planning_map)
        estimates, embeddings = self._estimate_with_embeddings(observation, subgoals)
        estimates = self._apply_prior(estimates, observation, subgoals)
        ineligible_ids = {excluded.id for excluded in latest_decision.set_aside if not excluded.reason.is_eligible}
        eligible_estimates = {
            subgoal_id: estimate
            for subgoal_id, estimate in self._apply_interventions(estimates, observation, subgoals).items()
            if subgoal_id not in ineligible_ids
        }
        if not (successor := find_successor(explanation.subgoal, outlines, planning_map, subgoals, eligible_estimates)):
            raise make_closed_error(explanation.subgoal, latest_decision)
        subgoal_id, frontiers = successor

        search = MarginSearch(planning_map, subgoals, eligible_estimates, subgoal_id, latest_decision)
        if not latest_decision.advice and self._is_accepted(planning_map, subgoal_id) and search.is_chosen:
            raise NothingToAcceptError(f"there is nothing to accept: Subgoal {subgoal_id} is already accepted")
        changes = search.extend_changes(explanation)
        p_success_by_id = {change.subgoal: change.after for change in changes if change.property == "p_success"}
        return Intervention(
            id=1,  # Assigned under the store's lock.
            kept=keep,
            model=self._revision,
            trip=self._trip_id,
            decision=latest_decision.id,
            place=planning_map.pose[:2],
            goal=planning_map.goal,
            subgoal=subgoal_id,
            p_success=p_success_by_id.get(subgoal_id, eligible_estimates[subgoal_id].p_success),
            changes=changes,
            corrections=() if embeddings is None else _make_corrections(changes, embeddings, estimates),
            frontiers=frontiers,
        )

    def _is_accepted(self, planning_map: PlanningMap, subgoal_id: int) -> bool:
        """Return whether the subgoal descends from one that was accepted on this trip."""
        subgoals = [subgoal for subgoal in self._subgoals if subgoal.id == subgoal_id]
        entries = (entry for entry in self if entry.trip == self._trip_id)
        return any(entry.find_parent_ids(planning_map, subgoals) == [entry.subgoal] for entry in entries)

    def _estimate_with_embeddings(
        self, observation: Observation, subgoals: Sequence[Subgoal]
    ) -> tuple[dict[int, Estimate], Floats | None]:
        """Run the estimator once, and return its estimates, with its embeddings if it is Correctable."""
        selected = [] if observation.terrain.reachable_goal else select_subgoals_to_estimate(subgoals)
        if not (selected and isinstance(self.estimator, Correctable)):
            return estimate_subgoals(self.estimator, observation, subgoals), None
        embeddings, values = self.estimator.encode(observation, selected)
        return _index_estimates(selected, values), embeddings

    def _apply_prior(
        self, estimates: dict[int, Estimate], observation: Observation, subgoals: Sequence[Subgoal]
    ) -> dict[int, Estimate]:
        if not (self._prior and estimates):
            return estimates
        values, selected = np.array(list(estimates.values())), select_subgoals_to_estimate(subgoals)
        return _index_estimates(selected, fuse_estimates(values, self._prior, observation.terrain, selected))

    def _apply_interventions(
        self, estimates: dict[int, Estimate], observation: Observation, subgoals: Sequence[Subgoal]
    ) -> dict[int, Estimate]:
        """Propagate the changes of this trip's interventions, and of matched ones, to the current subgoals."""
        applicable = [entry for entry in self if entry.trip == self._trip_id or entry.id in self._matched_ids]
        if not (applicable and estimates):
            return estimates
        values, selected = np.array(list(estimates.values())), select_subgoals_to_estimate(subgoals)
        for intervention in applicable:
            values = intervention.apply_to_estimates(values, observation.terrain, selected)
        return _index_estimates(selected, values)

    def _find_snapshot(self, decision: Decision) -> FrontierSnapshot:
        """Return the frontiers of the map that `decision` was made on."""
        # A decision also lists subgoals that a keepout removed, which are in no snapshot of its map.
        blocked_ids = {excluded.id for excluded in decision.set_aside if excluded.barred_at}
        positions = {
            subgoal_id: position for subgoal_id, position in decision.positions.items() if subgoal_id not in blocked_ids
        }
        snapshot = next((entry for entry in reversed(self._frontier_history) if entry.positions == positions), None)
        if snapshot is None:
            raise StaleExplanationError(
                "the answer is stale: it is not about a recent decision of this trip; ask again"
            )
        return snapshot

    def _list_for_model(self) -> list[Intervention]:
        """Return the active and expired interventions for the base estimator's revision."""
        return [entry for entry in self._store if entry.model == self._revision]

    def _update_estimator(self) -> None:
        corrections = [correction for intervention in self for correction in intervention.corrections]
        base = self._base_estimator
        self.estimator = base.with_corrections(corrections) if isinstance(base, Correctable) else base

    def _require_correctable(self, action: str) -> Correctable:
        if not isinstance(self.estimator, Correctable):
            raise EstimatorError(f"cannot {action}: the estimator {self._revision} does not implement Correctable")
        return self.estimator


def _find_intervention(interventions: list[Intervention], intervention_id: int | None) -> Intervention:
    """Return the intervention with `intervention_id`, or the last one if it is None."""
    if not interventions:
        raise UnknownInterventionError("there are no interventions")
    matches = [entry for entry in interventions if intervention_id is None or entry.id == intervention_id]
    if not matches:
        valid_ids = ", ".join(str(entry.id) for entry in interventions)
        raise UnknownInterventionError(f"there is no intervention {intervention_id!r}: the ids are {valid_ids}")
    return matches[-1]


def _index_estimates(subgoals: Sequence[Subgoal], values: Floats) -> dict[int, Estimate]:
    """Convert `values`, shape (n, 3), to estimates by subgoal id."""
    return {subgoal.id: Estimate(*row) for subgoal, row in zip(subgoals, values.tolist(), strict=True)}


def _make_corrections(
    changes: Sequence[Change], embeddings: Floats, estimates: Mapping[int, Estimate]
) -> tuple[Correction, ...]:
    """Return the corrections that make the network output the changed values, and leave the others as they are."""
    values, subgoal_ids = np.array(list(estimates.values())), list(estimates)
    target_values = values.copy()
    for change in changes:
        target_values[subgoal_ids.index(change.subgoal), ESTIMATE_PROPERTIES.index(change.property)] = change.after
    shifts = to_logit_space(target_values) - to_logit_space(values)
    return tuple(Correction.from_embeddings(row, embeddings, shift) for row, shift in enumerate(shifts) if shift.any())
