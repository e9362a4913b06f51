"""Fair share: how each user stands, and the admin's changes to that."""

from collections.abc import Callable
from enum import Enum

from msgspec import Struct

from fallow.wire.api import Caller, Nothing, Route

BEST_PRIORITY = 0.5
"""The real priority of somebody who has used nothing."""
_LONGEST_NAME = 255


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


_RANGES = {
    Adjust.FACTOR: ("A priority factor", 1, 1e15),
    Adjust.PRIORITY: ("A real priority", BEST_PRIORITY, 1e15),
    Adjust.USAGE: ("Usage", 0, 1e15),
    Adjust.BEGAN: ("A time", 0, 1e10),
    Adjust.LAST_USED: ("A time", 0, 1e10),
}


class Adjustment(Struct, frozen=True):
    what: Adjust
    user: str = ""
    value: float = 0.0

    def problem(self) -> str | None:
        is_name = self.user.partition("@")[0] and len(self.user) <= _LONGEST_NAME and self.user.isprintable()
        if self.what is not Adjust.RESET_ALL and not is_name:
            return f"{self.user[:_LONGEST_NAME]!r} cannot be a user's name."
        if self.what in _RANGES:
            title, least, most = _RANGES[self.what]
            if not least <= self.value <= most:
                return f"{title} must be from {least:g} to {most:g}, not {self.value:g}."
        return None


class Adjusted(Struct, frozen=True):
    stranger: str | None = None
    """The user's name, if the pool had never heard of them."""


def user_named(name: str, is_known: Callable[[str], bool]) -> str:
    """HTCondor's commands put a domain after every name. Here a name has one only if it was given one."""
    return name if is_known(name) else name.rpartition("@")[0] or name


STANDINGS = Route("shares", Nothing, Standings)
ADJUST = Route("shares/adjust", Adjustment, Adjusted, Caller.ADMIN, limit=4096)
