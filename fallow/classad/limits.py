"""What one expression may cost. Expressions come from users and run inside the manager."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Final

from fallow.classad.values import Operand

if TYPE_CHECKING:
    from regex import Pattern

MAX_LENGTH: Final = 100_000
MAX_NESTING: Final = 120
# Nesting, summed over the attributes that are being evaluated. It also ends circular references.
MAX_DEPTH: Final = 400
MAX_STEPS: Final = 200_000
CHARACTERS_PER_STEP: Final = 8
MAX_PATTERN_LENGTH: Final = 8_000
MAX_PATTERN_EXPANSION: Final = 50_000
PATTERN_SECONDS: Final = 0.1


class OverLimitError(Exception):
    """Abandons the whole evaluation, so that `isError()` cannot turn a limit into an answer."""


class Run:
    """The clock and the spending of one evaluation. Defaults live on the class, so starting one costs little."""

    now: float | None = None
    steps = 0
    depth = 0
    pattern_seconds = 0.0
    patterns: dict[tuple[str, str], Pattern[bytes] | None] | None = None

    def time(self) -> int:
        if self.now is None:
            self.now = time.time()
        return int(self.now)

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise OverLimitError


class Meter:
    """Adds up the work of several evaluations. A microsecond of searching counts as a step."""

    steps = 0

    def add(self, run: Run) -> None:
        self.steps += run.steps + int(run.pattern_seconds * 1e6)


def weight(value: Operand) -> int:
    """The steps that it costs to read or to make a value."""
    if type(value) is str:
        return 1 + len(value) // CHARACTERS_PER_STEP
    if isinstance(value, list):
        return 1 + sum(map(weight, value))
    return 1
