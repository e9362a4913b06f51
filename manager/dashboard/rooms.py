"""Machines, room by room."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from manager.dashboard.census import Condition, Cpus, Member, cpus_of
from manager.views import Steps

ELSEWHERE = "Other machines"
_LONGEST_NAME = 60


class Room(NamedTuple):
    name: str
    members: list[Member]
    conditions: Counter[Condition]
    cpus: Cpus


def short_name(name: str) -> str:
    """Without the domain. An IP address stays whole."""
    first = name.partition(".")[0]
    return first if first and not first.isdigit() else name


def _in_order(name: str) -> list[str]:
    """So that pc2 comes before pc10."""
    return [part.zfill(20) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", name.casefold()))]


def _stated(member: Member) -> str:
    room = member.ad.evaluate("Room", now=member.seen)
    return " ".join(str(room)[:_LONGEST_NAME].split()) if type(room) in (str, int, float) else ""


def _stem(member: Member) -> str:
    """Machines are mostly numbered within their room."""
    name = short_name(member.name)[:_LONGEST_NAME]
    return stem.rstrip("-_.") if (stem := name.rstrip("0123456789")) != name else ""


def rooms_of(members: list[Member]) -> Steps[list[Room]]:
    """By `Room`, whatever its letter case, or else by a name that machines share but for a number."""
    placed = []
    for member in members:
        placed.append((_in_order(member.name), _stated(member), _stem(member), member))
        yield
    sharing = Counter(stem.casefold() for _, stated, stem, _ in placed if stem and not stated)
    names: dict[str, str] = {}
    grouped: defaultdict[str, list[Member]] = defaultdict(list)
    for _, stated, stem, member in sorted(placed, key=lambda each: each[0]):
        name = stated or (stem if sharing[stem.casefold()] > 1 else ELSEWHERE)
        grouped[names.setdefault(name.casefold(), name)].append(member)
        yield
    return [
        Room(name, grouped[name], Counter(member.condition for member in grouped[name]), cpus_of(grouped[name]))
        for name in sorted(grouped, key=lambda name: (name == ELSEWHERE, _in_order(name)))
    ]
