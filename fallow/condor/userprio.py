"""`condor_userprio`: users' priorities and usage, and the admin's changes to them."""

import sys
import time
from collections.abc import Callable
from typing import NamedTuple

from fallow.classad import ClassAd, is_true
from fallow.client import sharing
from fallow.client.eventlog import duration
from fallow.client.pool import Pool
from fallow.command import one_line
from fallow.condor import columns, printing
from fallow.condor.flags import Command, CommandLine, Flag
from fallow.condor.selecting import CONSTRAINT, QUEUE_FLAGS, constraint_of, expression, pool_of
from fallow.errors import FallowError
from fallow.wire import api
from fallow.wire.ads import unpack
from fallow.wire.shares import STANDINGS, Adjust, Adjustment, Standing, Standings, user_named

_DAY, _HOUR = 86400, 3600


class _Edit(NamedTuple):
    flag: Flag
    what: Adjust
    done: str


def _edit(name: str, help: str, values: str, what: Adjust, done: str) -> _Edit:
    return _Edit(Flag(name, 3 if name == "delete" else len(name), help, tuple(values.split())), what, done)


_EDITS = (
    _edit("setfactor", "set a priority factor", "USER N", Adjust.FACTOR, "The priority factor of {} was set to {:f}"),
    _edit("setprio", "set a real priority", "USER N", Adjust.PRIORITY, "The priority of {} was set to {:f}"),
    _edit("setaccum", "set total usage", "USER SECONDS", Adjust.USAGE, "The Accumulated Usage of {} was set to {:f}"),
    _edit("setbegin", "set the first use", "USER TIME", Adjust.BEGAN, "The Begin Usage Time of {} was set to {:.0f}"),
    _edit("setlast", "set the last use", "USER TIME", Adjust.LAST_USED, "The Last Usage Time of {} was set to {:.0f}"),
    _edit("resetusage", "set total usage to 0", "USER", Adjust.RESET_USAGE, "The accumulated usage of {} was reset"),
    _edit("resetall", "do that for everyone", "", Adjust.RESET_ALL, "The accumulated usage was reset for all users"),
    _edit("delete", "forget a user", "USER", Adjust.DELETE, "The accountant record named {} was deleted"),
)

_COMMAND = Command(
    "condor_userprio",
    "[USER]...",
    "Show the priorities and the usage of those who have used the pool in the last day, or of those named.",
    (
        Flag("all", 3, "all the columns"),
        Flag("allusers", 4, "everyone who has ever used the pool"),
        Flag("activefrom", 2, "those who have used it since this day", ("MONTH", "DAY", "YEAR")),
        Flag("priority", 4, "the columns about priority"),
        Flag("usage", 2, "the columns about usage"),
        Flag("most", 2, "the usual columns"),
        Flag("getreslist", 6, "list the slots that a user has", ("USER",)),
        Flag("flat", 2, "accepted: there are no accounting groups", aliases=("hi|erarchical", "grouporder")),
        Flag("modular", 3, "accepted: each user has an ad"),
        Flag("negotiator", 3, "accepted: the manager answers", aliases=("col|lector",)),
        CONSTRAINT,
        *printing.FLAGS,
        *(edit.flag for edit in _EDITS),
        *QUEUE_FLAGS,
    ),
    details="A lower priority is better. The effective priority is the real one times the factor, and users share the "
    "pool in inverse proportion to it. Only the pool's admins may set, reset or delete. A USER may be followed by "
    "@DOMAIN, and a TIME is in seconds since 1970.",
)


def main() -> int:
    return _COMMAND.run(_run, sys.argv[1:])


def _run(line: CommandLine) -> int:
    if name := line.one_of(*(edit.flag.name for edit in _EDITS)):
        _change(line, next(edit for edit in _EDITS if edit.flag.name == name))
    elif user := line.last("getreslist"):
        _print_slots(pool_of(line), user)
    else:
        _show(line)
    return 0


def _change(line: CommandLine, edit: _Edit) -> None:
    values = line.values(edit.flag.name)
    if line.words or len(values) > len(edit.flag.values):
        raise FallowError(f"Give one change at a time: condor_userprio {edit.flag.usage}")
    try:
        change = Adjustment(edit.what, "".join(values[:1]), float(values[1]) if values[1:] else 0.0)
    except ValueError:
        raise FallowError(f"-{edit.flag.name} needs a number after the user, not {values[1]!r}.") from None
    sharing.adjust(pool_of(line), change)
    print(one_line(edit.done.format(change.user, change.value)))


def _show(line: CommandLine) -> None:
    constraint, since = expression(constraint_of(line) or "true"), _active_from(line)
    standings = pool_of(line).ask(STANDINGS, api.Nothing())
    since = int(standings.at) - _DAY if since is None else since
    users = sharing.named(standings, line.words)
    users = [each for each in users if each.in_use or each.is_waiting or (each.last_used or 0) >= since]
    users = [each for each in users if is_true(constraint.evaluate(_ad(each, standings)))][: printing.limit_of(line)]
    if printing.wants_ads(line):
        printing.print_ads(line, (_ad(each, standings) for each in users))
    else:
        printing.print_lines(line, _table(line, users, standings.at, since))


def _active_from(line: CommandLine) -> int | None:
    if not (words := line.values("activefrom")[-3:]):
        return 0 if line.has("allusers") or line.words else None
    try:
        return max(int(time.mktime(time.strptime(" ".join(words), "%m %d %Y"))), 0)
    except (ValueError, OverflowError):
        raise FallowError(f"-activefrom needs a date such as 9 30 2026, not {' '.join(words)}.") from None


def _ad(user: Standing, standings: Standings) -> ClassAd:
    return ClassAd(
        {
            "MyType": "Accounting",
            "Name": user.user,
            "IsAccountingGroup": False,
            "AccountingGroup": "<none>",
            "Priority": user.effective_priority,
            "RealPriority": user.real_priority,
            "PriorityFactor": user.factor,
            "ResourcesUsed": user.in_use,
            "WeightedResourcesUsed": float(user.in_use),
            "AccumulatedUsage": user.usage,
            "WeightedAccumulatedUsage": user.usage,
            "BeginUsageTime": int(user.began or 0),
            "LastUsageTime": int(user.last_used or 0),
            "LastUpdate": int(standings.at),
            "SubmitterLimit": user.share,
            "SubmitterShare": user.share / max(standings.cpus, 1),
            "Ceiling": -1,
            "Floor": 0,
        }
    )


class _Column(NamedTuple):
    top: str
    bottom: str
    views: str
    """The flags that show it, beside -all."""
    cell: Callable[[Standing], str]
    total: str = ""


def _date(when: float | None) -> str:
    return time.strftime("%m/%d/%Y %H:%M", time.localtime(when)).removeprefix("0") if when else ""


def _table(line: CommandLine, users: list[Standing], now: float, since: int) -> list[str]:
    def ago(when: float | None) -> str:
        return "" if not when else "<now>" if now - when < 60 else duration(now - when, "+")[:-3]

    in_use, hours = str(sum(each.in_use for each in users)), f"{sum(each.usage for each in users) / _HOUR:.2f}"
    every = (
        _Column(" Effective  ", "  Priority  ", "priority most", lambda it: f"{it.effective_priority:.2f}"),
        _Column("  Real  ", "Priority", "priority", lambda it: f"{it.real_priority:.2f}"),
        _Column("Priority ", " Factor  ", "priority most", lambda it: f"{it.factor:.2f}"),
        _Column("Wghted", "In Use", "usage most", lambda it: str(it.in_use), in_use),
        _Column("Total Usage ", "(wghted-hrs)", "usage most", lambda it: f"{it.usage / _HOUR:.2f}", hours),
        _Column("     Usage      ", "   Start Time   ", "usage", lambda it: _date(it.began)),
        _Column("      Last      ", "   Usage Time   ", "usage", lambda it: _date(it.last_used), _date(since)),
        _Column("Time Since", "Last Usage", "most", lambda it: ago(it.last_used), ago(since)),
        _Column("Submitter", " Ceiling ", "most", lambda it: ""),
    )
    views = {view for view in ("priority", "usage", "most") if line.has(view)} or {"most"}
    shown = [column for column in every if line.has("all") or views & set(column.views.split())]
    rows = [
        ["", *(column.top for column in shown)],
        ["User Name", *(column.bottom for column in shown)],
        *([one_line(each.user), *(column.cell(each) for column in shown)] for each in users),
        [f"Number of users: {len(users)}", *(column.total for column in shown)],
    ]
    rule = ["-" * max(map(len, cells)) for cells in zip(*rows, strict=True)]
    lines = printing.aligned([*rows[:2], rule, *rows[2:-1], rule, rows[-1]], right=range(1, len(rule)))
    return [f"Last Priority Update: {columns.date(now)}", *lines]


def _print_slots(pool: Pool, name: str) -> None:
    ads = list(map(unpack, pool.ask(api.SLOTS, api.Nothing())))
    user = user_named(name, lambda each: any(ad.get("RemoteUser") == each for ad in ads))
    slots = [
        (one_line(str(ad.get("Name"))), printing.number(ad, "JobStart")) for ad in ads if ad.get("RemoteUser") == user
    ]
    print("Resource Name                    Start Time   Match Time")
    print("-------------                    ----------   ----------")
    for slot, start in slots:
        print(f"{slot:<30} {columns.date(start):>12} {columns.elapsed(time.time() - start)}")
    print(f"-------------                   ------------  ------------\nNumber of Resources Used: {len(slots)}")
