"""`condor_q`: the jobs in the queue."""

import posixpath
import sys
import time
from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from fallow.client.eventlog import duration
from fallow.client.naming import selection_of
from fallow.client.pool import find_pool
from fallow.command import one_line
from fallow.condor import printing
from fallow.condor.columns import job_id
from fallow.condor.flags import Command, CommandLine, Flag
from fallow.condor.selecting import CONSTRAINT, constraint_of
from fallow.wire import api
from fallow.wire.ads import unpack
from fallow.wire.api import ClusterView, JobView, Query, Summary
from fallow.wire.jobs import IN_QUEUE, State

_LETTERS = {State.IDLE: "I", State.RUNNING: "R", State.FINISHED: "R", State.HELD: "H"}
_STATE_FLAGS = {"run": {State.RUNNING}, "hold": {State.HELD}, "idle": {State.IDLE}}

_COMMAND = Command(
    "condor_q",
    "[CLUSTER | CLUSTER.PROC | USER]...",
    "Show your jobs in the queue, or those named.",
    (
        Flag("allusers", 3, "everyone's jobs"),
        CONSTRAINT,
        Flag("totals", 3, "only the totals"),
        Flag("nobatch", 3, "a line for each job"),
        Flag("batch", 2, "a line for each batch (the default)"),
        Flag("run", 1, "running jobs, and where they are"),
        Flag("hold", 2, "held jobs, and why", aliases=("held",)),
        Flag("idle", 2, "idle jobs"),
        *printing.FLAGS,
    ),
)


def main() -> int:
    return _COMMAND.run(_run, sys.argv[1:])


def _run(line: CommandLine) -> int:
    states = frozenset(state for flag, named in _STATE_FLAGS.items() if line.has(flag) for state in named)
    selection = replace(
        selection_of(line.words),
        everyone=line.has("allusers"),
        constraint=constraint_of(line),
        states=states or IN_QUEUE,
    )
    pool = find_pool()
    jobs = pool.jobs(Query(selection, ads=True), line.count("limit"))
    if printing.wants_ads(line):
        printing.print_ads(line, (unpack(job.ad) for job in jobs if job.ad))
        return 0
    summary, address = pool.ask(api.SUMMARY, selection), pool.login.address
    print(f"\n\n-- Schedd: {address.host} : <{address}?... @ {time.strftime('%m/%d/%y %H:%M:%S')}")
    if not line.has("totals"):
        for text in _listing(line, summary, jobs):
            print(one_line(text))
        if line.has("run"):
            return 0
        print()
    tally = sum((Counter(cluster.tally) for cluster in summary.clusters), Counter[State]())
    print(f"Total for query: {_totals(tally)} ")
    if not tally and selection == api.Selection(states=IN_QUEUE):
        print(f"Total for {summary.user}: {_totals(tally)} ")
    print(f"Total for all users: {_totals(summary.pool)}\n")
    return 0


def _totals(tally: Mapping[State, int]) -> str:
    count = Counter(tally)
    return (
        f"{count.total()} jobs; 0 completed, 0 removed, {count[State.IDLE]} idle, "
        f"{count[State.RUNNING] + count[State.FINISHED]} running, {count[State.HELD]} held, 0 suspended"
    )


def _listing(line: CommandLine, summary: Summary, jobs: Iterable[JobView]) -> Iterable[str]:
    if line.has("hold"):
        yield " ID      OWNER          HELD_SINCE  HOLD_REASON"
        yield from (f"{_start(job)} {_date(job.since)} {job.hold.reason if job.hold else ''}" for job in jobs)
    elif line.has("run"):
        yield " ID      OWNER            SUBMITTED     RUN_TIME HOST(S)"
        yield from (f"{_timed(job)} {job.slot}" for job in jobs)
    elif line.has("nobatch") or line.has("idle"):
        yield " ID      OWNER            SUBMITTED     RUN_TIME ST PRI SIZE CMD"
        yield from map(_job_line, jobs)
    else:
        yield from _batches(summary.clusters)


def _date(when: float) -> str:
    local = time.localtime(when)
    return f"{local.tm_mon:2}/{local.tm_mday:<2} {local.tm_hour:02}:{local.tm_min:02}"


def _start(job: JobView) -> str:
    return f"{job_id(job.cluster, job.proc)} {job.owner:<14}"


def _timed(job: JobView) -> str:
    return f"{_start(job)} {_date(job.submitted)} {duration(job.run_time, '+'):>12}"


def _job_line(job: JobView) -> str:
    values = job.ad.values if job.ad else {}
    size = memory / 1024 if isinstance(memory := values.get("ImageSize"), int) else 0.0
    command = " ".join([posixpath.basename(job.command[0]), *job.command[1:]])
    return f"{_timed(job)} {_LETTERS[job.state]}  {values.get('JobPrio', 0)!s:<3} {size:4.1f} {command}"


def _batches(clusters: list[ClusterView]) -> list[str]:
    batches: dict[tuple[str, str], list[ClusterView]] = {}
    for cluster in clusters:
        batches.setdefault((cluster.owner, cluster.batch_name or f"ID: {cluster.cluster}"), []).append(cluster)
    shows_held = not clusters or any(State.HELD in cluster.tally for cluster in clusters)
    titles = (f"{title:>6}" for title in ("DONE", "RUN ", "IDLE", "HOLD", "TOTAL"))
    rows = [["OWNER", "BATCH_NAME".ljust(11 if clusters else 13), "  SUBMITTED", *titles]]
    ids = ["JOB_IDS"]
    for (owner, name), members in sorted(batches.items(), key=lambda batch: batch[0][0]):
        tally = sum((Counter(member.tally) for member in members), Counter[State]())
        counts = (
            sum(member.left for member in members),
            tally[State.RUNNING] + tally[State.FINISHED],
            tally[State.IDLE],
            tally[State.HELD],
            sum(member.size for member in members),
        )
        first, last = members[0], members[-1]
        rows.append([owner, name, _date(first.submitted), *(f"{count or '_':>6}" for count in counts)])
        if first is last:
            ids.append(str(api.JobRange(first.cluster, first.first, first.last)))
        else:
            ids.append(f"{first.cluster}.{first.first} ... {last.cluster}.{last.last}")
    rows = rows if shows_held else [[*row[:6], row[7]] for row in rows]
    return [f"{text} {named}" for text, named in zip(printing.aligned(rows, right=range(2, 8)), ids, strict=True)]
