"""The result of a check."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple


class CheckResult(NamedTuple):
    level: Literal["ok", "advice", "FAULT"]  # A fault stops or endangers the robot. Advice improves how it drives.
    text: str


CheckResults = Iterator[CheckResult]


def make_ok(text: str) -> CheckResult:
    return CheckResult("ok", text)


def make_advice(text: str) -> CheckResult:
    return CheckResult("advice", text)


def make_fault(text: str) -> CheckResult:
    return CheckResult("FAULT", text)


def format_alternatives(alternatives: Iterable[str]) -> str:
    return " or ".join(alternatives)
