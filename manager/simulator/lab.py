"""A modelled lab: its file, and the scenario that a seed draws from it."""

import random
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from fallow.errors import FallowError
from manager.simulator.scenario import DAY, HOUR, WEEK, Arrival, Host, Scenario

CAMPUS = Path(__file__).with_name("campus.toml")
_MONDAY = 1_799_020_800.0
_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_DAY = f"(?:{'|'.join(_DAYS)})"
_MOST_MACHINE_WEEKS, _MOST_JOBS = 200_000, 2_000_000

Days = Annotated[str, Meta(pattern=f"(?i)^{_DAY}(?:-{_DAY})?$")]
Chance = Annotated[float, Meta(ge=0, le=1)]
Time = Annotated[float, Meta(ge=0, le=24)]
WholeHour = Annotated[int, Meta(ge=0, le=24)]
Length = Annotated[float, Meta(ge=0.01, le=8760)]
Weeks = Annotated[int, Meta(ge=1, le=52)]
Amount = Annotated[int, Meta(ge=1, le=100_000)]


class _Part(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            if isinstance(span := getattr(self, name), tuple) and span[0] > span[1]:
                raise ValueError(f"`{name}` ends before it begins. Split a time that passes midnight in two")


class Hourly(_Part, frozen=True):
    days: Days
    hours: tuple[WholeHour, WholeHour]
    chance: Chance


class Daily(_Part, frozen=True):
    days: Days
    arrives: tuple[Time, Time]
    leaves: tuple[Time, Time]
    chance: Chance

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.leaves[0] < self.arrives[1]:
            raise ValueError("`leaves` begins before `arrives` ends")


class Group(_Part, frozen=True):
    name: str
    count: Amount
    cpus: Annotated[int, Meta(ge=1, le=256)] = 1
    days_between_reboots: Annotated[float, Meta(ge=0.1, le=100_000)] | None = None
    policy: str = ""
    hourly: list[Hourly] = []
    daily: list[Daily] = []


class Lengths(_Part, frozen=True):
    hours: tuple[Length, Length]
    share: Annotated[float, Meta(gt=0, le=100)]


class Work(_Part, frozen=True):
    weeks: Weeks
    days: Days
    hours: tuple[Time, Time]
    load: Annotated[float, Meta(gt=0, le=10)]
    lengths: Annotated[list[Lengths], Meta(min_length=1)]
    users: Amount = 20
    cluster_size: Amount = 10
    spread: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    states_runtime: bool = False


class Lab(_Part, frozen=True):
    weeks: Weeks
    machines: Annotated[list[Group], Meta(min_length=1)]
    work: Work
    learning_weeks: Annotated[int, Meta(ge=0, le=52)] = 4


def read(path: Path) -> Lab:
    try:
        lab = msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), Lab)
    except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise FallowError(
            f"{path}: {error}. `fallow-manager simulate --print-lab` gives a file to start from."
        ) from error
    if lab.work.weeks > lab.weeks:
        raise FallowError(f"{path}: work arrives for {lab.work.weeks} weeks, but the run lasts {lab.weeks}.")
    if sum(group.count for group in lab.machines) * (lab.learning_weeks + lab.weeks) > _MOST_MACHINE_WEEKS:
        raise FallowError(
            f"{path}: machines times weeks may come to {_MOST_MACHINE_WEEKS:,}. Model a part of the pool."
        )
    return lab


def _midnights(days: str, start: float, weeks: int) -> list[float]:
    first, last = (_DAYS.index(name.lower()) for name in (days[:3], days[-3:]))
    return [start + day * DAY for day in range(7 * weeks) if (day - first) % 7 <= (last - first) % 7]


def _visits(group: Group, weeks: int, dice: random.Random) -> Iterator[tuple[float, float]]:
    for hourly in group.hourly:
        for midnight in _midnights(hourly.days, _MONDAY, weeks):
            taken = (hour for hour in range(*hourly.hours) if dice.random() < hourly.chance)
            yield from ((midnight + hour * HOUR, midnight + (hour + 1) * HOUR) for hour in taken)
    for daily in group.daily:
        for midnight in _midnights(daily.days, _MONDAY, weeks):
            if dice.random() < daily.chance:
                yield midnight + dice.uniform(*daily.arrives) * HOUR, midnight + dice.uniform(*daily.leaves) * HOUR


def _host(group: Group, number: int, weeks: int, dice: random.Random) -> Host:
    visits: list[tuple[float, float]] = []
    for start, end in sorted(_visits(group, weeks, dice)):
        if visits and start <= visits[-1][1]:
            visits[-1] = visits[-1][0], max(end, visits[-1][1])
        else:
            visits.append((start, end))
    reboots, time = [], _MONDAY
    while group.days_between_reboots and time < _MONDAY + weeks * WEEK:
        reboots.append(time := time + dice.expovariate(1 / (group.days_between_reboots * DAY)))
    return Host(f"{group.name}{number}", group.cpus, group.policy, visits, reboots)


def _arrivals(work: Work, hosts: list[Host], opens: float, dice: random.Random) -> Iterator[Arrival]:
    closes, midnights, jobs = opens + work.weeks * WEEK, _midnights(work.days, opens, work.weeks), 0
    wanted = work.load * sum(
        host.cpus * (closes - opens - sum(max(min(end, closes) - max(start, opens), 0) for start, end in host.visits))
        for host in hosts
    )
    while wanted > 0:
        if (jobs := jobs + work.cluster_size) > _MOST_JOBS:
            raise FallowError(f"This lab has more than {_MOST_JOBS:,} jobs. Lower its load, or model a part of it.")
        [lengths] = dice.choices(work.lengths, [each.share for each in work.lengths])
        expected = dice.uniform(*lengths.hours) * HOUR
        runtimes = [expected * dice.uniform(1 - work.spread, 1 + work.spread) for _ in range(work.cluster_size)]
        time, owner = dice.choice(midnights) + dice.uniform(*work.hours) * HOUR, f"user{dice.randrange(work.users)}"
        yield Arrival(time, owner, round(expected) if work.states_runtime else None, runtimes)
        wanted -= sum(runtimes)


def draw(lab: Lab, seed: int) -> Scenario:
    dice, weeks, opens = random.Random(seed), lab.learning_weeks + lab.weeks, _MONDAY + lab.learning_weeks * WEEK
    groups = [group for group in lab.machines for _ in range(group.count)]
    hosts = [_host(group, number, weeks, dice) for number, group in enumerate(groups, 1)]
    dice.shuffle(hosts)  # among equals the matcher takes the first, which must not favour a group
    return Scenario(hosts, sorted(_arrivals(lab.work, hosts, opens, dice)), _MONDAY, opens, opens + lab.weeks * WEEK)
