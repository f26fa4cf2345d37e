"""Estimates the probability of a rare bad trip, by importance sampling of episodes.

A trip's cost ratio is its distance divided by the optimistic planner's.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from time import monotonic
from typing import Any

import numpy as np

from whynot.errors import ConfigError
from whynot.evaluation.evaluator import evaluate_episodes
from whynot.evaluation.metrics import get_optimistic_distances, get_penalized_distances
from whynot.evaluation.results import EpisodeResult, Setup
from whynot.inspection.failures.importance_sampling import AdaptiveSampler, ProbabilityEstimate, estimate_probability
from whynot.inspection.failures.risk_model import RiskModel
from whynot.mapping.grid import Floats
from whynot.parallel import TaskRunner
from whynot.simulation.episode_validation import validate_episodes
from whynot.simulation.episodes import Episode

_DEFAULT_EPISODES_PER_SAMPLE = 5
_MIN_DISTANCE_M = 1e-3  # Avoids division by zero.
_DEFAULT_SETUP = Setup()


@dataclass(frozen=True, eq=False)
class RareEventEstimate:
    """A weighted sample of a pool of episodes.

    Attributes:
        ratio_threshold: A trip is bad if its cost ratio exceeds this.
        results: Of the sampled episodes, in pool order.
        weights: Shape (episodes,): how many episodes each sampled one stands for, and 0 for the others.
        max_weight: The highest weight that any episode could have had.
    """

    ratio_threshold: float
    results: list[EpisodeResult]
    weights: Floats
    max_weight: float
    duration_s: float

    @cached_property
    def cost_ratios(self) -> Floats:
        """Shape (results,)."""
        return _compute_cost_ratios(self.results)

    @property
    def bad(self) -> list[EpisodeResult]:
        """The results of the bad trips, worst first."""
        worst_first = np.argsort(-self.cost_ratios)
        return [self.results[index] for index in worst_first if self.cost_ratios[index] > self.ratio_threshold]

    @property
    def probability(self) -> ProbabilityEstimate:
        """The probability of a bad trip."""
        return self.chance_over(self.ratio_threshold)

    def chance_over(self, ratio: float) -> ProbabilityEstimate:
        """Estimate the probability that a trip's cost ratio exceeds `ratio`."""
        event_weights = self.weights[self.weights > 0][self.cost_ratios > ratio]
        return estimate_probability(event_weights, self.max_weight, len(self.weights))

    @property
    def text(self) -> str:
        estimate, low, high = self.probability
        return (
            f"An estimated {estimate:.2%} of trips are over {self.ratio_threshold:g} times as long as the optimistic"
            f" planner's (95% interval: {low:.2%} to {high:.2%}). {len(self.results):,} of"
            f" {len(self.weights):,} episodes were driven, and {len(self.bad):,} went that badly."
        )

    def to_dict(self) -> dict[str, Any]:
        result_keys = {"episode", "map", "start", "goal", "reached", "distance_m", "optimistic_m"}
        trips = [
            result.model_dump(include=result_keys) | {"ratio": ratio, "weight": self.weights[result.episode]}
            for result, ratio in zip(self.results, self.cost_ratios.tolist(), strict=True)
        ]
        return {
            "ratio": self.ratio_threshold,
            "text": self.text,
            "driving_s": self.duration_s,
            **self.probability._asdict(),
            **self.results[0].model_dump(include={"model", "setup"}),
            "trips": trips,
        }


def rare_trips(
    episodes: Iterable[Episode],
    setup: Setup = _DEFAULT_SETUP,
    *,
    trips: int | None = None,
    ratio: float = 2.0,
    earlier: Sequence[EpisodeResult] | None = None,
    seed: int = 0,
    workers: TaskRunner | None = None,
    track: Callable[..., Iterable] = lambda tasks, **_: tasks,
) -> RareEventEstimate:
    """Run a sample of `episodes` in rounds that favor those like the worst so far, and reweight the results.

    Args:
        trips: The sample size. By default, a fifth of the episodes.
        ratio: A trip is bad if its cost ratio exceeds this.
        earlier: Results of all the episodes with another model or robot, which guide the sample from the start.
        track: A progress callback. It wraps the iterable of results, and is passed `total` and `description`.
    """
    episodes = list(episodes)
    sample_size = math.ceil(len(episodes) / _DEFAULT_EPISODES_PER_SAMPLE) if trips is None else trips
    if not episodes:
        raise ConfigError("episodes must not be empty")
    if not sample_size >= 1:
        raise ConfigError(f"trips must be at least 1, got {trips}")
    if not 1 < ratio < math.inf:
        raise ConfigError(f"ratio must be finite and greater than 1, got {ratio}")
    if setup.planner != "learned":
        raise ConfigError(f"setup.planner must be 'learned', got {setup.planner!r}")
    if earlier is not None and not (
        len(earlier) >= len(episodes) and all(map(EpisodeResult.matches_episode, earlier, episodes))
    ):
        raise ConfigError(
            f"earlier must hold a result for each of the {len(episodes):,} episodes, in order;"
            f" its {len(earlier):,} results do not match them"
        )
    start_time_s = monotonic()
    validate_episodes(episodes, setup.settings.robot_radius)
    risk_model = RiskModel(episodes, ratio, _compute_cost_ratios(earlier[: len(episodes)]) if earlier else None)
    sampler = AdaptiveSampler(len(episodes), sample_size, np.random.default_rng(seed))
    evaluation = _run_rounds(episodes, setup, sampler, risk_model, workers or TaskRunner(1))
    results = list(track(evaluation, total=min(sample_size, len(episodes)), description="Driving"))
    results.sort(key=lambda result: result.episode)
    return RareEventEstimate(ratio, results, sampler.weights, sampler.max_weight, monotonic() - start_time_s)


def _run_rounds(
    episodes: Sequence[Episode], setup: Setup, sampler: AdaptiveSampler, risk_model: RiskModel, task_runner: TaskRunner
) -> Iterator[EpisodeResult]:
    for _ in range(sampler.round_count):
        pool_indices = sampler.sample_round(risk_model.predict_risks()).tolist()
        pool_indices.sort(key=lambda index: episodes[index].map)  # So that a round loads each map once.
        for result in evaluate_episodes(setup, [episodes[index] for index in pool_indices], None, task_runner):
            risk_model.add_result(pool_indices[result.episode], _compute_cost_ratios([result])[0])
            yield result.model_copy(update={"episode": pool_indices[result.episode]})


def _compute_cost_ratios(results: Sequence[EpisodeResult]) -> Floats:
    distances_m, optimistic_m = get_penalized_distances(results), get_optimistic_distances(results)
    return np.maximum(distances_m, _MIN_DISTANCE_M) / np.maximum(optimistic_m, _MIN_DISTANCE_M)
