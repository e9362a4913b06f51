"""Tells a user how jobs would fare in this pool, for advice at submit."""

from collections.abc import Iterator
from http import HTTPStatus
from statistics import median_low
from typing import NamedTuple

from fallow.classad import ClassAd, ClassAdSyntaxError
from fallow.classad.limits import Meter
from fallow.moment import Moment
from fallow.wire.ads import unpack
from fallow.wire.inquiry import Answer, Candidate, Chances, Prognosis, Question, Risk
from manager.decide.fleet import Fleet
from manager.decide.unmet import unmet
from manager.refusal import Refusal
from manager.store import Store
from manager.views import Steps

_FORGOTTEN_AFTER = 90 * 86400
_STORED_EVERY = 3600
_MOST_UNMET = 3
"""Each takes a pass over all machines, and more would add little."""
_SHORT = 1800
"""Seconds. A job that is shorter loses little by starting again."""


class _Known(NamedTuple):
    stored: float
    ad: ClassAd
    """Without jobs."""
    advertised: ClassAd | None = None


class Inquiries:
    def __init__(self, store: Store, fleet: Fleet) -> None:
        self._store, self._fleet = store, fleet
        self._known = {machine: _Known(*row) for machine, row in store.machine_ads.all().items()}

    def note_machines(self, now: Moment) -> None:
        """Call it before the fleet forgets those that have gone."""
        for machine in self._fleet.machines.values():
            known = self._known.get(machine.id)
            if not machine.total.cpus or (known and known.advertised is machine.ad):
                continue
            ad, stored = machine.emptied().ad, known.stored if known and known.advertised else 0.0
            if not known or now.wall - stored > _STORED_EVERY or _outline(ad) != _outline(known.ad):
                self._store.machine_ads.put(machine.id, stored := now.wall, ad)
            self._known[machine.id] = _Known(stored, ad, machine.ad)
        for identity in [each for each, known in self._known.items() if now.wall - known.stored > _FORGOTTEN_AFTER]:
            del self._known[identity]
            self._store.machine_ads.remove(identity)

    def machines(self, now: Moment) -> Iterator[tuple[float, ClassAd]]:
        """When each was last seen, and its ad."""
        for identity, known in self._known.items():
            machine = self._fleet.machines.get(identity)
            yield now.wall if machine and machine.lost_at is None else known.stored, known.ad

    def answer(self, user: str, question: Question, now: Moment) -> Steps[Answer]:
        fresh = {  # those that have advertised since the last tick
            identity: machine.emptied().ad
            for identity, machine in self._fleet.machines.items()
            if machine.total.cpus and not ((known := self._known.get(identity)) and known.advertised is machine.ad)
        }
        machines = list(({identity: known.ad for identity, known in self._known.items()} | fresh).values())
        jobs: list[Prognosis] = []
        meter = Meter()
        for candidate in question.jobs:
            job, missed = _as_queued(candidate, user, now), None
            if sum(earlier.unmet is not None for earlier in jobs) < _MOST_UNMET:
                missed = yield from unmet(job, machines, now.wall, meter)
            record = self._store.programs.get(user, candidate.program)
            succeeded = bool(record.successes) or self._store.programs.has_succeeded(user, candidate.digest)
            seconds = candidate.expected
            if seconds is None and record.successes:
                seconds = median_low(success.seconds for success in record.successes)
            risk = None
            if seconds and seconds >= _SHORT and not candidate.can_resume:
                risk = yield from self._risk(job, seconds, machines, now, meter)
            jobs.append(Prognosis(missed, succeeded, record.failures, record.successes, risk))
            yield
        can_checkpoint = not machines or any(machine.get("HasCheckpointing") is True for machine in machines)
        return Answer(tuple(jobs), len(machines), can_checkpoint)

    def _risk(
        self, job: ClassAd, seconds: float, machines: list[ClassAd], now: Moment, meter: Meter
    ) -> Steps[Risk | None]:
        """None if the job could run only on machines that never evict."""
        evicting = [machine for machine in machines if str(machine.get("PREEMPT")).lower() != "false"]
        if machines and (not evicting or (yield from unmet(job, evicting, now.wall, meter))):
            return None
        prospect = self._fleet.forecast.prospect(seconds)
        return Risk(seconds, Chances(*prospect) if prospect else None)


def _outline(ad: ClassAd) -> tuple[object, ...]:
    return len(ad), ad.get("Cpus"), ad.get("Memory")


def _as_queued(candidate: Candidate, user: str, now: Moment) -> ClassAd:
    try:
        ad = unpack(candidate.ad)
    except (ClassAdSyntaxError, ValueError) as error:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"The manager cannot read this job: {error}") from error
    ad.update({"Owner": user, "User": user, "QDate": int(now.wall), "EnteredCurrentStatus": int(now.wall)})
    ad.update({"DiskUsage": 1, "ImageSize": 1, "JobStatus": 1, "NumJobStarts": 0, "NumJobMatches": 0, "NumCkpts": 0})
    return ad
