"""Episodes (a world, a start and a goal) and their JSON Lines file."""

import json
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from whynot.errors import FileFormatError
from whynot.io import expand_user, parse_json, read_bytes, validate_model, wrap_read_errors
from whynot.mapping.grid import Point
from whynot.simulation.registry import WORLD_GENERATORS

TRAINING_SEEDS = range(1_000_000, 1 << 40)  # Of generated worlds. Evaluation episodes and demos use lower seeds.
_MAX_FILE_BYTES = 500_000_000


class Episode(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    map: str = Field(min_length=1)  # A name that `load_world` accepts.
    start: Point
    goal: Point


def read_episodes(path: Path | str) -> list[Episode]:
    """Read a JSON Lines file of episodes, and resolve their map paths relative to its directory.

    Raises:
        FileError: The file is unreadable or empty, or a line is not a valid episode.
    """
    path = expand_user(path)
    with wrap_read_errors(path, "episodes"):
        lines = read_bytes(path, _MAX_FILE_BYTES).decode("utf-8-sig").splitlines()
        episodes = [_parse_episode(line, number, path.parent) for number, line in enumerate(lines, 1) if line.strip()]
        if not episodes:
            raise FileFormatError("the file contains no episodes")
    return episodes


def _parse_episode(line: str, line_number: int, map_directory: Path) -> Episode:
    try:
        episode = validate_model(Episode, parse_json(line))
    except json.JSONDecodeError as error:
        raise FileFormatError(f"line {line_number} is not JSON: {error.msg} at column {error.colno}") from None
    except ValueError as error:  # json also raises a plain ValueError, for an integer with too many digits.
        raise FileFormatError(f"line {line_number}: {error}") from None
    if episode.map.partition(":")[0] in WORLD_GENERATORS:
        return episode
    return episode.model_copy(update={"map": str(map_directory / episode.map)})
