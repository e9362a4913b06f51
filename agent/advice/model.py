"""A made-up machine with a fake clock and an endless queue, under the agent's own policy code."""

from collections.abc import Callable
from typing import NamedTuple

from fallow.classad import ClassAd, is_true
from fallow.moment import Moment
from fallow.policy.machine import Load, MachineState, Presence
from fallow.policy.slot import Slot, review
from fallow.wire.jobs import Activity, Resources

MINUTE, HOUR, DAY = 60, 3600, 86400
RUNNING = (Activity.BUSY, Activity.RETIRING)

_SUNDAY = 1_798_934_400
"""A midnight, in UTC, from which the model's seconds count."""
_ONE = Resources(1, 1, 1)
_LONGEST_STEP = 5 * MINUTE
_SHORT_RUN, _TOO_MANY = 2 * MINUTE, 4


class Flap(NamedTuple):
    """Jobs were stopped though the owner did nothing new."""

    activity: Activity
    """What became of them."""
    ran: int
    idle: int
    """KeyboardIdle at the time."""
    at: int


class Model:
    """Begins at second `now` of the week, when nobody has been there for a day."""

    def __init__(self, ad: ClassAd, now: int) -> None:
        self.now, self._touched = now, now - DAY
        self._machine = MachineState(ad.copy(), Load(0.0, now), self._moment)
        self._slot: Slot | None = None
        self._running_since, self._short_runs = now, 0
        self.starts: list[int] = []
        self.start_was_true = False
        self.flap: Flap | None = None

    @property
    def activity(self) -> Activity | None:
        return self._slot.activity if self._slot else None

    @property
    def _moment(self) -> Moment:
        return Moment(_SUNDAY + self.now, self.now)

    def live(
        self,
        seconds: int,
        *,
        typing: bool = False,
        load: float = 0.0,
        until: Callable[[Activity | None], bool] = lambda _: False,
        precision: float = 0.2,
    ) -> int:
        """Returns the seconds that passed. Steps are a second after each change, and grow by `precision`."""
        began = changed = self.now
        self._short_runs = 0
        while self.now < began + seconds and not self.flap and not until(before := self.activity):
            step = min(max(int((self.now - changed) * precision), 1), _LONGEST_STEP)
            self.now += step
            guests = step if before in RUNNING else 0
            self._machine.load.add(load * step + guests, guests, self.now)
            if typing:
                self._touched = self.now
            self._look(stubborn=typing)
            if self.activity is not before:
                changed = self.now
        return self.now - began

    def _look(self, *, stubborn: bool) -> None:
        """A `stubborn` job does not exit when it is asked to."""
        machine, now, job = self._machine, self._moment, ClassAd()
        machine.ad.update({"ClockMin": self.now % DAY // MINUTE, "ClockDay": self.now // DAY % 7})
        machine.refresh(Presence(self._touched, self._touched), now)
        if self.activity is Activity.KILLING or (self.activity is Activity.VACATING and not stubborn):
            self._slot = None
        elif self._slot:
            self._review(self._slot)
        elif machine.accepts(job, _ONE, _ONE, now):
            self._slot = Slot(job, {}, self.now, False, Activity.BUSY, self.now, self.now)
            self._running_since = self.now
            self.starts.append(self.now)
            self._review(self._slot)
        else:
            self.start_was_true |= is_true(machine.ad.evaluate("Start", job, now=now.wall))

    def _review(self, slot: Slot) -> None:
        was_running = slot.activity in RUNNING
        review(slot, self._machine.ad, self._moment)
        if not was_running:
            self._running_since = self.now
        elif slot.activity not in RUNNING:
            ran = self.now - self._running_since
            self._short_runs = self._short_runs + 1 if ran < _SHORT_RUN else 0
            if ran == 0 or self._short_runs >= _TOO_MANY:
                self.flap = Flap(slot.activity, ran, self.now - self._touched, self.now)
