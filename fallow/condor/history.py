"""`condor_history`: the jobs that have left the queue."""

import sys
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile

from msgspec.structs import replace

from fallow.classad import is_true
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
    after, since = line.count("completedsince"), line.last("since")
    selection = jobs_of(line, *([] if after is None else [f"EnteredCurrentStatus > {after}"]))
    selection = replace(selection, everyone=True, states=_ENDED)
    wants_ads, limit = printing.wants_ads(line), printing.limit_of(line, "match")
    query = Query(selection, not line.has("forwards"), ads=wants_ads, attributes=printing.attributes_of(line))
    pool = pool_of(line)
    if since is None and not line.has("scanlimit"):
        jobs = pool.jobs(query, limit)
    else:
        jobs = islice(_scan(pool, replace(query, ads=True, attributes=()), since, line.count("scanlimit")), limit)
    if wants_ads:
        printing.print_ads(line, map(ad_of, jobs), always_framed=True)
    else:
        printing.print_lines(line, _listing(jobs))
    return 0


def _scan(pool: Pool, query: Query, since: str | None, most: int | None) -> Iterable[JobView]:
    """Where to stop does not depend on the constraint, so that is tested here."""
    constraint = expression(query.selection.constraint or "true")
    jobs: Iterable[JobView] = pool.jobs(replace(query, selection=replace(query.selection, constraint=None)), most)
    if since is not None and names_jobs(since):
        ends = [job.since for job in pool.jobs(Query(Selection((job_range(since),), states=_ENDED)))]
        last = max(ends, default=0.0)
        jobs = (job for job in jobs if job.since > last)
    elif since is not None:
        stop = expression(since)
        jobs = takewhile(lambda job: not is_true(stop.evaluate(ad_of(job))), jobs)
    return (job for job in jobs if is_true(constraint.evaluate(ad_of(job))))


def _listing(jobs: Iterable[JobView]) -> Iterator[str]:
    yield " ID     OWNER          SUBMITTED   RUN_TIME     ST COMPLETED   CMD            "
    for job in jobs:
        ran = elapsed(job.run_time) if job.attempts else ""
        end = "X" if job.state is State.REMOVED else f"C  {date(job.since)}"
        command = command_line(job, job.command[0])
        yield f"{job.id:<7} {job.owner:<14} {date(job.submitted)} {ran:12} {end:14} {command:15}"
