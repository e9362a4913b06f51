"""Waits for jobs and their results, and says how they went."""

import math
import time
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from fallow.backoff import Backoff
from fallow.cli import words
from fallow.cli.progress import progress_bar
from fallow.client.pool import Pool
from fallow.client.remote import UnreachableError
from fallow.command import tell
from fallow.errors import FallowError
from fallow.wire import api
from fallow.wire.api import ClusterView, JobRange, Query, Selection
from fallow.wire.jobs import State

_MOVING = (State.IDLE, State.RUNNING, State.FINISHED)
_TROUBLED = frozenset({State.FAILED, State.HELD, State.REMOVED})
_LISTED = 10
TIMED_OUT = 124


def watch(pool: Pool, selection: Selection) -> Iterator[list[ClusterView] | None]:
    """How the jobs stand, again and again. None while a manager that has answered before does not."""
    pauses = Backoff(0.02, 0.5)
    yield pool.ask(api.SUMMARY, selection).clusters
    while True:
        time.sleep(pauses.pause())
        pool.courier.revive()
        try:
            yield pool.ask(api.SUMMARY, selection).clusters
        except UnreachableError:
            pool.check_alive()
            yield None


def wait(pool: Pool, jobs: tuple[JobRange, ...], timeout: float | None = None) -> int:
    """Until only held jobs are left in the queue, if any. 0 if all succeeded."""
    selection, until = Selection(jobs), time.monotonic() + (math.inf if timeout is None else timeout)
    tally: Counter[State] = Counter()
    with progress_bar() as show:
        for clusters in watch(pool, selection):
            if clusters is not None:
                _require(jobs, clusters)
                tally = sum((Counter(cluster.tally) for cluster in clusters), Counter())
                writing = any(cluster.undelivered and not cluster.courier_away for cluster in clusters)
                if not writing and not any(tally[state] for state in _MOVING):
                    break
            moving = sum(tally[state] for state in _MOVING)
            show(tally.total() - moving, tally.total(), _situation(clusters))
            if time.monotonic() > until:
                break
    if clusters is None or any(tally[state] for state in _MOVING):
        tell(f"Time is up: {_situation(clusters)}. The jobs go on.")
        return TIMED_OUT
    print(f"{words.jobs(tally.total())}: {words.progress(clusters)}.", flush=True)
    troubled = sum(tally[state] for state in _TROUBLED)
    for job in pool.jobs(Query(replace(selection, states=_TROUBLED)), _LISTED) if troubled else ():
        tell(f"{job.id} {job.state.value}: {words.detail(job) or words.command(job)}")
    if troubled > _LISTED:
        tell(f"... and {troubled - _LISTED:,} more: see `fallow history --failed` and `fallow queue`.")
    return int(bool(troubled))


def _require(jobs: tuple[JobRange, ...], clusters: list[ClusterView]) -> None:
    sizes = {cluster.cluster: cluster.size for cluster in clusters}
    if unknown := [str(each) for each in jobs if each.first >= sizes.get(each.cluster, 0)]:
        raise FallowError(f"The pool has no job {', '.join(unknown)}. `fallow queue` and `fallow history` list yours.")


def _situation(clusters: list[ClusterView] | None) -> str:
    if clusters is None:
        return "the manager does not answer"
    stranded = any(cluster.courier_away and State.FINISHED in cluster.tally for cluster in clusters)
    notes = {
        words.UNMATCHED: any(cluster.unmatched for cluster in clusters),
        words.DEFERRED: any(cluster.deferred for cluster in clusters),
        "if submitted elsewhere, run `fallow fetch`": stranded,
    }
    return words.progress(clusters) + "".join(f" ({note})" for note, applies in notes.items() if applies)
