"""Checks episodes against their worlds before a long run starts."""

from collections.abc import Sequence

from whynot.errors import InvalidInputError, WhynotError
from whynot.simulation.caching import load_cached_traversability_map
from whynot.simulation.episodes import Episode


def validate_episodes(episodes: Sequence[Episode], radius_m: float) -> None:
    """Raise InvalidInputError unless each world loads, and a robot of `radius_m` fits at each start and goal."""
    # Sorted by map, so that each is loaded only once.
    for number, episode in sorted(enumerate(episodes, 1), key=lambda item: item[1].map):
        try:
            load_cached_traversability_map(episode.map, radius_m).validate_episode(episode)
        except WhynotError as error:
            raise InvalidInputError(f"episode {number} of {len(episodes)}: {error}") from error
