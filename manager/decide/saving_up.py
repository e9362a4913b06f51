"""Saves up room for a large job whose turn it is, which small jobs would otherwise take a CPU at a time for ever.

Nothing is evicted. The machine refuses the jobs that come after the large one, until enough of its own have ended.
"""

from collections.abc import Callable

from manager.decide.fleet import Fleet, Machine, Saving
from manager.decide.waiting import Kind, Waiting

_SECOND_TRY, _MOST_SPARES = 600.0, 2
"""A machine may have long jobs left, so after each such number of seconds a kind may save up on one more."""


def review(fleet: Fleet, waiting: Waiting, has_hope: Callable[[Kind, list[Machine]], bool]) -> None:
    """Open the machines that are being saved up in vain."""
    for machine, saving in list(fleet.savings.items()):
        if not waiting.has(saving.kind) or not machine.takes_jobs:
            fleet.save_up(machine, None)
        elif saving.checked_ad is not machine.ad:
            saving.checked_ad = machine.ad
            if not has_hope(saving.kind, [machine]):
                fleet.save_up(machine, None)


def _is_due(fleet: Fleet, large: Kind, other: Kind, ahead: int = 0) -> bool:
    """Whether `large` comes before `other`, given its size and the CPUs `ahead` that its owner is saving up already."""
    if large.owner == other.owner:
        return large.turn < other.turn
    return fleet.shares.load_with(large.owner, ahead + (large.cpus - 1) / 2) < fleet.shares.load(other.owner)


def may_begin(fleet: Fleet, large: Kind, other: Kind, now: float) -> bool:
    """Whether one more machine may be saved up for `large`, which `other` is about to overtake."""
    own = [saving for saving in fleet.savings.values() if saving.kind.owner == large.owner]
    since = [saving.since for saving in own if saving.kind is large]
    spares = min(max(int((now - min(since, default=now)) / _SECOND_TRY), 0), _MOST_SPARES)
    ahead = sum(saving.kind.cpus for saving in own[spares:])
    return large.count(len(since)) + spares > len(since) and _is_due(fleet, large, other, ahead)


def refuses(fleet: Fleet, saving: Saving, kind: Kind, rank: float) -> bool:
    """A job that the machine ranks higher is let in."""
    return (
        kind is not saving.kind and bool(saving.kind.size) and rank <= saving.rank and _is_due(fleet, saving.kind, kind)
    )
