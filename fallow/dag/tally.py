"""Follows the jobs of each node's cluster, as the nodes log tells of them."""

from collections import Counter
from enum import Enum


class JobState(Enum):
    IDLE = "idle"
    RUNNING = "running"
    HELD = "held"


class Tally:
    """A job that has not been heard of is as it was submitted. Hearing of a job's end again changes nothing."""

    def __init__(self, size: int, *, on_hold: bool = False) -> None:
        self.size = size
        self._first = JobState.HELD if on_hold else JobState.IDLE
        self.counts = Counter({self._first: size})
        self.codes: dict[int, int] = {}
        """By proc, of the jobs that have ended."""
        self.code = 0
        """That of the first job to fail."""
        self.hold_reason = "submitted on hold" * on_hold
        self._states: dict[int, JobState] = {}

    @property
    def is_over(self) -> bool:
        return len(self.codes) >= self.size

    def move(self, proc: int, state: JobState) -> None:
        if proc not in self.codes:
            self.counts[self._states.get(proc, self._first)] -= 1
            self.counts[state] += 1
            self._states[proc] = state

    def end(self, proc: int, code: int) -> None:
        if proc not in self.codes:
            self.counts[self._states.pop(proc, self._first)] -= 1
            self.codes[proc] = code
            self.code = self.code or code
