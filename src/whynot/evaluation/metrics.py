"""Metrics of episode results. Every comparison is of total distance, paired by episode."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit

from whynot.evaluation.calibration import Calibration
from whynot.evaluation.results import EpisodeResult
from whynot.mapping.grid import Floats

Interval = tuple[float, float]

MIN_EPISODES_FOR_INTERVAL = 10
_BOOTSTRAP_SAMPLE_COUNT = 2000
_REGRESSION_RATIO = 1.1


@dataclass(frozen=True)
class DistanceReduction:
    """The reduction in total distance relative to a baseline, which the manual calls the saving."""

    fraction: float
    confidence_interval: Interval  # 95%, by bootstrap over episodes, so it holds for the same buildings.
    regression_fraction: float  # Of episodes that are more than 10% longer than the baseline.

    @classmethod
    def from_distances(cls, distances_m: Floats, baseline_m: Floats) -> Self:
        rng = np.random.default_rng(0)
        resamples = (rng.integers(len(baseline_m), size=len(baseline_m)) for _ in range(_BOOTSTRAP_SAMPLE_COUNT))
        reductions = [_compute_reduction(distances_m[indices], baseline_m[indices]) for indices in resamples]
        low, high = np.percentile(reductions, [2.5, 97.5])
        regression_fraction = float(np.mean(distances_m > _REGRESSION_RATIO * baseline_m))
        return cls(_compute_reduction(distances_m, baseline_m), (low, high), regression_fraction)


def get_penalized_distances(results: Sequence[EpisodeResult]) -> Floats:
    """Return each episode's distance, plus the optimistic planner's if it failed to reach a reachable goal."""
    return np.array(
        [
            result.distance_m + result.optimistic_m * (not result.reached and bool(result.known_map_m))
            for result in results
        ]
    )


def get_optimistic_distances(results: Sequence[EpisodeResult]) -> Floats:
    return np.array([result.optimistic_m for result in results])


def get_known_map_distances(results: Sequence[EpisodeResult]) -> Floats:
    """Return each episode's shortest distance, or 0 if its goal is unreachable."""
    return np.array([result.known_map_m or 0.0 for result in results])


def find_unaided_results(
    results: Sequence[EpisodeResult], evaluations: Iterable[Sequence[EpisodeResult]]
) -> Sequence[EpisodeResult] | None:
    """Return the last of `evaluations` with the setup of `results` but no question budget, or None."""
    setup = results[0].setup.without_questions
    unaided = [other for other in evaluations if not other[0].setup.asking.questions]
    return next((other for other in reversed(unaided) if other[0].setup.without_questions == setup), None)


def compute_gap_closed(results: Sequence[EpisodeResult], unaided_results: Sequence[EpisodeResult]) -> DistanceReduction:
    """Return the reduction, relative to `unaided_results`, of the distance in excess of the shortest paths."""
    shortest_m = get_known_map_distances(results)
    excess_m, unaided_excess_m = (get_penalized_distances(each) - shortest_m for each in (results, unaided_results))
    return DistanceReduction.from_distances(excess_m, unaided_excess_m)


def merge_calibrations(results: Sequence[EpisodeResult], *, chosen_only: bool = False) -> Calibration | None:
    """Return the calibration over all episodes, of the candidate subgoals or else of the chosen ones."""
    calibrations = [
        calibration
        for result in results
        if (calibration := result.chosen_calibration if chosen_only else result.calibration)
    ]
    return Calibration.merge(calibrations) if calibrations else None


def compute_building_interval(distances_m: Floats, baseline_m: Floats, buildings: Sequence[str]) -> Interval | None:
    """Return a 95% confidence interval of the distance reduction in other buildings of the same kind.

    It is a leave-one-building-out jackknife with Student's t, so it is very wide for two buildings, and None for one.

    Args:
        buildings: The building name of each episode.
    """
    names = np.array(buildings)
    replicates = [
        _compute_reduction(distances_m[names != name], baseline_m[names != name]) for name in np.unique(names)
    ]
    if (building_count := len(replicates)) < 2:
        return None
    # A few buildings can agree by chance, so the standard error over episodes is a lower bound.
    reduction = DistanceReduction.from_distances(distances_m, baseline_m)
    low, high = reduction.confidence_interval
    standard_error = max(np.sqrt((building_count - 1) * np.var(replicates)), (high - low) / 2 / 1.96)
    half_width = stdtrit(building_count - 1, 0.975) * standard_error
    return reduction.fraction - half_width, reduction.fraction + half_width


def _compute_reduction(distances_m: Floats, baseline_m: Floats) -> float:
    return float(1 - distances_m.sum() / baseline_m.sum()) if baseline_m.sum() > 1e-9 else 0.0
