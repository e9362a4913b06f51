"""Follows the jobs of each node's cluster, as the nodes log tells of them."""

from collections import Counter
from enum import Enum

from fallow.dag.events import REMOVED


class JobState(Enum):
    IDLE = "idle"
    RUNNING = "running"
    HELD = "held"


class Tally:
    """A job that has not been heard of is idle. Hearing of a job's end again changes nothing."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.counts = Counter({JobState.IDLE: size})
        self.codes: dict[int, int] = {}
        """By proc, of the jobs that have ended."""
        self.code = 0
        """That of the first job to fail."""
        self.hold_reason = ""
        self._states: dict[int, JobState] = {}

    @property
    def is_over(self) -> bool:
        return len(self.codes) >= self.size

    def move(self, proc: int, state: JobState) -> None:
        if proc not in self.codes:
            self.counts[self._states.get(proc, JobState.IDLE)] -= 1
            self.counts[state] += 1
            self._states[proc] = state

    def end(self, proc: int, code: int) -> None:
        if proc not in self.codes:
            self.counts[self._states.pop(proc, JobState.IDLE)] -= 1
            self.codes[proc] = code
            self.code = self.code or code

    def macros(self) -> dict[str, str]:
        """For the node's POST script."""
        exits = Counter(code for code in self.codes.values() if code != REMOVED)
        by_proc = (code for _, code in sorted(self.codes.items()))
        return {
            "JOB_ABORT_COUNT": str(len(self.codes) - exits.total()),
            "EXIT_CODES": ",".join(map(str, sorted(exits))),
            "EXIT_CODE_COUNTS": ",".join(f"{code}:{count}" for code, count in sorted(exits.items())),
            "EXIT_CODE_LIST": ",".join("" if code == REMOVED else str(code) for code in by_proc),
        }
