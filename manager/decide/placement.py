"""Whether a job is likely to finish on a machine, and which of several suits it.

A job that would lose its work waits while it would probably waste much of its time. It asks for no more than the pool's
calmest machines can give, and for less the longer it has waited.
"""

import math
from typing import NamedTuple

from fallow.moment import Moment
from manager.decide.fleet import Machine
from manager.decide.forecast import HOUR, Forecast, local_hour
from manager.decide.waiting import Kind

_TRIFLE = 10 / 60
"""Hours of waste that are never worth waiting to avoid."""
_FAIR_SHARE = 0.04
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

    def judge(self, kind: Kind, machine: Machine) -> Suitability:
        if not self._patience:
            return Suitability()
        outlook, dedicated = self._forecast.outlook(machine.id), machine.is_dedicated
        hours = _NIGHT if kind.length is None else kind.length / HOUR
        wasted, share = outlook.waste(self._hour, hours) if hours else (0.0, 0.0)
        risky = kind.length is not None and wasted > _TRIFLE and share > _FAIR_SHARE and share > self._bearable(kind)
        if hours >= _LONG:
            return Suitability(risky, (not dedicated, round(share, 2)))
        return Suitability(risky, (dedicated, round(share * 20), round(outlook.chance(self._hour, _NIGHT), 1)))

    def _bearable(self, kind: Kind) -> float:
        assert kind.length is not None
        waited = max(self._wall - kind.waiting_since, 0.0) / min(self._patience, _WAIT_PER_HOUR * kind.length)
        return _FAIR_SHARE + _NEAR_THE_BEST * self._forecast.least_waste(kind.length / HOUR) + math.pow(waited, 3)
