"""The states of a slot that has a job, as HTCondor's manual defines them.

`RULES` lists, for each activity, the conditions that lead out of it, in the order in which they are tried.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from fallow.classad import ClassAd, is_true
from fallow.moment import Moment
from fallow.wire.control import Haste
from fallow.wire.jobs import Activity

STOP_GRACE = 10.0
"""How long a held or removed job has to exit, unless what it saves will be used."""
SAVING_GRACE = 60.0
"""How long a job that saves its files has, when the owner has asked for the machine."""
LONGEST_OWNER_PAUSE = 600.0
"""How long a job stays frozen for the owner's choices, whatever the admin's policy would allow."""


class Cause(Enum):
    """Why a job must leave."""

    POLICY = "The machine's owner wanted it back (PREEMPT was true)."
    OWNER = "The machine's owner asked for it back."
    MEMORY = "The machine's owner needed the memory that the paused job held."
    STOPPED = "The job was held or removed."


class Dismissal(NamedTuple):
    """An order to leave, from a person or the manager. Of two, the greater counts."""

    haste: Haste
    reason: str


@dataclass
class Slot:
    """Times are on the steady clock. They are turned into dates only to be read, so a clock that jumps does no harm."""

    job: ClassAd
    facts: dict[str, bool | int | float | str]
    """What this slot's ad has in place of the machine's."""
    started: float
    saves: bool
    activity: Activity = Activity.BUSY
    entered_activity: float = 0.0
    entered_state: float = 0.0
    suspended_for: float = 0.0
    cause: Cause | None = None
    dismissal: Dismissal | None = None
    is_held_still: bool = False
    """A user has suspended it. The policy is not told, so its timers run as ever, and no user can reset them."""

    @property
    def shown(self) -> Activity:
        """What the job's processes do."""
        return Activity.SUSPENDED if self.is_held_still and not self.is_leaving else self.activity

    @property
    def is_leaving(self) -> bool:
        return self.activity.state == "Preempting"

    @property
    def is_ordered_out(self) -> bool:
        """Whether the dismissal, more than anything else, is why it leaves."""
        if self.dismissal is None:
            return False
        return self.cause is None or (self.cause is Cause.POLICY and self.dismissal.haste is not Haste.PEACEFUL)

    @property
    def reason(self) -> str:
        return self.dismissal.reason if self.dismissal and self.is_ordered_out else (self.cause or Cause.POLICY).value

    def dismiss(self, *orders: Dismissal | None) -> None:
        """These are all that stand. One that is withdrawn still counts for a job that has begun to leave."""
        self.dismissal = max(filter(None, (*orders, self.dismissal if self.is_leaving else None)), default=None)

    def enter(self, activity: Activity, now: float) -> None:
        if self.activity is Activity.SUSPENDED:
            self.suspended_for += now - self.entered_activity
        if activity.state != self.activity.state:
            self.entered_state = now
        self.activity, self.entered_activity = activity, now

    def run_time(self, now: float) -> float:
        current = now - self.entered_activity if self.activity is Activity.SUSPENDED else 0.0
        return now - self.started - self.suspended_for - current

    def ad(self, machine: ClassAd, now: Moment) -> ClassAd:
        ad = machine.copy()
        ad.update(
            {
                **self.facts,
                "State": self.activity.state,
                "Activity": self.activity.value,
                "EnteredCurrentState": now.date_of(self.entered_state),
                "EnteredCurrentActivity": now.date_of(self.entered_activity),
                "JobStart": now.date_of(self.started),
                "TotalJobRunTime": int(self.run_time(now.steady)),
                "TotalJobSuspendTime": int(now.steady - self.started - self.run_time(now.steady)),
            }
        )
        return ad


class _Case:
    """One slot at one moment."""

    def __init__(self, slot: Slot, machine: ClassAd, now: Moment) -> None:
        self._slot, self._machine, self._ad, self._now = slot, machine, slot.ad(machine, now), now

    def holds(self, name: str) -> bool:
        return is_true(self._ad.evaluate(name, self._slot.job, now=self._now.wall))

    def _seconds(self, name: str, job_name: str) -> float:
        """A job may ask for less time than the machine grants."""
        granted = self._ad.evaluate(name, self._slot.job, now=self._now.wall)
        asked = self._slot.job.evaluate(job_name, self._ad, now=self._now.wall)
        limit = granted if isinstance(granted, int | float) and granted > 0 else 0
        return min(limit, asked) if isinstance(asked, int | float) else limit

    def suspends(self) -> bool:
        return self.holds("OwnerPauses") or (self.holds("WANT_SUSPEND") and self.holds("SUSPEND"))

    def continues(self) -> bool:
        """Not if it would be suspended again at once: where the policy contradicts itself, the owner wins."""
        if not self.holds("CONTINUE"):
            return False
        thawed = replace(self._slot)
        thawed.enter(Activity.RETIRING if self.retires() else Activity.BUSY, self._now.steady)
        return not _Case(thawed, self._machine, self._now).suspends()

    def preempts(self) -> bool:
        """A running job's fate is SUSPEND's while WANT_SUSPEND is true."""
        asked = self._slot.activity is Activity.SUSPENDED or not self.holds("WANT_SUSPEND")
        return asked and self.holds("PREEMPT")

    def is_unwanted(self) -> bool:
        slot = self._slot
        waited = slot.activity is Activity.SUSPENDED and self._now.steady - slot.entered_activity > LONGEST_OWNER_PAUSE
        return self.holds("OwnerEvicts") or (waited and self.holds("OwnerPauses"))

    def retires(self) -> bool:
        return self._slot.cause is not None or self._slot.dismissal is not None

    def is_reprieved(self) -> bool:
        return not self.retires()

    def continues_retiring(self) -> bool:
        return self.retires() and self.continues()

    def has_retired(self) -> bool:
        return self._slot.run_time(self._now.steady) >= self._seconds("MaxJobRetirementTime", "MaxJobRetirementTime")

    @property
    def _haste(self) -> Haste:
        cause, dismissal = self._slot.cause, self._slot.dismissal
        own = Haste.PEACEFUL if cause is None else Haste.GRACEFUL if cause is Cause.POLICY else Haste.QUICK
        return max(own, dismissal.haste) if dismissal else own

    def must_leave(self) -> bool:
        return self.has_retired() if self._haste is Haste.GRACEFUL else self._haste is not Haste.PEACEFUL

    def vacates(self) -> bool:
        return self.must_leave() and self._haste is not Haste.FAST and self.holds("WANT_VACATE")

    def is_out_of_time(self) -> bool:
        slot, limit = self._slot, self._seconds("MachineMaxVacateTime", "JobMaxVacateTime")
        if slot.cause not in (None, Cause.POLICY) and not slot.saves:
            limit = min(limit, STOP_GRACE)
        elif slot.cause in (Cause.OWNER, Cause.MEMORY):
            limit = min(limit, SAVING_GRACE)
        return self._haste is Haste.FAST or self.holds("KILL") or self._now.steady - slot.entered_activity >= limit


_LEAVING = ((_Case.vacates, Activity.VACATING), (_Case.must_leave, Activity.KILLING))
RULES: dict[Activity, tuple[tuple[Callable[[_Case], bool], Activity], ...]] = {
    Activity.BUSY: (*_LEAVING, (_Case.suspends, Activity.SUSPENDED), (_Case.retires, Activity.RETIRING)),
    Activity.RETIRING: (*_LEAVING, (_Case.suspends, Activity.SUSPENDED), (_Case.is_reprieved, Activity.BUSY)),
    Activity.SUSPENDED: (*_LEAVING, (_Case.continues_retiring, Activity.RETIRING), (_Case.continues, Activity.BUSY)),
    Activity.VACATING: ((_Case.is_out_of_time, Activity.KILLING),),
    Activity.KILLING: (),
}


def has_retired(slot: Slot, machine: ClassAd, now: Moment) -> bool:
    """Whether it has had all the running time that it was promised."""
    return _Case(slot, machine, now).has_retired()


def review(slot: Slot, machine: ClassAd, now: Moment) -> bool:
    """Take at most one step. True if the activity changed."""
    case = _Case(slot, machine, now)
    if slot.cause in (None, Cause.POLICY) and case.is_unwanted():
        slot.cause = Cause.OWNER
    elif slot.cause is None and (slot.dismissal is None if slot.is_leaving else case.preempts()):
        slot.cause = Cause.POLICY
    for applies, activity in RULES[slot.activity]:
        if applies(case):
            slot.enter(activity, now.steady)
            return True
    return False
