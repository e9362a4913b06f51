"""`condor_status`: the pool's slots."""

import sys
import time
from collections import Counter

from fallow.classad import ClassAd, is_true
from fallow.client.eventlog import duration
from fallow.client.pool import find_pool
from fallow.command import one_line
from fallow.condor import printing
from fallow.condor.flags import Command, CommandLine, Flag
from fallow.condor.selecting import CONSTRAINT, constraint_of, expression
from fallow.errors import FallowError
from fallow.wire import api
from fallow.wire.ads import unpack

_COLUMNS = {"Total": 5, "Owner": 5, "Claimed": 7, "Unclaimed": 9, "Matched": 7, "Preempting": 10}
_COLUMNS |= {"Drain": 6, "Backfill": 8, "BkIdle": 6}

_COMMAND = Command(
    "condor_status",
    "[SLOT | MACHINE]...",
    "Show the pool's slots, or those named.",
    (
        CONSTRAINT,
        Flag("total", 1, "only the totals"),
        Flag("available", 2, "only slots that can take a job"),
        Flag("startd", 4, "machines' slots (the default)"),
        *printing.FLAGS,
    ),
)


def main() -> int:
    return _COMMAND.run(_run, sys.argv[1:])


def _run(line: CommandLine) -> int:
    constraint, names = expression(constraint_of(line) or "true"), {word.lower() for word in line.words}
    slots = list(map(unpack, find_pool().ask(api.SLOTS, api.Nothing())))
    if unknown := names.difference(*map(_names_of, slots)):
        raise FallowError(f"unknown host {', '.join(sorted(unknown))}")
    ads = [
        ad
        for ad in slots
        if is_true(constraint.evaluate(ad))
        and (not names or names & _names_of(ad))
        and (not line.has("available") or (ad.get("State") == "Unclaimed" and ad.get("Cpus")))
    ][: line.count("limit")]
    if printing.wants_ads(line):
        printing.print_ads(line, ads)
    elif ads:
        if not line.has("total"):
            _print_slots(ads)
        _print_totals(ads)
    return 0


def _names_of(ad: ClassAd) -> set[str]:
    machine = str(ad.get("Machine")).lower()
    return {str(ad.get("Name")).lower(), machine, machine.partition(".")[0]}


def _number(ad: ClassAd, name: str) -> float:
    return value if isinstance(value := ad.get(name), int | float) else 0


def _print_slots(ads: list[ClassAd]) -> None:
    rows = [["Name", "OpSys     ", "Arch  ", "State    ", "Activity", "LoadAv", "Mem ", " ActvtyTime"]]
    for ad in ads:
        words = [str(ad.get(name, "")) for name in ("Name", "OpSys", "Arch", "State", "Activity")]
        since = duration(time.time() - _number(ad, "EnteredCurrentActivity"), "+")
        rows.append([*words, f"{_number(ad, 'LoadAvg'):.3f}", str(_number(ad, "Memory")), since])
    rows[0][6] = rows[0][6].ljust(max(len(row[6]) for row in rows))
    heading, *lines = printing.aligned(rows, right=(5, 6, 7))
    print(heading, "", *lines, sep="\n")


def _print_totals(ads: list[ClassAd]) -> None:
    platforms: dict[str, Counter[str]] = {}
    for ad in ads:
        states = platforms.setdefault(one_line(f"{ad.get('Arch')}/{ad.get('OpSys')}"), Counter())
        states.update(["Total", str(ad.get("State"))])
    width = max(map(len, platforms)) + 2

    def row(title: str, states: Counter[str]) -> str:
        return " ".join([title.rjust(width), *(f"{states[name]:{size}}" for name, size in _COLUMNS.items())])

    print("", " ".join([" " * width, *(name.rjust(size) for name, size in _COLUMNS.items())]), "", sep="\n")
    print(*(row(*platform) for platform in sorted(platforms.items())), sep="\n")
    print("", row("Total", sum(platforms.values(), Counter())), sep="\n")
