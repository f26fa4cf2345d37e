"""Per-process caches of estimators and worlds, since loading one takes as long as simulating a trip."""

from functools import lru_cache

from whynot.estimation.loading import load_estimator
from whynot.simulation.registry import load_world
from whynot.simulation.traversability import TraversabilityMap

load_cached_estimator = lru_cache(maxsize=1)(load_estimator)


@lru_cache(maxsize=4)
def load_cached_traversability_map(map_name: str, robot_radius_m: float) -> TraversabilityMap:
    return TraversabilityMap(load_world(map_name), robot_radius_m)
