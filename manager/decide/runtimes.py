"""How long a job must have a machine to itself."""

import math
from collections import deque

from fallow.classad import ClassAd, is_true

READS = frozenset({"expectedruntime", "wantcheckpoint", "whentotransferoutput", "successcheckpointexitcode"})
"""The attributes that this depends on."""
SIBLINGS = 20

_MARGIN = 1.2
_BEYOND_EVICTION = 1.5
_SHORT, _LONGEST = 600.0, 366 * 86400.0
_STEP = 1.15
_RESUMES = -1.0


def can_resume(ad: ClassAd) -> bool:
    saves = str(ad.get("WhenToTransferOutput")).upper() == "ON_EXIT_OR_EVICT"
    return saves or is_true(ad.evaluate("WantCheckpoint", now=0)) or "SuccessCheckpointExitCode" in ad


def _rounded(seconds: float) -> float:
    """Up to one of a few lengths, so that jobs of nearly one length are matched as one."""
    if seconds <= _SHORT:
        return 0.0
    return _SHORT * math.pow(_STEP, math.ceil(math.log(min(seconds, _LONGEST) / _SHORT, _STEP)))


def stated_length(ad: ClassAd) -> float | None:
    """What a job's own ad says, for `Runtimes.length`."""
    if can_resume(ad):
        return _RESUMES
    stated = ad.evaluate("ExpectedRuntime", now=0)
    return _rounded(stated * _MARGIN) if isinstance(stated, int | float) and stated > 0 else None


class Runtimes:
    """What the jobs of one cluster have shown."""

    def __init__(self) -> None:
        self._finished: deque[float] = deque(maxlen=SIBLINGS)
        self._unfinished = 0.0
        self._usual: float | None = None

    def note(self, seconds: float, *, finished: bool) -> bool:
        """How long an attempt ran from the job's beginning. True if the others are now placed differently."""
        if finished:
            self._finished.append(seconds)
        else:
            self._unfinished = max(self._unfinished, seconds)
        before = self._usual
        if self._finished:
            usual = _rounded(sorted(self._finished)[len(self._finished) * 3 // 4] * _MARGIN)
            self._usual = before if before and before / _STEP**2 < usual <= before else usual
        elif self._unfinished > _SHORT:
            self._usual = _rounded(self._unfinished * _BEYOND_EVICTION)
        return self._usual != before

    def length(self, stated: float | None, longest_unfinished: float) -> float | None:
        """The most seconds that a job should need; 0 if an eviction costs it little, and None if nothing is known."""
        length = self._usual if stated is None else stated
        if longest_unfinished > (length or _SHORT) and length != _RESUMES:
            return _rounded(longest_unfinished * _BEYOND_EVICTION)
        return length and max(length, 0.0)
