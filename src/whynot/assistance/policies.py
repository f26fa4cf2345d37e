"""The interface of a question policy, which decides when to ask, and the baseline policies."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from whynot.assistance.value_of_information import ValueOfInformation
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import Subgoal


class Occasion(NamedTuple):
    """The input of a question policy: a tentative decision at which the robot may ask.

    Users' own policies receive it, so its name and its fields' names are released.
    """

    doubt: ValueOfInformation  # Of the tentative decision, which is `doubt.decision`.
    terrain: PlanningMap
    subgoals: Sequence[Subgoal]
    driven: float  # Meters traveled on this trip.
    asked: int  # Number of questions asked on this trip.
    left: int  # Number of questions remaining; at least 1.


QuestionPolicy = Callable[[Occasion], bool]  # Returns True to ask. It may be stateful, so each trip gets its own.


def never_ask(_: Occasion) -> bool:
    return False


def always_ask(_: Occasion) -> bool:
    return True


class RandomPolicy:
    """Asks at distances sampled uniformly up to a lower bound on the trip's length, so most questions are used."""

    def __init__(self) -> None:
        self._question_distances_m: list[float] = []

    def __call__(self, occasion: Occasion) -> bool:
        if not self._question_distances_m:
            min_trip_length_m = min(subgoal.robot_distance + subgoal.unseen_distance for subgoal in occasion.subgoals)
            # The pose and the goal are the seed, so that evaluations are reproducible.
            seed = np.array([*occasion.terrain.pose, *occasion.terrain.goal]).view(np.uint64)
            samples_m = np.random.default_rng(seed).uniform(0, min_trip_length_m, occasion.asked + occasion.left)
            self._question_distances_m = sorted(samples_m)
        return occasion.driven >= self._question_distances_m[occasion.asked]
