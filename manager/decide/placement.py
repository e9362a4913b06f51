"""Whether a job is likely to finish on a machine, and which of several suits it. One `Placer` serves one round.

A job that would lose its work waits while it would probably waste much of its time. It asks for no more than the pool's
calmest machines can give, and for less the longer it has waited.
"""

from collections.abc import Collection
from itertools import takewhile
from typing import NamedTuple

from fallow.moment import Moment
from manager.decide.fleet import Machine
from manager.decide.forecast import DAY, HOUR, Forecast, local_hour
from manager.decide.waiting import Kind

_TRIFLE = 10 / 60
"""Hours of waste that are never worth waiting to avoid."""
_SMALL_SHARE = 0.05
_NEAR_THE_BEST = 1.25
_WAIT_PER_HOUR = 10
_LONG, _NIGHT = 4.0, 12.0


class Suitability(NamedTuple):
    risky: bool = False
    order: tuple[float, ...] = ()
    """Less is better."""


class Placer:
    def __init__(self, forecast: Forecast, patience: float, now: Moment) -> None:
        self._forecast, self._patience, self._wall = forecast, patience, now.wall
        self._hour = local_hour(now.wall, now.offset)
        self._by_risk: dict[tuple[float, int], list[tuple[float, Machine]]] = {}

    def judge(self, kind: Kind, machine: Machine) -> Suitability:
        """A job of unknown length may be long, so it prefers what a long one does, but it never waits."""
        if not self._patience:
            return Suitability()
        outlook, dedicated = self._forecast.outlook(machine.id), machine.is_dedicated
        hours = _NIGHT if kind.length is None else kind.length / HOUR
        wasted, share = outlook.waste(self._hour, hours) if hours else (0.0, 0.0)
        risky = kind.length is not None and _risk(wasted, share) > _SMALL_SHARE and share > self._bearable(kind)
        if hours >= _LONG:
            return Suitability(risky, (not dedicated, round(share, 2)))
        return Suitability(risky, (dedicated, round(share * 20), round(outlook.chance(self._hour, _NIGHT), 1)))

    def promising(self, kind: Kind, machines: Collection[Machine]) -> list[Machine]:
        """Those that are not risky for a kind that has a length. Kinds of one length share the work."""
        assert kind.length is not None
        if (risks := self._by_risk.get(key := (kind.length, id(machines)))) is None:
            outlook, hours = self._forecast.outlook, kind.length / HOUR
            risks = [(_risk(*outlook(each.id).waste(self._hour, hours)), each) for each in machines if each.open]
            risks = self._by_risk[key] = sorted(risks, key=lambda each: each[0])
        bearable = self._bearable(kind) if risks else 0.0
        return [machine for _, machine in takewhile(lambda each: each[0] <= bearable, risks)]

    def _bearable(self, kind: Kind) -> float:
        assert kind.length is not None
        waited = max(self._wall - kind.waiting_since, 0.0) / min(self._patience, _WAIT_PER_HOUR * kind.length)
        least, _ = self._forecast.least_waste(kind.length / HOUR)
        return _SMALL_SHARE + _NEAR_THE_BEST * least + waited**3

    def has_choices(self, kind: Kind) -> bool:
        """Whether desktops would suit it on most days."""
        return not kind.length or self._forecast.least_waste(kind.length / HOUR).on_most_days <= 2 * _SMALL_SHARE

    def can_give_way(self, kind: Kind) -> bool:
        """To a job that has no such choices. It does so for a day at most."""
        if not self._patience or not self._forecast.has_desktops or not self.has_choices(kind):
            return False
        longest = min(self._patience, DAY, max(_WAIT_PER_HOUR * (kind.length or 0.0), HOUR))
        return self._wall - kind.waiting_since < longest


def _risk(wasted: float, share: float) -> float:
    return share if wasted > _TRIFLE else 0.0
