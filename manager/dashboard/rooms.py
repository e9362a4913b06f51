"""Machines, room by room."""

import re
from collections import Counter, defaultdict
from string import digits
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
    labels: dict[str, str]
    """By machine."""


def _short(name: str) -> str:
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
    name = _short(member.name)[:_LONGEST_NAME]
    return stem.rstrip("-_.") if (stem := name.rstrip(digits)) != name else ""


def _labels(members: list[Member]) -> dict[str, str]:
    """Only the numbers, if the names differ in nothing else."""
    labels = {member.name: _short(member.name) for member in members}
    stems = {label.rstrip(digits) for label in labels.values()}
    if len(labels) > 1 and len(stems) == 1 and stems.isdisjoint(labels.values()):
        [stem] = stems
        labels = {name: label.removeprefix(stem) for name, label in labels.items()}
    return labels if len(set(labels.values())) == len(labels) else {name: name for name in labels}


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
    rooms = []
    for name in sorted(grouped, key=lambda name: (name == ELSEWHERE, _in_order(name))):
        here = grouped[name]
        rooms.append(Room(name, here, Counter(member.condition for member in here), cpus_of(here), _labels(here)))
        yield
    return rooms
