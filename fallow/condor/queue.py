"""`condor_q`: the jobs in the queue."""

import sys
import time
from collections import Counter

from msgspec.structs import replace

from fallow.classad import ClassAd
from fallow.client.pool import Pool
from fallow.condor import printing, queue_tables
from fallow.condor.flags import Command, CommandLine, Flag
from fallow.condor.queue_tables import SCHEDULER, tally_of
from fallow.condor.selecting import CONSTRAINT, QUEUE_FLAGS, ad_of, jobs_of, pool_of
from fallow.wire import api
from fallow.wire.api import JobRange, Query, Selection, Summary
from fallow.wire.jobs import IN_QUEUE, State

_STATE_FLAGS = {"run": {State.RUNNING, State.FINISHED}, "hold": {State.HELD}, "idle": {State.IDLE}}

_COMMAND = Command(
    "condor_q",
    "[CLUSTER | CLUSTER.PROC | USER]...",
    "Show your jobs in the queue, or those named. An admin of the pool sees everyone's.",
    (
        Flag("allusers", 2, "everyone's jobs", aliases=("all-u|sers",)),
        Flag("submitter", 1, "this user's jobs", ("USER",)),
        CONSTRAINT,
        Flag("run", 1, "running jobs, and where they are"),
        Flag("hold", 2, "held jobs, and why", aliases=("held",)),
        Flag("idle", 2, "idle jobs, and what they ask for"),
        Flag("batch", 2, "a line for each batch or DAG (the default)"),
        Flag("nobatch", 3, "a line for each job"),
        Flag("dag", 2, "with -nobatch, list each DAG's nodes below it, by name"),
        Flag("totals", 3, "only the totals"),
        Flag("cputime", 2, "show CPU time in place of run time"),
        Flag("currentrun", 3, "show the run time of the current attempt alone"),
        Flag("analyze", 2, "say why jobs are waiting, paused or held", aliases=("analyse",)),
        Flag("better-analyze", 2, "the same, clause by clause", aliases=("better-analyse",)),
        *printing.FLAGS,
        Flag("global", 1, "accepted: a pool has one queue"),
        Flag("stream-results", 2, "accepted: jobs are always printed as they arrive"),
        *QUEUE_FLAGS,
    ),
    "ST is I for idle, R for running, H for held, S for stopped by condor_suspend, and C for completed and kept by "
    "leave_in_queue. A job that is paused for a machine's owner, or whose results await delivery, counts as running: "
    "PausedForOwner and AwaitingDelivery tell those apart, and so does `fallow queue`.",
)


def main() -> int:
    return _COMMAND.run(_run, sys.argv[1:])


def _run(line: CommandLine) -> int:
    only = line.one_of(*_STATE_FLAGS)
    named = jobs_of(line)
    selection = replace(
        named,
        owners=(*named.owners, *line.values("submitter")),
        everyone=line.has("allusers"),
        states=frozenset(_STATE_FLAGS[only]) if only else IN_QUEUE,
        lingering=not only,
    )
    wants_ads, limit = printing.wants_ads(line), printing.limit_of(line)
    batched = line.has("batch") or not (only or wants_ads or line.has("nobatch"))
    attributes = printing.attributes_of(line) if wants_ads else queue_tables.ATTRIBUTES
    pool = pool_of(line)
    if line.has("analyze") or line.has("better-analyze"):
        from fallow.condor.analysis import analyze

        print(_heading(pool))
        return analyze(pool, replace(selection, lingering=False), better=line.has("better-analyze"))
    if selection.jobs and (batched or line.has("dag")):
        selection = _with_nodes(pool, selection)
    jobs = pool.jobs(Query(selection, ads=True, attributes=attributes), limit)
    if wants_ads:
        ads = [_totals_ad(pool.ask(api.SUMMARY, selection))] if line.has("totals") else map(ad_of, jobs)
        printing.print_ads(line, ads)
        return 0
    summary = pool.ask(api.SUMMARY, selection)
    print(_heading(pool))
    if not line.has("totals"):
        each = queue_tables.job_lines(summary, jobs, only, line.one_of("cputime", "currentrun"), by_dag=line.has("dag"))
        printing.print_lines(line, queue_tables.batches(summary, limit) if batched else each)
        if only in ("run", "idle") and not batched:
            return 0
        print()
    _print_totals(summary, own=selection == Selection(states=IN_QUEUE, lingering=True, controlled=True))
    return 0


def _heading(pool: Pool) -> str:
    address = pool.login.address
    return f"\n\n-- Schedd: {address.host} : <{address}?... @ {time.strftime('%m/%d/%y %H:%M:%S')}"


def _with_nodes(pool: Pool, selection: Selection) -> Selection:
    """Naming a DAG names its nodes, and theirs."""
    named = pool.ask(api.SUMMARY, Selection(selection.jobs, states=IN_QUEUE)).clusters
    if not (dags := [cluster for cluster in named if cluster.universe == SCHEDULER]):
        return selection
    found, owners = {dag.cluster for dag in dags}, tuple({dag.owner for dag in dags})
    for cluster in pool.ask(api.SUMMARY, Selection(owners=owners, states=IN_QUEUE)).clusters:
        if cluster.dag in found:  # a node is younger than its DAG, so one pass finds them all
            found.add(cluster.cluster)
    return replace(selection, jobs=(*selection.jobs, *map(JobRange, found)))


def _totals(summary: Summary) -> tuple[dict[str, int], dict[str, int]]:
    """Of the query and of the pool. As in HTCondor, the job that runs a DAG is not counted."""
    clusters = [cluster for cluster in summary.clusters if cluster.universe != SCHEDULER]
    return (
        _counted(tally_of(clusters), sum(cluster.suspended for cluster in clusters)),
        _counted(Counter(summary.pool) - Counter(summary.overseers), summary.suspended),
    )


def _counted(tally: Counter[State], suspended: int) -> dict[str, int]:
    return {
        "Jobs": tally.total(),
        "Completed": tally[State.SUCCEEDED] + tally[State.FAILED],
        "Removed": 0,
        "Idle": tally[State.IDLE],
        "Running": tally[State.RUNNING] + tally[State.FINISHED] - suspended,
        "Held": tally[State.HELD],
        "Suspended": suspended,
    }


def _totals_ad(summary: Summary) -> ClassAd:
    query, everyone = _totals(summary)
    return ClassAd({"MyType": "Summary", **query, **{f"Allusers{name}": count for name, count in everyone.items()}})


def _print_totals(summary: Summary, *, own: bool) -> None:
    query, everyone = (
        ", ".join(f"{count} {name.lower()}" for name, count in counts.items()).replace(",", ";", 1)
        for counts in _totals(summary)
    )
    print(f"Total for query: {query} ")
    if own and not summary.clusters:
        print(f"Total for {summary.user}: {query} ")
    print(f"Total for all users: {everyone}\n")
