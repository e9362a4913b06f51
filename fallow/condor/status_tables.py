"""The layouts of condor_status. The spaces in a heading give its column HTCondor's least width."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from fallow.classad import ClassAd
from fallow.client.eventlog import duration
from fallow.condor.printing import aligned, number

Cell = Callable[[ClassAd], str]
_BUSY_SPAN = 20
"""Minutes over which the rate of job starts is taken."""


class Table(NamedTuple):
    columns: Mapping[str, Cell]
    right: Iterable[int]
    totals: Callable[[Sequence[ClassAd]], Iterable[str]] = lambda ads: ()


def listing(table: Table, ads: Sequence[ClassAd]) -> list[str]:
    rows = [[cell(ad) for cell in table.columns.values()] for ad in ads]
    headings = [
        heading.ljust(max(map(len, cells))) if heading.endswith(" ") else heading
        for heading, cells in zip(table.columns, zip(*rows, strict=True), strict=True)
    ]
    heading, *lines = aligned([headings, *rows], table.right)
    return [heading, "", *lines]


def _text(name: str) -> Cell:
    return lambda ad: str(ad.get(name, "[???]"))


def _figure(name: str, form: str = ".0f", unit: int = 1) -> Cell:
    return lambda ad: format(number(ad, name) / unit, form)


def _since(name: str) -> Cell:
    return lambda ad: duration(time.time() - number(ad, name), "+")


def _platform(ad: ClassAd) -> str:
    return f"{ad.get('Arch')}/{ad.get('OpSys')}"


def _short_platform(ad: ClassAd) -> str:
    return f"{str(ad.get('Arch')).replace('X86_64', 'x64')}/{ad.get('OpSysAndVer')}"


def _totals(
    group: Cell, titles: Sequence[str], count: Callable[[ClassAd], Mapping[str, float]], ads: Sequence[ClassAd]
) -> Iterator[str]:
    """A row of sums for each group of ads, and one for them all."""
    groups: dict[str, Counter[str]] = {}
    overall: Counter[str] = Counter()
    for ad in ads:
        for sums in (overall, groups.setdefault(group(ad), Counter())):
            sums.update(count(ad))

    def row(name: str, sums: Counter[str]) -> list[str]:
        return [f"  {name}", *(_sum(sums, title.strip()) for title in titles)]

    rows = [[" " * 14, *titles], *(row(*each) for each in sorted(groups.items())), row("Total", overall)]
    heading, *lines, last = aligned(rows, range(len(titles) + 1))
    yield from ("", heading, "", *lines, "", last)


def _sum(sums: Counter[str], title: str) -> str:
    return f"{sums[title] / sums['Machines']:.3f}" if title == "AvgLoadAvg" else f"{sums[title]:.0f}"


def _states(states: Iterable[object]) -> Counter[str]:
    return Counter(title for state in states for title in ("Total", str(state).replace("Drained", "Drain")))


def _own_state(ad: ClassAd) -> Counter[str]:
    return _states([ad.get("State")])


def _machine_states(ad: ClassAd) -> Counter[str]:
    """A partitionable slot with nothing left is not counted."""
    return _states([*ad["ChildState"], *[ad.get("State")] * bool(number(ad, "Cpus") or not ad["ChildState"])])


def _amounts(ad: ClassAd) -> dict[str, float]:
    return {
        "Machines": 1,
        "Avail": ad.get("State") in ("Claimed", "Unclaimed"),
        "Memory": number(ad, "Memory"),
        "Disk": number(ad, "Disk"),
        "MIPS": number(ad, "Mips"),
        "KFLOPS": number(ad, "KFlops"),
        "AvgLoadAvg": number(ad, "LoadAvg"),
    }


def _state_code(ad: ClassAd) -> str:
    """The first letters of the state and the activity, or a star where the machine's slots differ."""
    letters = ({str(each)[0] for each in ad[f"Child{name}"] or [ad.get(name)]} for name in ("State", "Activity"))
    state, activity = (each.pop() if len(each) == 1 else "*" for each in letters)
    return state + activity.lower()


def _start_rate(ad: ClassAd) -> str:
    starts = [when for when in ad["ChildEnteredCurrentState"] if when and time.time() - when < _BUSY_SPAN * 60]
    return f"{len(starts) / _BUSY_SPAN:.2f}"


def _jobs_table(prefix: str, titles: Sequence[str]) -> Table:
    names = [f"{prefix}{kind}Jobs" for kind in ("Running", "Idle", "Held")]
    counts = dict(zip(("RunningJobs", "  IdleJobs", "  HeldJobs"), map(_figure, names), strict=True))
    return Table(
        {"Name": _text("Name"), "Machine": _text("Machine"), **counts},
        (2, 3, 4),
        partial(_totals, _text("Name"), titles, lambda ad: {name: number(ad, name) for name in names}),
    )


_RARE_STATES = (" Drain", "Backfill", "BkIdle")
_BY_STATE = ("Total", "Owner", "Claimed", "Unclaimed", "Matched", "Preempting", *_RARE_STATES)
_SYSTEM = {"Name": _text("Name"), "OpSys      ": _text("OpSys"), "Arch  ": _text("Arch")}
_LOAD = _figure("LoadAvg", ".3f")
_SPEEDS = ("        MIPS", "      KFLOPS")

SLOTS = Table(
    {
        "Name": _text("Name"),
        "OpSys     ": _text("OpSys"),
        "Arch  ": _text("Arch"),
        "State    ": _text("State"),
        "Activity": _text("Activity"),
        "LoadAv": _LOAD,
        "Mem ": _figure("Memory"),
        " ActvtyTime": _since("EnteredCurrentActivity"),
    },
    (5, 6, 7),
    partial(_totals, _platform, _BY_STATE, _own_state),
)
CLAIMED = Table(
    {**_SYSTEM, "LoadAv": _LOAD, "RemoteUser": _text("RemoteUser"), "ClientMachine": _text("ClientMachine")},
    (3,),
    partial(_totals, _platform, ("Machines", *_SPEEDS, "  AvgLoadAvg"), _amounts),
)
STATES = Table(
    {
        "Name": _text("Name"),
        "Cpu": _figure("Cpus"),
        " Mem ": _figure("Memory"),
        "LoadAv": _LOAD,
        " KbdIdle   ": lambda ad: duration(number(ad, "KeyboardIdle"), "+"),
        "State     ": _text("State"),
        " StateTime ": _since("EnteredCurrentState"),
        "Activ ": _text("Activity"),
        " ActvtyTime": _since("EnteredCurrentActivity"),
    },
    (1, 2, 3, 4, 6, 8),
    partial(
        _totals,
        _text("Activity"),
        ("Total", "Owner", "Unclaimed", "Claimed", "Preempting", "Matched", *_RARE_STATES),
        _own_state,
    ),
)
SERVERS = Table(
    {
        **_SYSTEM,
        "LoadAv": _LOAD,
        "Memory  ": _figure("Memory"),
        "Disk     ": _figure("Disk"),
        "Mips   ": _text("Mips"),
        "KFlops   ": _text("KFlops"),
    },
    range(3, 8),
    partial(_totals, _platform, ("Machines", "Avail", "     Memory", "       Disk", *_SPEEDS), _amounts),
)
MACHINES = Table(
    {
        "Machine": _text("Machine"),
        "Platform": _short_platform,
        "Slots": _figure("NumDynamicSlots"),
        "Cpus": _figure("TotalSlotCpus"),
        "Gpus": _figure("TotalGPUs"),
        " TotalGb": _figure("TotalSlotMemory", ".2f", 1024),
        "FreCpu": _figure("Cpus"),
        " FreeGb": _figure("Memory", ".2f", 1024),
        " CpuLoad": lambda ad: f"{number(ad, 'TotalLoadAvg') / max(number(ad, 'TotalCpus'), 1):.2f}",
        "ST": _state_code,
        "Jobs/Min": _start_rate,
        "MaxSlotGb": lambda ad: f"{max(ad['ChildMemory']) / 1024:.2f}" if ad["ChildMemory"] else "*",
    },
    (*range(2, 9), 10, 11),
    partial(_totals, _short_platform, _BY_STATE, _machine_states),
)
MASTERS = Table(
    {
        "Name": _text("Name"),
        "Version       ": lambda ad: str(ad.get("CondorVersion")).removeprefix("$CondorVersion: ").partition(" ")[0],
        "Cpus": _figure("DetectedCpus"),
        "  Memory  ": lambda ad: f"{number(ad, 'DetectedMemory') / 1024:.1f} GB",
        "   Uptime    ": _since("DaemonStartTime"),
    },
    (2, 3, 4),
)
COLLECTORS = Table(
    {name: _text(name) for name in ("Name", "Machine", "RunningJobs", "IdleJobs", "HostsTotal")}, (2, 3, 4)
)
KINDS = Table(
    {
        "MyType            ": _text("MyType"),
        "TargetType        ": lambda ad: str(ad.get("TargetType")),
        "Name": _text("Name"),
    },
    (),
)
SCHEDDS = _jobs_table("Total", (" TotalRunningJobs", "     TotalIdleJobs", "     TotalHeldJobs"))
SUBMITTERS = _jobs_table("", ("RunningJobs", "  IdleJobs", "  HeldJobs"))
