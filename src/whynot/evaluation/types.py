"""Enumerated option values. The command line lists them in its help, so nothing slow is imported here."""

from typing import Literal

PlannerName = Literal["learned", "optimistic", "known_map", "true_properties"]
