"""Tells a machine that fails every job from a job that fails on every machine.

A failure that may be the machine's is *doubted*: the job is tried elsewhere, and the machine gets a strike. The strike
goes if the job fails there too, and all go when a job does well on the machine. Three bench it, for longer each time.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from fallow.moment import Moment
from fallow.wire.jobs import HoldCode
from fallow.wire.machine import Broke, Ended, Exited, Interrupted
from manager.decide.clusters import QueuedCluster
from manager.decide.fleet import Fleet, Machine
from manager.decide.lifecycle import Job

QUICK = 30.0
_STRIKES = 3
_MOST_OPINIONS = 3
_MOST_DOUBLINGS = 5


def failure_in(report: Ended) -> str | None:
    """What went wrong, if a broken machine could be the cause."""
    match report.outcome:
        case Exited(exit) if not exit.succeeded and report.usage.wall < QUICK:
            return f"The job {exit} within seconds."
        case Broke(why, exit) if why.code == HoldCode.CANNOT_START or (
            exit and not exit.succeeded and report.usage.wall < QUICK
        ):
            return why.reason
        case Interrupted(reason, back_off=True, cannot_resume=False) if report.started:
            return reason
    return None


@dataclass
class _Record:
    strikes: set[tuple[int, int]] = field(default_factory=set)
    terms: int = 0


class Bench:
    def __init__(self, fleet: Fleet, first_term: float) -> None:
        self._fleet, self._first_term = fleet, first_term
        self._records: dict[str, _Record] = {}
        """Of the machines whose last job failed."""

    def vouch_for(self, machine: Machine) -> None:
        if self._records.pop(machine.id, None):
            self._fleet.recall(machine.id)

    def doubts(
        self, machine: Machine, cluster: QueuedCluster, proc: int, job: Job, has_other: Callable[[], bool], now: Moment
    ) -> bool:
        """Hear of a failure. `has_other` finds out whether a machine that the job has not failed on would take it."""
        failed_before = machine.id in self._records
        record = self._records.setdefault(machine.id, _Record())
        others = len(record.strikes - {(cluster.id, proc)})
        oldest = next(iter(self._fleet.slots_of(cluster.id)), None)
        works = cluster.runtimes.any_finished or (oldest is not None and now.wall - oldest.since > 2 * QUICK)
        if not self._first_term or (cluster.fails_by_itself and not works):
            suspect = False
        elif machine.name in job.failed_on:
            suspect = others >= _STRIKES - 1
        elif job.failed_on:
            suspect = others > 0 and len(job.failed_on) < _MOST_OPINIONS
        else:
            suspect = failed_before or cluster.jobs.size > 1
        if suspect and has_other():
            self._strike(machine, record, (cluster.id, proc), now)
            return True
        if set(job.failed_on) - {machine.name}:
            cluster.fails_by_itself = True
            self._pardon(lambda strike: strike[0] == cluster.id and (strike[1] == proc or not works))
        return False

    def _strike(self, machine: Machine, record: _Record, job: tuple[int, int], now: Moment) -> None:
        record.strikes.add(job)
        if len(record.strikes) >= _STRIKES and not machine.benched:
            self._fleet.bench(machine, self._first_term * 2 ** min(record.terms, _MOST_DOUBLINGS), now)
            record.terms += 1

    def _pardon(self, is_explained: Callable[[tuple[int, int]], bool]) -> None:
        for machine, record in list(self._records.items()):
            if explained := set(filter(is_explained, record.strikes)):
                record.strikes -= explained
                if len(record.strikes) < _STRIKES:
                    self._fleet.recall(machine)
                if not record.strikes:
                    del self._records[machine]
