"""`condor_status`: the pool's slots, machines and submitters."""

import re
import sys
import time
from collections import Counter
from collections.abc import Callable

from fallow.classad import ClassAd, Expression, is_true, unparse
from fallow.client.pool import Pool
from fallow.condor import printing, status_tables
from fallow.condor.flags import Command, CommandLine, Flag
from fallow.condor.selecting import CONSTRAINT, DEBUG, POOL, constraint_of, expression, named_ads, pool_of
from fallow.condor.status_tables import Table
from fallow.wire import api
from fallow.wire.ads import unpack
from fallow.wire.jobs import IN_QUEUE, State

_COMMAND = Command(
    "condor_status",
    "[SLOT | MACHINE]...",
    "Show the pool's slots, or those named.",
    (
        Flag("available", 2, "only slots that can take a job"),
        Flag("claimed", 2, "only slots that have a job, and whose it is", aliases=("r|un",)),
        Flag("gpus", 3, "only machines that have GPUs"),
        Flag("compact", 3, "a line for each machine"),
        Flag("state", 4, "how long each slot has been in its state, and its keyboard idle"),
        Flag("server", 2, "each slot's memory and disk"),
        Flag("slots", 2, "slots (the default)", aliases=("star|td",)),
        Flag("master", 1, "the machines whose agents are in contact, even those that condor_off has stopped"),
        Flag("schedd", 2, "the queue"),
        Flag("submitters", 4, "the people who have jobs in the queue"),
        Flag("collector", 3, "the manager"),
        Flag("any", 2, "the names of all of these"),
        Flag("totals", 1, "only the totals"),
        Flag("sort", 2, "sort by this, and then by name", ("EXPR",)),
        Flag("direct", 3, "only this machine, as it last told the manager", ("MACHINE",)),
        CONSTRAINT,
        *printing.FLAGS,
        POOL,
        DEBUG,
    ),
    "A machine's name may lack its domain. Its slot1 holds what no job has taken, and each job has a slot of its own.",
)
_FILTERS = {
    "available": 'State == "Unclaimed" && Cpus > 0',
    "claimed": 'State == "Claimed" || member("Claimed", ChildState)',
    "gpus": "TotalGPUs > 0",
}
_MASTER_ATTRIBUTES = (
    *("Machine", "CondorVersion", "FallowVersion", "DetectedCpus", "DetectedMemory", "OpSys", "OpSysAndVer", "Arch"),
    *("DaemonStartTime", "DaemonLastReconfigTime", "LastHeardFrom", "MyCurrentTime", "SwitchedOff"),
)


def main() -> int:
    return _COMMAND.run(_run, sys.argv[1:])


def _run(line: CommandLine) -> int:
    view = line.one_of("master", "schedd", "submitters", "collector", "any", "compact", "state", "server")
    source, table = _VIEWS[view or ("claimed" if line.has("claimed") else "slots")]
    constraint = expression(constraint_of(line, *(_FILTERS[name] for name in _FILTERS if line.has(name))) or "true")
    keys, limit = [expression(text) for text in line.values("sort") if text != "no"], printing.limit_of(line)
    named = named_ads(source(pool_of(line)), [*line.words, *line.values("direct")])
    ads = [ad for ad in named if is_true(constraint.evaluate(ad))]
    ads = sorted(ads, key=lambda ad: ([_rank(key, ad) for key in keys], _natural(ad)))[:limit]
    if printing.wants_ads(line):
        printing.print_ads(line, ads)
    elif ads:
        listing = [] if line.has("totals") else status_tables.listing(table, ads)
        printing.print_lines(line, [*listing, *table.totals(ads)])
    return 0


def _rank(key: Expression, ad: ClassAd) -> tuple[bool, float, str]:
    value = key.evaluate(ad)
    return (False, value, "") if isinstance(value, int | float) else (True, 0, unparse(value).lower())


def _natural(ad: ClassAd) -> list[list[str | int]]:
    """By machine and then by slot, with pc9 before pc10."""
    names = str(ad.get("Machine")), str(ad.get("Name")).partition("@")[0]
    parts = (re.split(r"([0-9]{1,18})", name.lower()) for name in names)
    return [[int(part) if index % 2 else part for index, part in enumerate(each)] for each in parts]


def _slots(pool: Pool) -> list[ClassAd]:
    return list(map(unpack, pool.ask(api.SLOTS, api.Nothing())))


def _machines(pool: Pool) -> list[ClassAd]:
    """Each machine's partitionable slot, with lists of what its other slots have, under HTCondor's names."""
    machines: dict[str, list[ClassAd]] = {}
    for ad in _slots(pool):
        machines.setdefault(str(ad.get("Machine")), []).append(ad)
    for whole, *children in machines.values():
        whole["NumDynamicSlots"] = len(children)
        for name in ("Name", "State", "Activity", "Cpus", "Memory", "Disk", "RemoteUser", "EnteredCurrentState"):
            whole[f"Child{name}"] = [child.evaluate(name) for child in children]
    return [slots[0] for slots in machines.values()]


def _masters(pool: Pool) -> list[ClassAd]:
    return [
        ClassAd(
            {"MyType": "DaemonMaster", "Name": ad.get("Machine")} | {n: ad[n] for n in _MASTER_ATTRIBUTES if n in ad}
        )
        for ad in _machines(pool)
    ]


def _queue_ad(pool: Pool, kind: str, name: str, tally: Counter[State], prefix: str = "") -> ClassAd:
    counts = {
        "RunningJobs": tally[State.RUNNING] + tally[State.FINISHED],
        "IdleJobs": tally[State.IDLE],
        "HeldJobs": tally[State.HELD],
    }
    known = {"MyType": kind, "Name": name, "Machine": pool.login.address.host, "MyCurrentTime": int(time.time())}
    return ClassAd(known | {prefix + title: count for title, count in counts.items()})


def _everyones(pool: Pool) -> Counter[State]:
    return Counter(pool.ask(api.SUMMARY, api.Selection(states=frozenset())).pool)


def _schedds(pool: Pool) -> list[ClassAd]:
    return [_queue_ad(pool, "Scheduler", pool.login.address.host, _everyones(pool), "Total")]


def _collectors(pool: Pool) -> list[ClassAd]:
    ad = _queue_ad(pool, "Collector", pool.login.address.host, _everyones(pool))
    ad["HostsTotal"] = len(_slots(pool))
    return [ad]


def _everything(pool: Pool) -> list[ClassAd]:
    return [ad for source in (_collectors, _schedds, _submitters, _masters, _slots) for ad in source(pool)]


def _submitters(pool: Pool) -> list[ClassAd]:
    tallies: dict[str, Counter[State]] = {}
    for cluster in pool.ask(api.SUMMARY, api.Selection(everyone=True, states=IN_QUEUE)).clusters:
        tallies.setdefault(cluster.owner, Counter()).update(cluster.tally)
    return [_queue_ad(pool, "Submitter", owner, tally) for owner, tally in tallies.items()]


_VIEWS: dict[str, tuple[Callable[[Pool], list[ClassAd]], Table]] = {
    "slots": (_slots, status_tables.SLOTS),
    "claimed": (_slots, status_tables.CLAIMED),
    "state": (_slots, status_tables.STATES),
    "server": (_slots, status_tables.SERVERS),
    "compact": (_machines, status_tables.MACHINES),
    "master": (_masters, status_tables.MASTERS),
    "collector": (_collectors, status_tables.COLLECTORS),
    "any": (_everything, status_tables.KINDS),
    "schedd": (_schedds, status_tables.SCHEDDS),
    "submitters": (_submitters, status_tables.SUBMITTERS),
}
