"""Which job runs where.

The owner who has least of their fair share goes next, with their job of the highest priority. The job picks the machine
that it ranks highest; among equals, the one that suits its length, and then the emptiest. If that machine ranks another
waiting job higher, that job goes first. A job passes up a machine on which it would probably not finish, unless it
ranks that machine above one on which it would.

When a round ends, no kind takes any open machine. So the next round only tries new kinds on every machine, and every
kind that is not dormant on the machines that have changed. Kinds that passed one up count as new now and then.
"""

import heapq
import math
from collections.abc import Collection, Iterable, Iterator
from itertools import takewhile
from operator import attrgetter
from typing import NamedTuple

from fallow.classad import ClassAd, Expression, Value, is_true
from fallow.classad.limits import Meter
from fallow.wire.jobs import Resources
from manager.decide import saving_up
from manager.decide.fleet import Fleet, Machine, Saving
from manager.decide.placement import Placer
from manager.decide.waiting import Kind, Turn, Waiting

STEPS_PER_TRIAL = 50_000


class Placement(NamedTuple):
    cluster: int
    proc: int
    machine: Machine
    resources: Resources
    rank: float
    """The machine's, of the job."""


class Overrun(NamedTuple):
    """A cluster whose expressions cost too much to be tried on every machine."""

    cluster: int


class _OverrunError(Exception):
    def __init__(self, kind: Kind) -> None:
        self.cluster = kind.turn[1]


def fit(job: ClassAd, machine: Machine, now: float, meter: Meter) -> Resources | None:
    """What the job would take of the machine, if there is room and each accepts the other."""
    amounts = []
    for name in ("RequestCpus", "RequestMemory", "RequestDisk"):
        amount = job.evaluate(name, machine.ad, now=now, meter=meter)
        if not isinstance(amount, int | float) or not 0 <= amount < math.inf:
            return None
        amounts.append(max(math.ceil(amount), 1))
    resources = Resources(*amounts)
    accepted = (
        machine.free.holds(resources)
        and is_true(job.evaluate("Requirements", machine.ad, now=now, meter=meter))
        and is_true(machine.ad.evaluate("Start", job, now=now, meter=meter))
    )
    return resources if accepted else None


def could_run(job: ClassAd, machine: Machine, now: float) -> bool:
    """Once the machine's present jobs have ended, or its owner has left."""
    if machine.lost_at is not None or machine.benched:
        return False
    empty = machine.emptied()
    empty.ad.update({} if machine.available else {"Start": True})
    return fit(job, empty, now, Meter()) is not None


def most_memory(job: ClassAd, fleet: Fleet, now: float) -> int:
    """The MiB of the largest machine that meets the job's requirements, whether or not it is free."""
    for machine in sorted(fleet.machines.values(), key=lambda machine: -machine.total.memory):
        if is_true(job.evaluate("Requirements", machine.emptied().ad, now=now)):
            return machine.total.memory
    return 0


def as_rank(value: Value) -> float:
    return float(value) if isinstance(value, int | float) and not math.isnan(value) else 0.0


class _Offer(NamedTuple):
    """The best sorts first, so ranks are negated."""

    job_rank: float
    risky: bool
    machine_rank: float
    suitability: tuple[float, ...]
    crowding: int
    identity: str
    revision: int
    machine: Machine
    resources: Resources


def match(waiting: Waiting, fleet: Fleet, placer: Placer, now: float) -> Iterator[Placement | Overrun]:
    """The caller takes each job or cluster out of `waiting`, and occupies any slot, before it asks for the next."""
    return _Round(waiting, fleet, placer, now).placements()


class _Round:
    def __init__(self, waiting: Waiting, fleet: Fleet, placer: Placer, now: float) -> None:
        self._waiting, self._fleet, self._placer, self._now = waiting, fleet, placer, now
        self._machines: Collection[Machine] = fleet.machines.values()
        self._load = fleet.shares.load
        self._emptied: dict[Machine, Machine] = {}
        if described := fleet.take_described(len(waiting.dormant)):
            for kind in [kind for kind in waiting.dormant if self._has_hope(kind, described)]:
                waiting.wake(kind)
        if fleet.savings:
            saving_up.review(fleet, waiting, self._has_hope)
        self._fresh = waiting.take_fresh()
        self._changed = fleet.take_changed()
        self._kinds = list(waiting.awake if self._changed else self._fresh)
        self._offers: dict[Kind, list[_Offer]] = {}
        self._passed: dict[str, Kind] = {}
        """The first kind of each owner that has found no room."""
        self._needy: list[Kind] | None = None
        self._suitors: dict[Machine, list[tuple[float, Kind]]] = {}

    def placements(self) -> Iterator[Placement | Overrun]:
        lines: dict[str, list[tuple[Turn, int]]] = {}
        for index, kind in enumerate(self._kinds):
            heapq.heappush(lines.setdefault(kind.owner, []), (kind.turn, index))
        while lines and (self._fresh or self._any_changed_open()):
            owner = min(lines, key=lambda owner: (self._load(owner), lines[owner][0][0][1:]))
            line = lines[owner]
            turn, index = line[0]
            kind = self._kinds[index]
            if kind.size and kind.turn != turn:
                heapq.heapreplace(line, (kind.turn, index))
            elif kind.size and (decision := self._decide(kind)):
                yield decision
            else:
                if kind.size and kind in self._fresh and not self._has_hope(kind, self._machines):
                    self._waiting.rest(kind)
                elif kind.size:
                    self._passed.setdefault(owner, kind)
                heapq.heappop(line)
                if not line:
                    del lines[owner]

    def _has_hope(self, kind: Kind, machines: Iterable[Machine]) -> bool:
        for machine in filter(attrgetter("takes_jobs"), machines):
            if machine.slots and machine not in self._emptied:
                self._emptied[machine] = machine.emptied()
            for state in {machine, self._emptied.get(machine, machine)}:
                if fit(kind.ad, state, self._now, meter := Meter()) or meter.steps > STEPS_PER_TRIAL:
                    return True
        return False

    def _decide(self, kind: Kind) -> Placement | Overrun | None:
        try:
            while (offer := self._best_offer(kind)) and self._passed and self._saves_up(offer, kind):
                pass
            if offer is None:
                return None
            kind, offer = self._give_way(*self._let_machines_choose(kind, offer))
        except _OverrunError as error:
            self._offers.clear()
            return Overrun(error.cluster)
        _, cluster, proc = kind.turn
        if (saving := self._fleet.savings.get(offer.machine)) and saving.kind is kind:
            self._fleet.save_up(offer.machine, None)
        return Placement(cluster, proc, offer.machine, offer.resources, -offer.machine_rank)

    def _saves_up(self, offer: _Offer, kind: Kind) -> bool:
        """Whether the machine has just been set aside, for another owner's job that `kind` would overtake."""
        if not (machine := offer.machine).slots or machine in self._fleet.savings:
            return False
        for large in self._passed.values():
            if (
                large.size
                and large.owner != kind.owner
                and self._placer.is_safe(large, machine)
                and saving_up.may_begin(self._fleet, large, kind, self._now)
                and self._has_hope(large, [machine])
                and (rank := self._machine_rank(machine, large, Meter())) >= -offer.machine_rank
            ):
                self._fleet.save_up(machine, Saving(large, rank, self._now, machine.ad))
                return True
        return False

    def _any_changed_open(self) -> bool:
        while self._changed and not self._changed[-1].open:
            self._changed.pop()
        return bool(self._changed)

    def _offer(self, kind: Kind, machine: Machine) -> _Offer | None:
        if not machine.open:
            return None
        offer, meter = None, Meter()
        if resources := fit(kind.ad, machine, self._now, meter):
            job_rank = as_rank(kind.ad.evaluate("Rank", machine.ad, now=self._now, meter=meter))
            risky, suitability = not self._placer.is_safe(kind, machine), self._placer.order(kind, machine)
            order = -job_rank, risky, -self._machine_rank(machine, kind, meter), suitability, -machine.free.cpus
            saving = self._fleet.savings.get(machine)
            if not (saving and saving_up.refuses(self._fleet, saving, kind, -order[2])):
                offer = _Offer(*order, machine.id, machine.revision, machine, resources)
        if meter.steps > STEPS_PER_TRIAL:
            raise _OverrunError(kind)
        return offer

    def _machine_rank(self, machine: Machine, kind: Kind, meter: Meter) -> float:
        rank = as_rank(machine.ad.evaluate("Rank", kind.ad, now=self._now, meter=meter))
        if meter.steps > STEPS_PER_TRIAL:
            raise _OverrunError(kind)
        return rank

    def _best_offer(self, kind: Kind) -> _Offer | None:
        if (offers := self._offers.get(kind)) is None:
            machines = self._machines if kind in self._fresh else self._changed
            safe, passes_up = self._placer.promising(kind, machines)
            kind.deferred = passes_up or (kind.deferred and kind not in self._fresh)
            machines = machines if safe and isinstance(kind.ad.get("Rank"), Expression) else safe
            offers = self._offers[kind] = sorted(filter(None, (self._offer(kind, machine) for machine in machines)))
        while offers and offers[0].revision != offers[0].machine.revision:
            if renewed := self._offer(kind, heapq.heappop(offers).machine):
                heapq.heappush(offers, renewed)
        if offers and offers[0].risky and not any(not offer.risky and offer.machine.open for offer in offers):
            return None
        return offers[0] if offers else None

    def _let_machines_choose(self, kind: Kind, offer: _Offer) -> tuple[Kind, _Offer]:
        """Pass the turn to jobs that machines prefer. Where the preferences go in a circle, the machine has its way."""
        passed = {kind}
        while preferred := self._preferred(offer.machine, above=-offer.machine_rank):
            kind, offer = preferred
            if kind in passed:
                break
            passed.add(kind)
            offer = self._best_offer(kind) or offer
        return kind, offer

    def _give_way(self, kind: Kind, offer: _Offer) -> tuple[Kind, _Offer]:
        """Leave a calm machine to a job that has few others, if rank, fair share and priority allow."""
        if self._needy is None:
            self._needy = [each for each in self._kinds if each.length and not self._placer.has_choices(each)]
        if not self._needy or not self._placer.can_give_way(kind):
            return kind, offer
        needy = [each for each in self._needy if each.size]
        if not self._has_second_choice(kind, offer):
            needy = [each for each in needy if self._may_go_before(each, kind)]
        needy = [each for each in needy if self._placer.is_safe(each, offer.machine)]
        for other in sorted(needy, key=lambda each: (self._load(each.owner), each.turn)):
            if (theirs := self._offer(other, offer.machine)) and theirs.machine_rank <= offer.machine_rank:
                return other, theirs
        return kind, offer

    def _has_second_choice(self, kind: Kind, first: _Offer) -> bool:
        others = (each for each in self._offers.get(kind, ()) if each.machine is not first.machine)
        return any(each.job_rank == first.job_rank and not each.risky and each.machine.open for each in others)

    def _may_go_before(self, kind: Kind, other: Kind) -> bool:
        if kind.owner == other.owner:
            return kind.turn[0] <= other.turn[0]
        return self._load(kind.owner) <= self._load(other.owner)

    def _preferred(self, machine: Machine, above: float) -> tuple[Kind, _Offer] | None:
        if not machine.ranks_jobs:
            return None
        if machine not in self._suitors:
            self._suitors[machine] = [
                (self._machine_rank(machine, kind, Meter()), kind) for kind in self._kinds if kind.size
            ]
            self._suitors[machine].sort(key=lambda suitor: -suitor[0])
        suitors = [s for s in takewhile(lambda suitor: suitor[0] > above, self._suitors[machine]) if s[1].size]
        suitors.sort(key=lambda suitor: (-suitor[0], self._load(suitor[1].owner), suitor[1].turn))
        offers = ((kind, self._offer(kind, machine)) for _, kind in suitors)
        return next(((kind, offer) for kind, offer in offers if offer and not offer.risky), None)
