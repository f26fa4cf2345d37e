"""Enumerated option values. The command line lists them in its help, so nothing slow is imported here."""

from typing import Literal

LossName = Literal["supervised", "explaining", "both"]  # "explaining" is the paper's.
