"""Waits for jobs and their results."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator

from fallow.backoff import Backoff
from fallow.client.pool import Pool
from fallow.client.remote import UnreachableError
from fallow.errors import FallowError
from fallow.wire import api
from fallow.wire.api import ClusterView, JobRange, Selection
from fallow.wire.jobs import State

MOVING = frozenset({State.IDLE, State.RUNNING, State.FINISHED})

Clusters = list[ClusterView]


class TimeIsUpError(FallowError, TimeoutError):
    def __init__(self, clusters: Clusters | None) -> None:
        super().__init__("Time is up. The jobs go on.")
        self.clusters = clusters


def watch(pool: Pool, selection: Selection, longest_pause: float = 0.5) -> Iterator[Clusters | None]:
    """How the jobs stand, again and again. None while a manager that has answered before does not."""
    pauses = Backoff(0.02, longest_pause)
    yield pool.ask(api.SUMMARY, selection).clusters
    while True:
        time.sleep(pauses.pause())
        pool.courier.revive()
        try:
            yield pool.ask(api.SUMMARY, selection).clusters
        except UnreachableError:
            pool.check_alive()
            yield None


def tally(clusters: Clusters) -> Counter[State]:
    return sum((Counter(cluster.tally) for cluster in clusters), Counter())


def is_settled(clusters: Clusters) -> bool:
    """Whether only held jobs are left in the queue, if any, and all files and logs have been written."""
    writing = any(cluster.undelivered and not cluster.courier_away for cluster in clusters)
    return not writing and not any(count for state, count in tally(clusters).items() if state in MOVING)


def settle(
    pool: Pool,
    jobs: tuple[JobRange, ...],
    timeout: float | None = None,
    meanwhile: Callable[[Clusters | None], None] = lambda clusters: None,
) -> Clusters:
    until = time.monotonic() + (math.inf if timeout is None else timeout)
    watching = watch(pool, Selection(jobs))
    while True:
        if (clusters := next(watching)) is not None:
            require(jobs, clusters)
            if is_settled(clusters):
                return clusters
        meanwhile(clusters)
        if time.monotonic() > until:
            if clusters is not None and MOVING.isdisjoint(+tally(clusters)):
                return clusters
            raise TimeIsUpError(clusters)


def require(jobs: tuple[JobRange, ...], clusters: Clusters) -> None:
    ends = {cluster.cluster: (cluster.first, cluster.last) for cluster in clusters}

    def is_known(named: JobRange) -> bool:
        first, last = ends.get(named.cluster, (0, -1))
        return named.first <= last and named.last >= first

    if unknown := [str(each) for each in jobs if not is_known(each)]:
        raise FallowError(f"The pool has no job {', '.join(unknown)}. `fallow queue` and `fallow history` list yours.")
