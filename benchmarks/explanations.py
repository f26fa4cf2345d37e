"""Check why-not explanations on simulated trips: their guarantees and summaries, or accepting them in motion.

python benchmarks/explanations.py EPISODES.jsonl [MORE.jsonl ...] [--questions 2] [--accept-after 10]
"""

import copy
import math
import re
import time
from collections import Counter, deque
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any, NamedTuple, override

import cv2
import numpy as np
import typer

import whynot
from whynot.data.advisor import SimulatedAdvisor
from whynot.errors import WhynotError
from whynot.estimation.loading import load_estimator
from whynot.estimation.protocol import Estimate
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import Subgoal
from whynot.navigation.executive import NavigationExecutive
from whynot.simulation.agents import NavigatorAgent
from whynot.simulation.episodes import read_episodes
from whynot.simulation.registry import load_world
from whynot.simulation.robot import GridRobot, RobotConfig
from whynot.simulation.traversability import TraversabilityMap

_MAX_TRIP_DURATION_S = 120.0  # So that a few long trips do not dominate.
_QUERIES_PER_DECISION = 6
_MINIMALITY_SAMPLE_FRACTION = 0.1  # Checking it costs more than all the rest.
_PRINTED_PRECISIONS = {"p_success": 0.01, "success_cost": 0.1, "exploration_cost": 0.1}

_Overrides = dict[tuple[int, str], float]  # By subgoal id and property name.


class _ReplayableNavigator(whynot.Navigator):
    """Can make its latest decision again with other estimates. Perception does not depend on them, so it is reused."""

    @override
    def _update_plan(self, perception: Any, now_s: float) -> whynot.Decision:
        self._replay_inputs = self._copy_executive(self._executive), perception.snapshot, now_s
        return super()._update_plan(perception, now_s)

    def choose_with(self, overrides: _Overrides) -> int:
        """Return the subgoal that this navigator would have chosen if its estimator had given `overrides`."""
        executive, snapshot, now_s = self._replay_inputs
        assert self._executive._plan is not None
        estimates: dict[int, Estimate] = dict(self._executive._plan.estimates)
        for (subgoal_id, name), value in overrides.items():
            estimates[subgoal_id] = estimates[subgoal_id]._replace(**{name: value})
        executive = self._copy_executive(executive)
        executive.update_usage(snapshot.planning_map.pose, now_s)
        return executive.update_plan(snapshot, estimates, now_s).order[0]

    def fork(self) -> whynot.Navigator:
        shared = self.estimator, self.observation, self._raw_map, self._replay_inputs, self._executive.snapshot
        return copy.deepcopy(self, {id(value): value for value in shared})

    @staticmethod
    def _copy_executive(executive: NavigationExecutive) -> NavigationExecutive:
        shared = executive.decision, executive.snapshot, *(executive.snapshot or ())
        return copy.deepcopy(executive, {id(value): value for value in shared})


class _Frame(NamedTuple):
    """One decision of a trip. `robot` and `navigator` change when the next frame is requested."""

    robot: GridRobot
    navigator: _ReplayableNavigator
    decision: whynot.Decision
    planning_map: PlanningMap
    subgoals: dict[int, Subgoal]
    time_s: float


def main(
    episodes: list[Path],
    answers: int = 2000,
    estimator: str = "default",
    questions: Annotated[int, typer.Option(help="If positive, query only decisions that have advice.")] = 0,
    advice: str = "indirect",
    accept_after: Annotated[float | None, typer.Option(help="Accept each answer this many seconds later.")] = None,
) -> None:
    """Count how many of ANSWERS explanations pass each check."""
    options = {"estimator": load_estimator(estimator), "questions": questions, "advice": advice, "ask": "first"}
    trips, rng = iter_trips(episodes, options), np.random.default_rng(0)
    if accept_after is None:
        results = (result for frames in trips for result in check_answers(frames, rng, require_advice=questions > 0))
    else:
        results = (result for frames in trips for result in check_acceptances(frames, rng, accept_after))
    counts: Counter[str] = Counter()
    measurements: dict[str, list[float]] = {}
    for result in islice(results, answers):
        counts.update(name for name, value in result.items() if value is True)
        for name, value in result.items():
            if not isinstance(value, bool):
                measurements.setdefault(name, []).append(value)
    for name, count in sorted(counts.items()):
        print(f"{count:7,}  {name}")
    for name, values in measurements.items():
        median, p99, maximum = np.percentile(values, [50, 99, 100])
        print(f"{name}: median {median:.1f}, 99th percentile {p99:.1f}, maximum {maximum:.1f}")


def iter_trips(episode_paths: list[Path], options: dict[str, Any]) -> Iterator[Iterator[_Frame]]:
    """Run the files' episodes in a seeded random order. An oracle answers any questions."""
    episodes = list(chain.from_iterable(map(read_episodes, episode_paths)))
    for index in np.random.default_rng(0).permutation(len(episodes)):
        traversability_map = TraversabilityMap(load_world(episodes[index].map), whynot.Settings().robot_radius)
        advisor = SimulatedAdvisor(traversability_map.oracle) if options["questions"] else None
        navigator = _ReplayableNavigator(advisor=advisor, budget=None, **options)
        yield iter_frames(GridRobot(traversability_map, episodes[index], RobotConfig()), navigator)


def iter_frames(robot: GridRobot, navigator: _ReplayableNavigator) -> Iterator[_Frame]:
    """Drive for as long as the robot explores."""
    agent = NavigatorAgent(navigator)
    while robot.time_s < _MAX_TRIP_DURATION_S:
        waypoints = agent(robot)
        if not (agent.command and (decision := agent.command.decision) and decision.subgoals and navigator.observation):
            return
        subgoals = {subgoal.id: subgoal for subgoal in navigator.subgoals}
        yield _Frame(robot, navigator, decision, navigator.observation.terrain, subgoals, robot.time_s)
        robot.follow_path(waypoints)


def check_answers(
    frames: Iterator[_Frame], rng: np.random.Generator, *, require_advice: bool
) -> Iterator[dict[str, Any]]:
    """Ask about random candidates that lost."""
    for frame in frames:
        if frame.decision.exchange or (require_advice and not frame.decision.advice):  # A replay would ask again.
            continue
        for subgoal_id in rng.permutation(frame.decision.order[1:])[:_QUERIES_PER_DECISION]:
            start_time_s = time.process_time()
            explanation = whynot.why_not(frame.decision, subgoal_id)
            word_count = len(explanation.summary.split())
            cpu_time_ms = 1000 * (time.process_time() - start_time_s)
            checks = check_changes(explanation, frame) if explanation.changes else check_infeasibility(explanation)
            if explanation.changes and rng.random() < _MINIMALITY_SAMPLE_FRACTION:
                checks |= check_minimality(explanation, frame)
            yield checks | {"answers": True, "Words in the summary": word_count, "CPU time in ms": cpu_time_ms}


def check_acceptances(frames: Iterator[_Frame], rng: np.random.Generator, delay_s: float) -> Iterator[dict[str, Any]]:
    """Ask at each decision, and accept `delay_s` later in a copy of the navigator, while the robot drives on.

    The result is that copy's decision on the trip's next map, after the robot has driven 2 s more on its old course.
    """
    pending: deque[tuple[_Frame, whynot.Explanation]] = deque()
    accepted: list[tuple[_Frame, whynot.Explanation, whynot.Navigator | None]] = []
    for frame in frames:
        for asked_frame, explanation, navigator in accepted:
            yield check_effect(asked_frame, explanation, frame, navigator)
        accepted = []
        while pending and frame.time_s >= pending[0][0].time_s + delay_s:
            asked_frame, explanation = pending.popleft()
            accepted.append((asked_frame, explanation, accept_in_fork(frame.navigator, explanation)))
        explanations = (whynot.why_not(frame.decision, each) for each in rng.permutation(frame.decision.ids))
        pending.extend((frame, each) for each in islice((each for each in explanations if each.acceptable), 1))


def accept_in_fork(navigator: _ReplayableNavigator, explanation: whynot.Explanation) -> whynot.Navigator | None:
    """Return a copy of `navigator` that has accepted `explanation`, or None if it refuses."""
    fork = navigator.fork()
    try:
        fork.accept(explanation)
    except WhynotError:
        return None
    return fork


def check_effect(
    asked_frame: _Frame, explanation: whynot.Explanation, frame: _Frame, navigator: whynot.Navigator | None
) -> dict[str, bool]:
    way_ids = find_subgoals_along_way(asked_frame, explanation.subgoal, frame)
    if not way_ids:
        return {"way closed": True, "way closed: refused": navigator is None}
    robot, is_on_way = frame.robot, False
    if navigator:
        decision = navigator.decide(
            robot.mapper.grid, robot.pose, robot.episode.goal, panorama=robot.render_panorama(), time=robot.time_s
        )
        is_on_way = decision.order[0] in way_ids
    outcomes = {"": True, ": refused": navigator is None, ": took effect": is_on_way}
    groups = ["way open"]
    groups += ["way open, unranked"] * (explanation.kind == "set_aside")
    groups += ["way open, id gone"] * (explanation.subgoal not in frame.subgoals)
    groups += ["way open, not taken anyway"] * (frame.decision.order[0] not in way_ids)
    return {group + outcome: value for group in groups for outcome, value in outcomes.items()}


def find_subgoals_along_way(asked_frame: _Frame, subgoal_id: int, frame: _Frame) -> set[int]:
    """Return the usable subgoals that the earlier one's frontier touches, or reaches through newly mapped space.

    This flood fill shares no code with the way that an intervention follows a frontier.
    """
    grid, old_map = frame.planning_map.grid, asked_frame.planning_map
    region = frame.planning_map.reachable.copy()
    old_cells = grid.world_to_cells(old_map.grid.cells_to_world(np.argwhere(old_map.reachable)))
    region[tuple(old_cells.T)] = False
    seeds = tuple(grid.world_to_cells(asked_frame.subgoals[subgoal_id].frontier).T)
    region[seeds] = True
    labels = cv2.connectedComponents(region.view(np.uint8))[1]
    is_on_way = np.isin(labels, labels[seeds])
    unusable_ids = {entry.id for entry in frame.decision.set_aside if not entry.reason.is_eligible}
    return {
        subgoal.id
        for subgoal in frame.subgoals.values()
        if subgoal.id not in unusable_ids and is_on_way[tuple(grid.world_to_cells(subgoal.frontier).T)].any()
    }


def check_changes(explanation: whynot.Explanation, frame: _Frame) -> dict[str, bool]:
    printed = parse_printed_values(explanation)
    lower_bounds = {
        (subgoal.id, "success_cost"): subgoal.least_success_cost for subgoal in explanation.decision.subgoals
    }
    cost_changes_m = [abs(each.after - each.before) for each in explanation.changes if each.property != "p_success"]
    return {
        "with changes": True,
        "with changes: true for the decision": is_chosen_with(explanation, printed),
        "with changes: true for the navigator": frame.navigator.choose_with(printed) == explanation.subgoal,
        "with changes: possible": all(value >= lower_bounds.get(key, 0) for key, value in printed.items()),
        "with changes: from 1% to 99%": not re.search(r"\b(0|100)%", f"{explanation.summary} {explanation.text}"),
        "with changes: one is under 1 m": min(cost_changes_m, default=math.inf) < 0.95,
        f"with {len(printed)} of them": True,
    }


def check_minimality(explanation: whynot.Explanation, frame: _Frame) -> dict[str, bool]:
    """Check that no change can be dropped or halved, nor all halved, and still win for the decision and navigator."""
    printed, halved = parse_printed_values(explanation), {}
    for change in explanation.changes:
        precision = _PRINTED_PRECISIONS[change.property]
        step_count = round((change.after - change.before) / precision)
        if abs(step_count) > 1:
            halved[change.subgoal, change.property] = change.after - int(step_count / 2) * precision
    reductions = [{other: value for other, value in printed.items() if other != key} for key in printed]
    reductions += [printed | {key: value} for key, value in halved.items()] + [printed | halved] * bool(halved)
    is_reducible = any(
        is_chosen_with(explanation, overrides) and frame.navigator.choose_with(overrides) == explanation.subgoal
        for overrides in reductions
    )
    return {"sampled for minimality": True, "sampled for minimality: minimal": not is_reducible}


def parse_printed_values(explanation: whynot.Explanation) -> _Overrides:
    """Return the changed values as parsed from the text, since those are what a person reads."""
    matches = re.findall(r"\(([\d.]+)(%| m), (?:up|down) from", explanation.text)
    values = [float(number) / (100 if unit == "%" else 1) for number, unit in matches]
    return {(change.subgoal, change.property): value for change, value in zip(explanation.changes, values, strict=True)}


def check_infeasibility(explanation: whynot.Explanation) -> dict[str, bool]:
    """Check that the queried subgoal loses even with the best feasible estimates."""
    subgoal = next(subgoal for subgoal in explanation.decision.subgoals if subgoal.id == explanation.subgoal)
    best_case = {(subgoal.id, "p_success"): 0.99, (subgoal.id, "success_cost"): subgoal.least_success_cost}
    still_loses = not is_chosen_with(explanation, best_case)
    return {"without changes": True, "without changes: loses even at its best": still_loses}


def is_chosen_with(explanation: whynot.Explanation, overrides: _Overrides) -> bool:
    """Return True if the planner chooses the queried subgoal once `overrides` replace the decision's estimates."""
    data = explanation.decision.to_dict()
    for subgoal in data["subgoals"]:
        subgoal.update({name: value for (subgoal_id, name), value in overrides.items() if subgoal_id == subgoal["id"]})
    return whynot.Decision.from_dict(data).order[0] == explanation.subgoal


if __name__ == "__main__":
    typer.run(main)
