"""`fallow queue`, `history` and `status`."""

from collections.abc import Callable
from typing import TypeVar

import click
from msgspec.structs import replace

from fallow.classad import ClassAd
from fallow.cli import job_rows, spending, words
from fallow.cli.completion import job_numbers
from fallow.client.naming import selection_of
from fallow.client.pool import find_pool
from fallow.command import one_line, tell
from fallow.wire import api
from fallow.wire.ads import unpack
from fallow.wire.api import JobView, Query
from fallow.wire.jobs import IN_QUEUE, Activity, Spent, State

Function = TypeVar("Function", bound=Callable[..., object])

json_option = click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")


def _job_options(function: Function) -> Function:
    help = f"List this many jobs ({job_rows.SHOWN}; all in JSON)."
    function = click.option("--limit", type=click.IntRange(1), help=help)(function)
    function = click.option("--all", "everyone", is_flag=True, help="Everyone's jobs.")(function)
    return click.argument("jobs", nargs=-1, shell_complete=job_numbers)(json_option(function))


@click.command(short_help="List your jobs that have not ended.")
@_job_options
@click.option("--watch", "-w", is_flag=True, help="Keep the list up to date, until only held jobs are left, if any.")
def queue(jobs: tuple[str, ...], everyone: bool, limit: int | None, as_json: bool, watch: bool) -> None:
    """List your jobs that have not ended, or those named: 12, 12.3, 12.3-7 or a user."""
    if watch and as_json:
        raise click.UsageError("Give either --watch or --json.")
    pool, selection = find_pool(), replace(selection_of(jobs), everyone=everyone, states=IN_QUEUE)
    if as_json:
        words.print_json(map(_as_data, pool.jobs(Query(selection), limit)))
    elif not (clusters := pool.ask(api.SUMMARY, selection).clusters):
        tell("No such jobs are in the queue." if jobs else "The queue has no jobs" + " of yours" * (not everyone) + ".")
    elif watch:
        from fallow.cli.watching import watch_queue

        watch_queue(pool, selection, limit)
    else:
        print(job_rows.queue_text(job_rows.most_telling(pool, selection, limit or job_rows.SHOWN), clusters))
        if waiting := [cluster for cluster in clusters if cluster.courier_away and State.FINISHED in cluster.tally]:
            named = " ".join(str(cluster.cluster) for cluster in waiting[:10])
            tell(f"Results await delivery. If they were submitted elsewhere, `fallow fetch {named}` brings them here.")


@click.command()
@_job_options
@click.option("--failed", is_flag=True, help="Only jobs that failed.")
def history(jobs: tuple[str, ...], everyone: bool, limit: int | None, as_json: bool, failed: bool) -> None:
    """List your jobs that have ended, or those named, newest first."""
    states = frozenset({State.FAILED}) if failed else frozenset(State) - IN_QUEUE
    query = Query(replace(selection_of(jobs), everyone=everyone, states=states), newest_first=True)
    pool = find_pool()
    if as_json:
        words.print_json(map(_as_data, pool.jobs(query, limit)))
    elif found := list(pool.jobs(query, (limit := limit or job_rows.SHOWN) + 1)):
        rows = (
            (
                *(job.id, job.owner, job.state.value, words.date(job.since), words.span(job.run_time)),
                *spending.cells(job.spent),
                *job_rows.last_cells(job),
            )
            for job in found[:limit]
        )
        words.print_table(("JOB", "OWNER", "STATE", "ENDED", "RAN", *spending.TITLES, "COMMAND", "DETAIL"), rows)
        users = pool.ask(api.SPENDING, api.Nothing()).users
        print()
        for owner in sorted({job.owner for job in found[:limit]}):
            print(one_line(spending.sentence(f"All of {owner}'s jobs", users.get(owner, Spent()))))
        if len(found) > limit:
            tell("There are more. Use --limit, or name a cluster.")
    else:
        tell("No such jobs have ended.")


def _as_data(job: JobView) -> dict[str, object]:
    return {
        "id": job.id,
        "cluster": job.cluster,
        "proc": job.proc,
        "owner": job.owner,
        "state": job.state.value,
        "paused": job.activity is Activity.SUSPENDED and not job.suspended,
        "suspended": job.suspended,
        "unmatched": job.unmatched,
        "deferred": job.deferred is not None,
        "checkpointed_at": job.saved_at,
        "command": job.command,
        "description": job.description,
        "local": job.local,
        "dag": job.dag,
        "node": job.node,
        "submitted": job.submitted,
        "since": job.since,
        "attempts": job.attempts,
        "retries": job.retries,
        "run_time": job.run_time,
        "machine": job.slot and job.slot.partition("@")[2],
        "out_of_contact_since": job.out_of_contact_since,
        "hold_reason": job.hold.reason if job.hold else None,
        "exit_code": job.exit.number if job.exit and not job.exit.by_signal else None,
        "exit_signal": job.exit.number if job.exit and job.exit.by_signal else None,
        **spending.as_data(job.spent),
    }


@click.command()
@json_option
@click.option("--usage", is_flag=True, help="List useful and wasted CPU hours, for every user and machine.")
def status(as_json: bool, usage: bool) -> None:
    """List the pool's machines and what each is doing."""
    pool = find_pool()
    spent = pool.ask(api.SPENDING, api.Nothing())
    if usage:
        spending.print_accounts(spent, as_json=as_json)
        return
    slots: list[list[ClassAd]] = []
    for ad in map(unpack, pool.ask(api.SLOTS, api.Nothing())):
        if slots and ad.get("DynamicSlot"):
            slots[-1].append(ad)
        else:
            slots.append([ad])
    machines = [(_machine(*ads), spent.machines.get(str(ads[0].get("Machine")), Spent())) for ads in slots]
    if as_json:
        words.print_json({**each, **spending.as_data(used)} for each, used in machines)
    elif machines:
        rows = (
            (
                *(each[name] for name in ("name", "system", "state")),
                f"{each['free_cpus']}/{each['cpus']}",
                f"{each['free_memory_mib']}/{each['memory_mib']}",
                words.span(idle) if isinstance(idle := each["idle_seconds"], int) else "",
                each["jobs"],
                *spending.cells(used),
            )
            for each, used in machines
        )
        titles = "MACHINE", "SYSTEM", "STATE", "FREE CPUS", "FREE MIB", "NO INPUT FOR", "JOBS"
        words.print_table((*titles, *spending.TITLES), rows)
        print("\n" + spending.sentence("The pool", spending.of_pool(spent)))
        for each, _ in machines:
            if isinstance(until := each["benched_until"], int):
                tell(f"{each['name']} is benched until {words.date(until)}, because jobs fail on it at once.")
            if each["drain_reason"]:
                tell(one_line(f"{each['name']} takes no jobs: {each['drain_reason']}"))
    else:
        tell("No machine is in contact with the pool.")


def _machine(whole: ClassAd, *slots: ClassAd) -> dict[str, object]:
    if "BenchedUntil" in whole:
        state = "benched"
    elif whole.get("Draining") is True:
        state = "off" if whole.get("SwitchedOff") is True else "draining" if slots else "drained"
    elif slots:
        state = "paused" if all(slot.get("Activity") == "Suspended" for slot in slots) else "working"
    else:
        state = "owner" if whole.get("State") == "Owner" else "available"
    return {
        "name": whole.get("Machine"),
        "system": whole.get("OpSysAndVer"),
        "state": state,
        "cpus": whole.get("TotalCpus"),
        "free_cpus": whole.get("Cpus"),
        "memory_mib": whole.get("TotalMemory"),
        "free_memory_mib": whole.get("Memory"),
        "idle_seconds": whole.get("KeyboardIdle"),
        "jobs": len(slots),
        "drain_reason": whole.get("DrainReason"),
        "benched_until": whole.get("BenchedUntil"),
    }


COMMANDS = (queue, history, status)
