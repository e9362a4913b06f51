"""Chooses jobs to run again. The manager says which failed; what they are comes only from the student's own record."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from fallow.client import waiting
from fallow.client.pool import Pool, own_records
from fallow.errors import FallowError
from fallow.submit import Template
from fallow.wire import api
from fallow.wire.api import ClusterView, JobRange, Query, Selection
from fallow.wire.jobs import IN_QUEUE, HoldCode, State, SystemHold

_FAILED, _HELD = frozenset({State.FAILED}), frozenset({State.HELD})
_STOPPED = (
    f"HoldReasonCode == {HoldCode.SYSTEM_POLICY:d} && "
    f"(HoldReasonSubCode == {SystemHold.TRIAL:d} || HoldReasonSubCode == {SystemHold.TOO_MANY_FAILURES:d})"
)
_AT_FAULT = (HoldCode.JOB_POLICY, HoldCode.CANNOT_START, HoldCode.INPUT, HoldCode.OUT_OF_RESOURCES)
_HELD_FOR_FAILING = (
    f"member(HoldReasonCode, {{{', '.join(f'{code:d}' for code in _AT_FAULT)}}}) && isUndefined(LastCkptTime)"
)
"""Not those with a checkpoint or with undelivered results, which would be lost."""


class Rerun(NamedTuple):
    cluster: int
    template: Template
    procs: list[range]
    """In order, and apart."""
    held: list[range]
    """Those of them that are still in the queue, held because they or others failed."""

    @property
    def size(self) -> int:
        return sum(map(len, self.procs))

    @property
    def only(self) -> tuple[int, ...]:
        return tuple(end for procs in self.procs for end in (procs.start, procs.stop))


def failures_among(jobs: tuple[JobRange, ...]) -> tuple[Selection, Selection]:
    """Those that ended badly, and those held for a fault of their own. With no jobs named, the caller's."""
    return Selection(jobs, states=_FAILED), Selection(jobs, constraint=_HELD_FOR_FAILING, states=_HELD)


def choose(pool: Pool, jobs: tuple[JobRange, ...], *, failed: bool) -> list[Rerun]:
    summary = pool.ask(api.SUMMARY, Selection(jobs))
    waiting.require(jobs, summary.clusters)
    reruns = []
    for view in summary.clusters:
        if view.owner != summary.user:
            raise FallowError(f"Cluster {view.cluster} belongs to someone else, so you cannot run it again.")
        named = tuple(each for each in jobs if each.cluster == view.cluster)
        if failed and any(pool.ask(api.SUMMARY, each).clusters for each in failures_among(named)):
            reruns.append(_failures(pool, view.cluster, named, []))
        elif not failed and (queued := sum(view.tally.get(state, 0) for state in IN_QUEUE)):
            raise FallowError(
                f"{queued:,} of those jobs of cluster {view.cluster} are still in the queue. "
                "Wait for them or remove them, or give --failed."
            )
        elif not failed:
            reruns.append(Rerun(view.cluster, _template(view.cluster), _procs(pool, Selection(named)), []))
    return reruns


def latest_failures(pool: Pool) -> list[Rerun]:
    """Those of the latest cluster that has any, unless they have been run again. A DAG sees to its own."""
    listings = (pool.jobs(Query(each, newest_first=True, limit=50)) for each in failures_among(()))
    if not (cluster := max(next((job.cluster for job in jobs if job.dag is None), 0) for jobs in listings)):
        return []
    records, seed = own_records(), _template(cluster).seed
    done: list[range] = []
    for number in takewhile(lambda number: number > cluster, records.numbers(ended=True)):
        if (later := records.read(number)) and later.template.seed == seed:  # only a rerun shares it
            done += _procs(pool, Selection((JobRange(number),), states=frozenset(State) - {State.REMOVED}))
    rerun = _failures(pool, cluster, (JobRange(cluster),), done)
    return [rerun] if rerun.procs else []


def _failures(pool: Pool, cluster: int, named: tuple[JobRange, ...], but: list[range]) -> Rerun:
    template = _template(cluster)
    failed = _procs(pool, Selection(named, states=_FAILED))
    held = _procs(pool, Selection(named, constraint=f"({_HELD_FOR_FAILING}) || ({_STOPPED})", states=_HELD))
    return Rerun(cluster, template, list(_without(_joined(failed + held), _joined(but))), held)


def drop_held(pool: Pool, rerun: Rerun, successor: int) -> int:
    """Their places have been taken. Returns how many they were."""
    if not rerun.held:
        return 0
    jobs = tuple(JobRange(rerun.cluster, procs.start, procs.stop - 1) for procs in rerun.held)
    action = api.Action(api.Verb.REMOVE, Selection(jobs, states=_HELD), f"run again as cluster {successor}")
    return pool.ask(api.ACT, action).changed


def _template(cluster: int) -> Template:
    record = own_records().read(cluster)
    if record is None or record.into is not None:
        raise FallowError(
            f"This machine has no record of submitting cluster {cluster}. Run this where you submitted it, within 30 "
            "days of its end, or submit it anew. For a DAG's node, submit the DAG again."
        )
    return record.template


def _procs(pool: Pool, selection: Selection) -> list[range]:
    """Of one cluster. A stretch without gaps is never listed job by job, since it may be a million long."""
    if not (views := pool.ask(api.SUMMARY, selection).clusters):
        return []
    [view] = views
    first, last = view.first, view.last
    if sum(view.tally.values()) == last - first + 1:
        return [range(first, last + 1)]
    if sum(view.tally.values()) <= Query(selection).limit:
        return _joined(range(job.proc, job.proc + 1) for job in pool.jobs(Query(selection)))
    middle = (first + last) // 2
    halves = (_within(selection, view, first, middle), _within(selection, view, middle + 1, last))
    return _joined(procs for half in halves for procs in _procs(pool, half))


def _within(selection: Selection, view: ClusterView, first: int, last: int) -> Selection:
    cut = (JobRange(view.cluster, max(each.first, first), min(each.last, last)) for each in selection.jobs)
    return replace(selection, jobs=tuple(each for each in cut if each.first <= each.last))


def _joined(stretches: Iterable[range]) -> list[range]:
    joined: list[range] = []
    for each in sorted(stretches, key=lambda each: each.start):
        if joined and each.start <= joined[-1].stop:
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, each.stop))
        else:
            joined.append(each)
    return joined


def _without(stretches: list[range], others: list[range]) -> Iterator[range]:
    place = 0
    for each in stretches:
        start = each.start
        while place < len(others) and (other := others[place]).start < each.stop:
            if start < other.start:
                yield range(start, other.start)
            start = max(start, other.stop)
            if other.stop > each.stop:
                break
            place += 1
        if start < each.stop:
            yield range(start, each.stop)
