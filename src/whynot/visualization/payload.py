"""Builds the JSON payload of a trip report. Everything is computed here; the scripts in assets/ only draw it."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from whynot.config import Settings
from whynot.estimation.protocol import Estimator, View
from whynot.explaining.explanation import Explanation, why_not
from whynot.mapping.grid import Floats, Point
from whynot.mapping.paths import compute_cumulative_distances, compute_path_length
from whynot.mapping.planning_map import PlanningMap
from whynot.planning.decision import Decision
from whynot.recording.events import InterventionEvent, OutcomeEvent, TripEvent
from whynot.recording.trip_file import RecordedFrame, Recording
from whynot.visualization.frame_selection import downsample_decision_ids, select_frame_ids
from whynot.visualization.images import encode_map_layer, encode_panorama
from whynot.visualization.saliency import ReportSaliency
from whynot.visualization.serialization import (
    Json,
    get_pose_and_goal,
    plan_simplified_path,
    serialize_decision,
    serialize_explanation,
)

_POSITION_TOLERANCE_M = 0.05
_MAX_PANORAMA_OFFSET_M = 3.0  # A panorama that was taken farther from a frame's pose is not shown with it.
_OUTCOME_TEXTS = {
    "succeeded": ("Arrived", "The robot arrived at the goal."),
    "failed": ("Gave up", "The robot gave up: {reason}."),
    "canceled": ("Cancelled", "The trip was cancelled."),
}


@dataclass(frozen=True)
class ReportOptions:
    """What to show besides the recording's decisions and maps.

    Attributes:
        title: By default, the recording's name.
        path: The path as driven. By default, straight segments between the decisions' poses.
        other_paths: Paths to compare with, by their planners' names.
        question: The decision id, and optionally the subgoal id, at which the page opens.
        pictures: Whether to include the recorded panoramas, which may show bystanders.
        evidence: The estimator that made the recording, to show saliency maps with the explanations.
        evidence_for: The number of top subgoals in each frame that get a saliency map, besides that of `question`.
        path_descriptions: A phrase that says what each of `other_paths` is, by the same names.
    """

    title: str | None = None
    path: Sequence[Point] | None = None
    other_paths: Mapping[str, Sequence[Point]] = field(default_factory=dict)
    question: tuple[int, int | None] | None = None
    pictures: bool = False
    evidence: Estimator | str | Path | None = None
    evidence_for: int = 2
    path_descriptions: Mapping[str, str] = field(default_factory=dict)

    @property
    def initial_decision_ids(self) -> tuple[int, ...]:
        """The decision id of `question`, or nothing."""
        return self.question[:1] if self.question else ()


def build_payload(recording: Recording, options: ReportOptions, on_progress: Callable[[int, int], None]) -> Json:
    """Select the frames to show, and explain every subgoal in each. `on_progress` gets (completed, total)."""
    mapped_ids = recording.read_frame_ids()
    sampled_ids = set(downsample_decision_ids(mapped_ids))
    positions, questions, chosen_subgoals = {}, {}, {}
    for decision in recording.decisions():
        pose, _ = get_pose_and_goal(decision)
        positions[decision.id] = pose[:2]
        if decision.exchange:
            questions[decision.id] = decision.exchange.model_dump()
        if decision.id in sampled_ids:
            chosen_subgoals[decision.id] = next(iter(decision.order), None)

    path = np.array(options.path or list(positions.values()))
    indices = _find_path_indices(positions.values(), path) if options.path else range(len(path))
    path_indices = dict(zip(positions, indices, strict=True))
    cumulative_distances_m = compute_cumulative_distances(path)
    distances_m = {decision_id: float(cumulative_distances_m[index]) for decision_id, index in path_indices.items()}
    events = recording.read_events()
    interventions = [event for event in events if isinstance(event, InterventionEvent)]
    # The decision after an intervention is the first that it affects.
    intervention_ids = [_find_next_id(mapped_ids, intervention.decision + 1) for intervention in interventions]
    required_ids = {mapped_ids[-1], *options.initial_decision_ids, *questions, *intervention_ids} & set(mapped_ids)
    frame_ids = select_frame_ids(chosen_subgoals, distances_m, required_ids)

    frames = []
    for frame in _build_frames(recording, frame_ids, options):
        decision_id = frame["decision_id"]
        frames.append({"path_index": path_indices[decision_id], "distance_m": distances_m[decision_id], **frame})
        on_progress(len(frames), len(frame_ids))
    outcome = _describe_outcome(recording, events, tuple(path[-1]))
    if outcome["state"] == "succeeded":  # The robot drove on after its last decision.
        end_pose = (*path[-1].tolist(), frames[-1]["pose"][2])
        end_fields = {"pose": end_pose, "path_index": len(path) - 1, "distance_m": float(cumulative_distances_m[-1])}
        frames[-1] |= end_fields | {"planned_path": None}
    return {
        "title": options.title or recording.path.stem,
        "decision_count": len(positions),
        **_serialize_path(path),
        "other_paths": [
            {"name": name, "description": options.path_descriptions.get(name), **_serialize_path(points)}
            for name, points in options.other_paths.items()
        ],
        "outcome": outcome,
        "initial_query": options.question,
        # In a downsampled recording the question's own decision may have no map, so the next frame shows it.
        "questions": [
            question | {"frame_decision_id": _find_next_id(frame_ids, decision_id)}
            for decision_id, question in questions.items()
        ],
        "interventions": [
            intervention.model_dump() | {"frame_decision_id": decision_id}
            for intervention, decision_id in zip(interventions, intervention_ids, strict=True)
        ],
        "frames": frames,
    }


def _find_next_id(decision_ids: Sequence[int], min_id: int) -> int:
    """Return the first of the sorted `decision_ids` that is at least `min_id`, or else the last."""
    return decision_ids[min(bisect_left(decision_ids, min_id), len(decision_ids) - 1)]


def _build_frames(recording: Recording, frame_ids: Sequence[int], options: ReportOptions) -> Iterator[Json]:
    saliency_ids = frame_ids if options.evidence_for else options.initial_decision_ids
    saliency = None
    if options.evidence:
        saliency = ReportSaliency(recording, saliency_ids, options.evidence, include_panorama=options.pictures)
    views = recording.read_latest_views(frame_ids if options.pictures else ())
    for frame in recording.read_frames(set(frame_ids)):
        decision = frame.decision
        explanations = {subgoal_id: why_not(decision, subgoal_id) for subgoal_id in decision.ids}
        fields = _serialize_frame(frame, next(views, None), explanations, recording.settings)
        if saliency and decision.id in saliency_ids and decision.subgoals:
            subgoal_ids = _select_saliency_subgoals(decision, options)
            fields |= saliency.build_next_frame([explanations[subgoal_id] for subgoal_id in subgoal_ids])
        yield fields


def _select_saliency_subgoals(decision: Decision, options: ReportOptions) -> list[int]:
    """Return the `evidence_for` subgoals with the lowest `cost_if_first`, and the subgoal of the initial query."""
    ranked_ids = sorted(decision.cost_if_first, key=decision.cost_if_first.__getitem__)
    return [
        subgoal_id
        for rank, subgoal_id in enumerate(ranked_ids)
        if rank < options.evidence_for or (decision.id, subgoal_id) == options.question
    ]


def _serialize_frame(
    frame: RecordedFrame, view: View | None, explanations: Mapping[int, Explanation], settings: Settings
) -> Json:
    decision = frame.decision
    pose, goal = get_pose_and_goal(decision)
    planning_map = PlanningMap(frame.grid, pose, goal, settings)
    if view and math.dist(view.pose[:2], pose[:2]) > _MAX_PANORAMA_OFFSET_M:
        view = None
    fields = serialize_decision(decision)
    for subgoal in fields["subgoals"]:
        explanation = explanations[subgoal["id"]]
        subgoal["explanation"] = serialize_explanation(explanation)
        if subgoal["id"] in decision.candidates_by_id or explanation.changes:
            subgoal["path"] = plan_simplified_path(planning_map, subgoal["position"])
    return fields | {
        "pose": pose,
        "map": encode_map_layer(planning_map),
        "panorama": view and {"image": encode_panorama(view.panorama), "pose": view.pose},
        "planned_path": decision.target and plan_simplified_path(planning_map, decision.target),
    }


def _describe_outcome(recording: Recording, events: Sequence[TripEvent], end_position: Point) -> Json:
    """Return the trip's `state`, with a `title` and a `text`. Without a recorded outcome, it is inferred."""
    decision = recording.last_frame.decision
    outcome = next((event for event in reversed(events) if isinstance(event, OutcomeEvent)), None)
    if (
        not outcome
        and decision.arrival
        and math.dist(end_position, decision.arrival) <= recording.settings.goal_tolerance
    ):
        outcome = OutcomeEvent(state="succeeded")
    if outcome:
        title, text = _OUTCOME_TEXTS[outcome.state]
        return {"state": outcome.state, "title": title, "text": text.format(reason=outcome.reason)}
    if decision.no_way:
        return {"state": "failed", "title": "No way left", "text": f"The robot stopped: {decision.no_way}."}
    remaining_m = math.dist(end_position, get_pose_and_goal(decision)[1])
    return {
        "state": "unknown",
        "title": "Not recorded",
        "text": f"The recording ends {remaining_m:.1f} m from the goal.",
    }


def _serialize_path(points: ArrayLike) -> Json:
    return {"path": np.asarray(points).round(2).tolist(), "length_m": compute_path_length(points)}


def _find_path_indices(positions: Iterable[Point], path: Floats) -> list[int]:
    """Return the index at which `path` first reaches each of `positions`, searching on from the previous index."""
    indices = [0]
    for position in positions:
        distances_m = np.linalg.norm(path[indices[-1] :] - position, axis=1)
        indices.append(indices[-1] + int(np.argmax(distances_m <= distances_m.min() + _POSITION_TOLERANCE_M)))
    return indices[1:]
