"""A job on a simulated machine. It does a second of its work in every second for which it is not frozen."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from fallow.policy.slot import Slot
from fallow.wire.files import Contents, FileRef, digest_of
from fallow.wire.jobs import Activity, Usage
from fallow.wire.machine import Claim, Ended, Interrupted, Saved


class Checkpoints(NamedTuple):
    interval: float = 3600.0
    cost: float = 60.0
    """The seconds that it takes to make one, and also to restore one."""


@dataclass
class Task:
    length: float
    checkpoints: Checkpoints | None
    saved: float = 0.0

    def save(self, work: float) -> tuple[tuple[FileRef, ...], Contents]:
        self.saved += work
        image = repr(self.saved).encode()
        return (FileRef("image", digest_of(image), len(image)),), {digest_of(image): image}


class Guest:
    def __init__(self, claim: Claim, slot: Slot, task: Task) -> None:
        self.claim, self.slot, self._task = claim, slot, task
        self._interval, self._cost = task.checkpoints or (math.inf, 0.0)
        self._restoring = self._cost if task.saved else 0.0
        left = task.length - task.saved
        self._needs = self._restoring + left + self._cost * max(math.ceil(left / self._interval) - 1, 0)

    @property
    def ends_at(self) -> float:
        """If nothing changes."""
        slot = self.slot
        if slot.activity in (Activity.BUSY, Activity.RETIRING):
            return slot.started + slot.suspended_for + self._needs
        if slot.activity is Activity.SUSPENDED:
            return math.inf
        return slot.entered_activity + (self._cost if slot.activity is Activity.VACATING else 0.0)

    def _rounds(self, ran: float) -> int:
        """The periodic checkpoints that it has made."""
        return int(max(ran - self._restoring, 0.0) // (self._interval + self._cost))

    def _work(self, ran: float) -> float:
        rounds = self._rounds(ran)
        last = max(ran - self._restoring, 0.0) - (rounds and rounds * (self._interval + self._cost))
        return (rounds and rounds * self._interval) + min(last, self._interval)

    def usage(self, now: float) -> Usage:
        ran, slot = self.slot.run_time(now), self.slot
        work = self._work(slot.run_time(slot.entered_activity) if slot.activity is Activity.VACATING else ran)
        cpus = self.claim.resources.cpus
        return Usage(now - slot.started, ran * cpus, saving=max(ran - work, 0.0) * cpus)

    def interrupted(self, reason: str) -> Interrupted:
        return Interrupted(reason, ordered=self.slot.is_ordered_out)

    def vacate(self, now: float) -> Ended:
        """It has had its time to leave."""
        report = Ended(self.claim.attempt, self.interrupted("It was evicted."), True, self.usage(now))
        if self._task.checkpoints is None:
            return report
        files, contents = self._task.save(self._work(self.slot.run_time(self.slot.entered_activity)))
        return Ended(report.attempt, report.outcome, True, report.usage, files=files, contents=contents)

    def last_checkpoint(self, now: float) -> Saved | None:
        """For an attempt that is lost. Each periodic checkpoint replaces the one before, so only the last is sent."""
        if not (rounds := self._rounds(self.slot.run_time(now))):
            return None
        ran, cpus = self._restoring + rounds * (self._interval + self._cost), self.claim.resources.cpus
        usage = Usage(ran, ran * cpus, saving=(ran - rounds * self._interval) * cpus)
        return Saved(self.claim.attempt, rounds, usage, *self._task.save(rounds * self._interval))
