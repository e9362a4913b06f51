"""`condor_history`: the jobs that have left the queue."""

import sys
from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec.structs import replace

from fallow.classad import Expression, is_true
from fallow.client.naming import job_range, names_jobs
from fallow.client.pool import Pool
from fallow.condor import printing
from fallow.condor.columns import command_line, date, elapsed
from fallow.condor.flags import Command, CommandLine, Flag
from fallow.condor.selecting import CONSTRAINT, QUEUE_FLAGS, ad_of, expression, jobs_of, pool_of
from fallow.wire.api import JobView, Query, Selection
from fallow.wire.jobs import IN_QUEUE, State

_COMMAND = Command(
    "condor_history",
    "[CLUSTER | CLUSTER.PROC | USER]...",
    "Show everyone's jobs that have left the queue, or those named, from the highest number down.",
    (
        CONSTRAINT,
        Flag("since", 4, "only jobs that ended after this one, or stop where this is true", ("JOB|EXPR",)),
        Flag("completedsince", 3, "only jobs that ended after this time, in seconds since 1970", ("TIME",)),
        Flag("forwards", 4, "from the lowest number up", aliases=("nob|ackwards",)),
        Flag("backwards", 1, "from the highest number down (the default)"),
        *printing.FLAGS,
        Flag("match", 1, "the same as -limit", ("N",)),
        Flag("scanlimit", 4, "look at only this many jobs, whether or not they meet the constraint", ("N",)),
        *QUEUE_FLAGS,
    ),
    "ST is C for a job that ran to its end, whatever its exit status, and X for one that was removed. "
    "`fallow history` says which failed.",
)
_ENDED = frozenset(State) - IN_QUEUE


def main() -> int:
    return _COMMAND.run(_run, sys.argv[1:])


def _run(line: CommandLine) -> int:
    wants_ads, limit, pool = printing.wants_ads(line), printing.limit_of(line, "match"), pool_of(line)
    since, after = line.last("since"), float(line.count("completedsince") or 0)
    if since is not None and names_jobs(since):
        after, since = max(after, _end_of(pool, since)), None
    selection = jobs_of(line, *[f"EnteredCurrentStatus >= {int(after)}"] * bool(after))
    query = Query(replace(selection, everyone=True, states=_ENDED), newest_first=not line.has("forwards"))
    if since is None and not line.has("scanlimit"):
        query = replace(query, ads=wants_ads, attributes=printing.attributes_of(line))
        found = pool.jobs(query, None if after else limit)
    else:
        found = _scan(pool, query, expression(since or "false"), line.count("scanlimit"))
    jobs = islice((job for job in found if job.since > after), limit)
    if wants_ads:
        printing.print_ads(line, map(ad_of, jobs), always_framed=True)
    else:
        printing.print_lines(line, _listing(jobs))
    return 0


def _end_of(pool: Pool, word: str) -> float:
    """Of a cluster, that of its job with the highest number, where a listing would first meet it."""
    jobs = pool.jobs(Query(Selection((job_range(word),), states=_ENDED), newest_first=True), 1)
    return next((job.since for job in jobs), 0.0)


def _scan(pool: Pool, query: Query, stop: Expression, most: int | None) -> Iterator[JobView]:
    """Where to stop does not depend on the constraint, so that is tested here."""
    constraint = expression(query.selection.constraint or "true")
    for job in pool.jobs(replace(query, selection=replace(query.selection, constraint=None), ads=True), most):
        if is_true(stop.evaluate(ad := ad_of(job))):
            return
        if is_true(constraint.evaluate(ad)):
            yield job


def _listing(jobs: Iterable[JobView]) -> Iterator[str]:
    yield " ID     OWNER          SUBMITTED   RUN_TIME     ST COMPLETED   CMD            "
    for job in jobs:
        ran = elapsed(job.run_time) if job.attempts else ""
        end = "X" if job.state is State.REMOVED else f"C  {date(job.since)}"
        command = command_line(job, job.command[0])
        yield f"{job.id:<7} {job.owner:<14} {date(job.submitted)} {ran:12} {end:14} {command:15}"
