"""Tells a user how jobs would fare in this pool, for advice at submit."""

from http import HTTPStatus
from statistics import median_low
from typing import NamedTuple

from fallow.classad import ClassAd, ClassAdSyntaxError
from fallow.classad.limits import Meter
from fallow.moment import Moment
from fallow.wire.ads import unpack
from fallow.wire.inquiry import Answer, Candidate, Chances, Prognosis, Question
from manager.decide.fleet import Fleet
from manager.decide.unmet import unmet
from manager.refusal import Refusal
from manager.store import Store
from manager.views import Steps

_FORGOTTEN_AFTER = 90 * 86400
_STORED_EVERY = 3600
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

    def answer(self, user: str, question: Question, now: Moment) -> Steps[Answer]:
        fresh = {  # those that have advertised since the last tick
            identity: machine.emptied().ad
            for identity, machine in self._fleet.machines.items()
            if machine.total.cpus and not ((known := self._known.get(identity)) and known.advertised is machine.ad)
        }
        machines = list(({identity: known.ad for identity, known in self._known.items()} | fresh).values())
        jobs, meter = [], Meter()
        for candidate in question.jobs:
            missed = yield from unmet(_as_queued(candidate, user, now), machines, now.wall, meter)
            record = self._store.programs.get(user, candidate.program)
            succeeded = bool(record.successes) or self._store.programs.has_succeeded(user, candidate.digest)
            seconds = candidate.expected
            if seconds is None and record.successes:
                seconds = median_low(success.seconds for success in record.successes)
            chances = self._chances(seconds) if seconds and seconds >= _SHORT and not candidate.can_resume else None
            jobs.append(Prognosis(missed, succeeded, record.failures, record.successes, seconds, chances))
            yield
        return Answer(
            tuple(jobs),
            len(machines),
            evicts=not machines or any(str(machine.get("PREEMPT")).lower() != "false" for machine in machines),
            can_checkpoint=not machines or any(machine.get("HasCheckpointing") is True for machine in machines),
        )

    def _chances(self, seconds: float) -> Chances | None:
        prospect = self._fleet.forecast.prospect(seconds)
        return Chances(*prospect) if prospect else None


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
