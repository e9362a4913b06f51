"""What happens to a pool, whatever its policy. Times are seconds since 1970."""

from dataclasses import dataclass
from typing import NamedTuple

from manager.decide.forecast import DAY as DAY
from manager.decide.forecast import HOUR as HOUR

MINUTE, WEEK = 60, 7 * DAY


class Host(NamedTuple):
    name: str
    cpus: int
    policy: str
    """Configuration that is read after the one on trial."""
    visits: list[tuple[float, float]]
    """When the owner is there, in order."""
    reboots: list[float]


class Arrival(NamedTuple):
    time: float
    owner: str
    stated: int | None
    """The `expected_runtime`."""
    runtimes: list[float]
    """Of each job."""
    cpus: int = 1
    can_resume: bool = False


@dataclass(frozen=True)
class Scenario:
    hosts: list[Host]
    arrivals: list[Arrival]
    begins: float
    opens: float
    """Until then the pool only learns."""
    ends: float
    offset: int = 0
    """Of local time."""
