"""The figures of a trial, as means over its seeds, and a table of several trials."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean, median, quantiles

from msgspec import Struct

from manager.simulator.run import Outcome

_BANDS = {"under 1 h": 1.0, "1 to 6 h": 6.0, "6 to 24 h": 24.0, "over 24 h": math.inf}


class Turnaround(Struct, frozen=True):
    """Hours from submit to end, for the jobs of one length that ended."""

    length: str
    jobs: float
    unfinished: float
    median: float | None
    p95: float | None


class Figures(Struct, frozen=True):
    trial: str
    seeds: int
    asked_cpu_hours: float
    completed_cpu_hours: float
    wasted_cpu_hours: float
    checkpoint_cpu_hours: float
    kwh: float
    wasted_kwh: float
    evictions: float
    held_jobs: float
    turnaround: list[Turnaround]
    preemptions: float
    """They count as evictions too."""
    simulated: bool = True


def figures(trial: str, outcomes: Sequence[Outcome]) -> Figures:
    last = [outcome.samples[-1] for outcome in outcomes]
    return Figures(
        trial=trial,
        seeds=len(outcomes),
        asked_cpu_hours=fmean(each.asked for each in outcomes),
        completed_cpu_hours=fmean(each.completed for each in last),
        wasted_cpu_hours=fmean(each.wasted for each in last),
        checkpoint_cpu_hours=fmean(each.saving for each in last),
        kwh=fmean(each.spent.useful_energy + each.spent.wasted_energy for each in outcomes) / 3.6e6,
        wasted_kwh=fmean(each.spent.wasted_energy for each in outcomes) / 3.6e6,
        evictions=fmean(each.evictions for each in outcomes),
        held_jobs=fmean(each.held for each in outcomes),
        turnaround=list(_turnaround(outcomes)),
        preemptions=fmean(each.preemptions for each in outcomes),
    )


def _turnaround(outcomes: Sequence[Outcome]) -> Iterator[Turnaround]:
    for (name, longest), shortest in zip(_BANDS.items(), (0.0, *_BANDS.values()), strict=False):
        if jobs := [time for each in outcomes for length, time in each.turnaround if shortest <= length < longest]:
            ended = [time for time in jobs if time is not None]
            middle = median(ended) if ended else None
            late = quantiles(ended, n=20, method="inclusive")[-1] if len(ended) > 1 else middle
            yield Turnaround(name, len(jobs) / len(outcomes), (len(jobs) - len(ended)) / len(outcomes), middle, late)


def _amount(value: float | None) -> str:
    return "none" if value is None else f"{value:,.{1 if value < 100 else 0}f}".removesuffix(".0")


def _column(found: Figures) -> dict[str, str]:
    used = found.completed_cpu_hours + found.wasted_cpu_hours + found.checkpoint_cpu_hours or 1.0
    return {
        "CPU hours asked for": _amount(found.asked_cpu_hours),
        "  completed": _amount(found.completed_cpu_hours),
        "  wasted": f"{_amount(found.wasted_cpu_hours)} ({found.wasted_cpu_hours / used:.1%})",
        "  on checkpoints": f"{_amount(found.checkpoint_cpu_hours)} ({found.checkpoint_cpu_hours / used:.1%})",
        "kWh (for nothing)": f"{_amount(found.kwh)} ({_amount(found.wasted_kwh)})",
        "Evictions": _amount(found.evictions),
        "  by preemption": _amount(found.preemptions),
        "Jobs held": _amount(found.held_jobs),
        "Jobs unfinished": _amount(sum(each.unfinished for each in found.turnaround)),
        "Hours to finish, median / 95%": "",
        **{f"  jobs of {each.length}": f"{_amount(each.median)} / {_amount(each.p95)}" for each in found.turnaround},
    }


def table(trials: Sequence[Figures]) -> tuple[list[str], list[list[str]]]:
    columns = list(map(_column, trials))
    titles = ["SIMULATED", *(each.trial for each in trials)]
    return titles, [[name, *(column[name] for column in columns)] for name in columns[0]]
