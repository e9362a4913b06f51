"""A simulated machine: the agent's policy code, between a modelled owner and the manager.

Nothing ticks. The policy is asked whether it would act by the next known event, and if so when, to within `_PRECISION`.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Hashable
from copy import copy

from fallow.classad import ClassAd, Expression
from fallow.moment import Moment
from fallow.policy.machine import Load, MachineState, Presence
from fallow.policy.slot import Dismissal, Slot, review
from fallow.wire import PROTOCOL
from fallow.wire.ads import pack, unpack
from fallow.wire.control import Haste
from fallow.wire.jobs import Activity, Exit, Resources
from fallow.wire.machine import Advert, Ended, Exited, FromAgent, Hello, Interrupted, Start, Vacate
from manager.simulator.guest import Guest, Task
from manager.simulator.scenario import DAY, HOUR, MINUTE, Host, Scenario

_PRECISION = 30.0
_MOST_STEPS = 8
_SIZE = 8192, 10**8
"""The memory and the disk of each CPU."""


class Policy:
    """What the machines of one configuration share."""

    def __init__(self, ad: ClassAd) -> None:
        self.ad = ad
        names = {each.name for value in ad.values() if isinstance(value, Expression) for each in value.references}
        self.reads_clock = not names.isdisjoint({"clockmin", "clockday"})
        self.delays: dict[Hashable, float] = {}
        """How long it took to act the last time that things stood so. It is tried first."""


class Computer:
    def __init__(self, host: Host, policy: Policy, scenario: Scenario, tell: Callable[[FromAgent], None]) -> None:
        self._host, self._policy, self._offset, self._tell = host, policy, scenario.offset, tell
        self._total = Resources(host.cpus, *(host.cpus * size for size in _SIZE))
        self._edges = [edge for visit in host.visits for edge in visit]
        self._booted = scenario.begins
        (ad := policy.ad.copy()).update({"Machine": host.name, "TotalCpus": host.cpus})
        self._state = MachineState(ad, Load(0.0, self._booted), self._moment(self._booted))
        self._state.offer(self._total)
        self._told: Hashable = None
        self._guests: list[Guest] = []

    def _moment(self, now: float) -> Moment:
        return Moment(now, now, self._offset)

    def _sense(self, state: MachineState, now: float) -> Hashable:
        """Returns what the manager must hear of, when it changes."""
        passed = bisect_right(self._edges, now)
        touched = now if passed % 2 else max(self._edges[passed - 1] if passed else 0.0, self._booted)
        if self._policy.reads_clock:
            days, seconds = divmod(int(now) + self._offset, DAY)
            state.ad.update({"ClockMin": seconds // MINUTE, "ClockDay": (days + 4) % 7})
        state.refresh(Presence(touched, touched), self._moment(now))
        return state.state

    def _advert(self) -> Advert:
        return Advert(pack(self._state.ad), self._total, self._state.state != "Owner")

    def boot(self, now: float) -> None:
        for guest in self._guests:
            self._lose(guest, now)
        self._guests, self._booted = [], now
        self._told = self._sense(self._state, now)
        self._tell(Hello(PROTOCOL, self._advert(), ()))

    def _lose(self, guest: Guest, now: float) -> None:
        if saved := guest.last_checkpoint(now):
            self._tell(saved)
        self._tell(Ended(guest.claim.attempt, guest.interrupted("It was killed."), True, guest.usage(now)))

    def start(self, start: Start, task: Task, now: float) -> None:
        self._sense(self._state, now)
        job = unpack(start.ad)
        if self._state.accepts(job, start.claim.resources, self._total, self._moment(now)):
            slot = Slot(job, {}, now, task.checkpoints is not None, Activity.BUSY, now, now)
            self._guests.append(Guest(start.claim, slot, task))
        else:
            self._tell(self._advert())
            self._tell(Ended(start.claim.attempt, Interrupted("START was not true.", back_off=True)))

    def vacate(self, order: Vacate, now: float) -> None:
        """The manager gives this order only to preempt."""
        for guest in self._guests:
            if guest.claim.attempt == order.attempt:
                guest.slot.dismiss(Dismissal(Haste.GRACEFUL, order.reason))
        self.look(now)

    def look(self, now: float) -> None:
        gist = self._sense(self._state, now)
        if gist != self._told or self._policy.reads_clock:
            self._told = gist
            self._tell(self._advert())
        for guest in self._guests:
            for _ in range(_MOST_STEPS):
                if guest.ends_at <= now or not review(guest.slot, self._state.ad, self._moment(now)):
                    break
        for guest in [guest for guest in self._guests if guest.ends_at <= now]:
            self._guests.remove(guest)
            if guest.slot.activity is Activity.KILLING:
                self._lose(guest, now)
            elif guest.slot.activity is Activity.VACATING:
                self._tell(guest.vacate(now))
            else:
                self._tell(Ended(guest.claim.attempt, Exited(Exit(0)), True, guest.usage(now)))

    def _acts_by(self, time: float) -> bool:
        state = copy(self._state)
        state.ad = state.ad.copy()
        return self._sense(state, time) != self._told or any(
            review(copy(guest.slot), state.ad, self._moment(time)) for guest in self._guests
        )

    def next_look(self, now: float) -> float:
        passed = bisect_right(self._edges, now)
        owner = self._edges[passed] if passed < len(self._edges) else math.inf
        known = min(owner, now + (HOUR if self._policy.reads_clock else DAY), *(each.ends_at for each in self._guests))
        early, late = now, known - 1
        situation = passed % 2, self._told, *(guest.slot.activity for guest in self._guests)
        if (guess := now + self._policy.delays.get(situation, math.inf)) < late:
            if self._acts_by(guess):
                early, late = (now, guess - _PRECISION) if self._acts_by(guess - _PRECISION) else (guess, guess)
            elif self._acts_by(late):
                early = guess
            else:
                return known
        elif late <= now or not self._acts_by(late):
            return known
        while late - early > _PRECISION:
            middle = (early + late) / 2
            early, late = (early, middle) if self._acts_by(middle) else (middle, late)
        self._policy.delays[situation] = max(late - now, _PRECISION)
        return max(late, now + 1)
