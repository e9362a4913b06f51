"""Fair share: how each user stands, and the admin's changes to that."""

from enum import Enum
from typing import Annotated

from msgspec import Meta, Struct

from fallow.wire.api import Caller, Nothing, Route

BEST_PRIORITY = 0.5
"""The real priority of somebody who has used nothing."""
LEAST_FACTOR, LARGEST = 1.0, 1e15


class Standing(Struct, frozen=True):
    user: str
    real_priority: float
    """The CPUs that the user has had, averaged over the past with the half-life. Lower is better."""
    factor: float
    in_use: int
    """CPUs, with those of paused jobs."""
    paused: int
    share: float
    """The CPUs that are the user's due now, which is never more than they have jobs for."""
    is_waiting: bool
    """They have an idle job that some available machine would take if it had room."""
    usage: float
    """CPU seconds, since `began`."""
    began: float | None
    last_used: float | None

    @property
    def effective_priority(self) -> float:
        return self.real_priority * self.factor


class Standings(Struct, frozen=True):
    at: float
    half_life: float
    cpus: int
    """What there is to share."""
    users: list[Standing]
    """The best effective priority first."""
    line: list[str]
    """Those who are waiting, in the order in which they would get the next free CPU."""


class Adjust(Enum):
    FACTOR = "factor"
    PRIORITY = "priority"
    USAGE = "usage"
    BEGAN = "began"
    LAST_USED = "last used"
    RESET_USAGE = "reset usage"
    RESET_ALL = "reset everyone's usage"
    DELETE = "delete"


class Adjustment(Struct, frozen=True):
    what: Adjust
    user: Annotated[str, Meta(max_length=255)] = ""
    value: float = 0.0


STANDINGS = Route("shares", Nothing, Standings)
ADJUST = Route("shares/adjust", Adjustment, Nothing, Caller.ADMIN, limit=4096)
