"""The real policy code on a fake clock."""

from agent.description import describe
from fallow.classad import ClassAd
from fallow.config import load
from fallow.moment import Moment
from fallow.policy.machine import Load, MachineState, Presence
from fallow.policy.slot import Slot, review
from fallow.wire.jobs import Activity


class Desk:
    """A machine that has been idle for an hour, with a job that has just started."""

    def __init__(self, job=None, **policy):
        environ = {"FALLOW_CONFIG": "ONLY_ENV", **{f"_CONDOR_{name}": str(text) for name, text in policy.items()}}
        self.now, self.touched = Moment(1_800_000_000.5, 10_000.0), 6_400.0
        self.machine = MachineState(describe(load("STARTD", environ)).ad, Load(0.0, self.now.steady), self.now)
        start = self.now.steady
        self.slot = Slot(ClassAd(job or {}), {}, start, False, Activity.BUSY, start, start)
        self.extra = dict
        """Gives more attributes for the machine."""
        self.look()

    def look(self):
        self.machine.ad.update(self.extra())
        self.machine.refresh(Presence(self.touched, self.touched), self.now)
        review(self.slot, self.machine.ad, self.now)
        return self.slot.activity.value

    def touch(self):
        self.touched = self.now.steady
        return self.look()

    def wait(self, seconds, *, typing=False, owners_load=0.0, guests_load=1.0):
        for _ in range(seconds):
            self.now = Moment(self.now.wall + 1, self.now.steady + 1)
            self.machine.load.add(owners_load + guests_load, guests_load, self.now.steady)
            self.touch() if typing else self.look()
        return self.slot.activity.value
