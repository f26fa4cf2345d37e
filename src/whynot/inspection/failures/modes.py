"""Clusters the bad trips of an evaluation into failure modes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import StandardScaler

from whynot.errors import ConfigError
from whynot.evaluation.metrics import get_known_map_distances, get_optimistic_distances, get_penalized_distances
from whynot.evaluation.results import EpisodeResult
from whynot.inspection.failures.trajectory_features import ResampledPath, TrajectoryFeatures
from whynot.mapping.grid import Floats

_MAX_MODE_COUNT = 8
_CANDIDATE_MODE_COUNTS = range(2, 6)
_MIN_TRIPS_PER_MODE = 3
_MAX_DESCRIBED_FEATURES = 2
_MIN_DESCRIBED_Z_SCORE = 0.4
_LOG_SCALE_MASK = np.isin(TrajectoryFeatures._fields, ("depth", "wrong_turns", "goal_away"))  # These are long-tailed.
# For each feature: the phrase for a mode with a low value, and for one with a high value.
_FEATURE_PHRASES = {
    "on_course": ("goes wrong early, {:.0%} of the way there", "keeps on course for {:.0%} of the way"),
    "last_return": (
        "last meets its own track at {:.0%} of its path",
        "still meets its own track at {:.0%} of its path",
    ),
    "retraced": ("goes on round, and retraces only {:.0%} of its path", "retraces {:.0%} of its path"),
    "goal_away": ("turns wrong only {:.0f} m from the goal", "turns wrong {:.0f} m from the goal"),
    "lured": ("drives away from the goal", "is lured towards the goal by a way that does not lead there"),
    "doubled_back": ("strays into new space", "turns back from the right way"),
}
_BASELINES = {"known_map": get_known_map_distances, "optimistic": get_optimistic_distances}


class FailureMode(NamedTuple):
    """One cluster of bad trips.

    Attributes:
        episodes: Episode indices, nearest to the cluster's center first.
        excess_distance_m: The total distance beyond the baseline's.
        excess_fraction: That distance as a fraction of the total over all modes.
    """

    description: str
    episodes: list[int]
    excess_distance_m: float
    excess_fraction: float
    median: TrajectoryFeatures

    def to_dict(self) -> dict[str, Any]:
        return {
            "description": self.description,
            "episodes": self.episodes,
            "lost_m": self.excess_distance_m,
            "share": self.excess_fraction,
            "median": self.median._asdict(),
        }


def failure_modes(
    runs: Sequence[EpisodeResult], *, against: str = "known_map", ratio: float = 1.2, modes: int | None = None
) -> list[FailureMode]:
    """Cluster the bad trips by k-means, and return the clusters in descending order of excess distance.

    Args:
        against: The baseline planner: "known_map" or "optimistic".
        ratio: A trip is bad if its distance exceeds this multiple of the baseline's.
        modes: The number of clusters. By default, the number with the best silhouette score.
    """
    if not ratio >= 1:
        raise ConfigError(f"ratio must be at least 1, got {ratio}")
    if against not in _BASELINES:
        raise ConfigError(f"against must be {' or '.join(_BASELINES)}, got {against!r}")
    distances_m, baseline_m = get_penalized_distances(runs), _BASELINES[against](runs)
    bad_indices = [
        index for index in np.flatnonzero(distances_m > ratio * baseline_m).tolist() if runs[index].known_map_m
    ]
    if not bad_indices:
        return []
    bad_indices.sort(key=lambda index: runs[index].map)  # So that each map is loaded once.
    features = np.array([ResampledPath(runs[index]).compute_features() for index in bad_indices])
    excess_m = (distances_m - baseline_m)[bad_indices]
    z_scores = StandardScaler().fit_transform(np.log1p(features, where=_LOG_SCALE_MASK, out=features.copy()))
    labels, clusters = _assign_clusters(z_scores, modes), []
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        center = z_scores[members].mean(0)
        median = TrajectoryFeatures(*np.median(features[members], axis=0).tolist())
        nearest_first = members[np.argsort(np.linalg.norm(z_scores[members] - center, axis=1))]
        cluster_excess_m = float(excess_m[members].sum())
        clusters.append(
            FailureMode(
                description=_format_description(TrajectoryFeatures(*center.tolist()), median),
                episodes=[runs[bad_indices[member]].episode for member in nearest_first],
                excess_distance_m=cluster_excess_m,
                excess_fraction=cluster_excess_m / float(excess_m.sum()),
                median=median,
            )
        )
    return sorted(clusters, key=lambda mode: -mode.excess_distance_m)


def _assign_clusters(z_scores: Floats, mode_count: int | None) -> np.ndarray:
    """Return a cluster label for each row."""

    def run_k_means(cluster_count: int) -> np.ndarray:
        return KMeans(cluster_count, n_init=20, random_state=0).fit_predict(z_scores)

    distinct_count = len(np.unique(z_scores, axis=0))
    if mode_count is not None:
        if not 1 <= mode_count <= (max_count := min(distinct_count, _MAX_MODE_COUNT)):
            raise ConfigError(
                f"modes must be from 1 to {max_count} for {distinct_count} distinct bad trips, got {mode_count}"
            )
        return run_k_means(mode_count)
    clusterings = [
        run_k_means(count) for count in _CANDIDATE_MODE_COUNTS if count * _MIN_TRIPS_PER_MODE <= distinct_count
    ]
    return max(
        (labels for labels in clusterings if np.bincount(labels).min() >= _MIN_TRIPS_PER_MODE),
        key=lambda labels: silhouette_score(z_scores, labels),
        default=np.zeros(len(z_scores), np.int64),
    )


def _format_description(center: TrajectoryFeatures, median: TrajectoryFeatures) -> str:
    """Describe a cluster's wrong turns, and the features in which its `center` (z-scores) is most extreme."""
    if (turn_count := round(median.wrong_turns)) == 0:
        return "Takes a longer way, with no wrong turn."
    z_scores = {name: getattr(center, name) for name in _FEATURE_PHRASES}
    names = [name for name, z_score in z_scores.items() if abs(z_score) >= _MIN_DESCRIBED_Z_SCORE]
    names.sort(key=lambda name: -abs(z_scores[name]))
    phrases = [
        _FEATURE_PHRASES[name][z_scores[name] > 0].format(getattr(median, name))
        for name in names[:_MAX_DESCRIBED_FEATURES]
    ]
    prefix = "One wrong turn," if turn_count == 1 else f"{turn_count} wrong turns, the worst"
    return "; ".join([f"{prefix} {median.depth:.0f} m deep", *phrases]) + "."
