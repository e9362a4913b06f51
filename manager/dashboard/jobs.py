"""The pages on the queue, a cluster and a job. Each reads one page's worth, however many jobs there are."""

import re
from http import HTTPStatus

from fallow.cli import words
from fallow.reasons import explain
from fallow.wire.api import LAST_PROC, JobRange, Query, Selection
from fallow.wire.jobs import State
from fallow.wire.why import Ask, Why
from manager.dashboard.rendering import Page
from manager.dashboard.story import story_of
from manager.dashboard.visit import Visit
from manager.reasons import reasons, why
from manager.refusal import Refusal
from manager.views import Steps

_CLUSTERS, _JOBS = 25, 50
_STALLED = frozenset({State.IDLE, State.HELD})
_ID = re.compile(r"([0-9]{1,15})(?:\.([0-9]{1,15}))?")


def queue(visit: Visit) -> Steps[Page]:
    return _clusters(visit, closed=False)


def history(visit: Visit) -> Steps[Page]:
    return _clusters(visit, closed=True)


def _clusters(visit: Visit, *, closed: bool) -> Steps[Page]:
    owner, before = visit.text("user") or None, visit.number("before")
    numbers = visit.store.clusters.latest(owner, closed=closed, before=before or LAST_PROC, limit=_CLUSTERS + 1)
    shown = tuple(map(JobRange, numbers[:_CLUSTERS]))
    selection = Selection(shown) if shown else Selection(states=frozenset())
    summary = yield from visit.pool.views.summary(visit.user, selection, visit.now)
    facts = {
        "closed": closed,
        "owner": owner,
        "clusters": summary.clusters[::-1],
        "jobs": {state.value: count for state, count in summary.pool.items()},
        "is_first": before is None,
        "following": shown[-1].cluster if len(numbers) > _CLUSTERS else None,
        "words": words,
    }
    return Page("queue", facts)


def named(visit: Visit) -> Steps[Page]:
    if not (found := _ID.fullmatch(visit.text("id"))):
        raise Refusal(HTTPStatus.NOT_FOUND, "Name a cluster, as in 12, or a job, as in 12.3.")
    number = int(found[1])
    return _cluster(visit, number) if found[2] is None else _job(visit, number, int(found[2]))


def _cluster(visit: Visit, number: int) -> Steps[Page]:
    views, state, first = visit.pool.views, visit.choice("state", State), visit.number("from") or 0
    summary = yield from views.summary(visit.user, Selection((JobRange(number),)), visit.now)
    if not summary.clusters:
        raise Refusal(HTTPStatus.NOT_FOUND, f"There is no cluster {number}.")
    selection = Selection((JobRange(number, first),), states=frozenset([state] if state else State))
    jobs = (yield from views.page(visit.user, Query(selection, limit=_JOBS + 1), visit.now)).jobs
    causes: tuple[Why, ...] = ()
    if first == 0 and not summary.clusters[0].tally.keys().isdisjoint(_STALLED):
        stalled = Selection((JobRange(number),), states=_STALLED)
        causes = (yield from reasons(visit.pool, visit.user, Ask(stalled), visit.now)).whys
    facts = {
        "causes": [explain(cause) for cause in causes],
        "cluster": summary.clusters[0],
        "state": state,
        "states": list(State),
        "jobs": jobs[:_JOBS],
        "is_first": first == 0,
        "following": jobs[_JOBS].proc if len(jobs) > _JOBS else None,
        "words": words,
    }
    return Page("cluster", facts)


def _job(visit: Visit, number: int, proc: int) -> Steps[Page]:
    selection = Selection((JobRange(number, proc, proc),))
    views = (yield from visit.pool.views.page(visit.user, Query(selection, ads=True), visit.now)).jobs
    if not views or (job := visit.store.jobs.get(number, proc)) is None:
        raise Refusal(HTTPStatus.NOT_FOUND, f"There is no job {number}.{proc}.")
    cause = yield from why(visit.pool, visit.user, number, proc, visit.now)
    return Page("job", {"job": views[0], "cause": explain(cause), "story": story_of(views[0], job), "words": words})
