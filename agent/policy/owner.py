"""What the owner's choices mean at one moment. They are applied beside the admin's policy, and can only say no."""

import math
from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from agent.policy.choices import Choices, Limits
from fallow.policy.slot import LONGEST_OWNER_PAUSE, Cause, Slot
from fallow.wire.jobs import Activity, Resources

REST = 300.0
"""How long a machine takes no jobs after its owner has stopped them."""
_DEFAULTS = Choices()
LOCKABLE = frozenset({*Choices.__struct_fields__, "snooze"})


class Kind(Enum):
    SNOOZE = "snooze"
    DRAIN = "drain"
    STOP = "stop"


class Break(Struct, frozen=True):
    """Stored. Its times are dates, since it lasts through sleep and restarts."""

    kind: Kind
    began: float
    seconds: float | None

    def end(self, limits: Limits) -> float:
        """Under the admin's limits as they are now."""
        if "snooze" in limits.locked:
            return -math.inf
        return self.began + min(self.seconds or math.inf, limits.longest_snooze or math.inf)


class Scene(NamedTuple):
    wall: float
    hour_of_week: int
    idle: float
    on_battery: bool = False
    busy_program: str | None = None


class Verdict(NamedTuple):
    reason: str = ""
    """Why no job may start, if none may."""
    pauses: bool = False
    evicts: bool = False

    def attributes(self) -> dict[str, bool | str]:
        return {
            "OwnerAllowsStart": not self.reason,
            "OwnerPauses": self.pauses,
            "OwnerEvicts": self.evicts,
            "OwnerReason": self.reason,
        }


def allowed(choices: Choices, limits: Limits) -> Choices:
    return replace(choices, **{name: getattr(_DEFAULTS, name) for name in limits.locked - {"snooze"}})


def offer(choices: Choices, limits: Limits, free_disk: int) -> Resources:
    """What the machine gives in all, with `free_disk` KiB free."""
    return Resources(
        min(choices.cores or limits.cores, limits.cores),
        min(choices.memory or limits.memory, limits.memory),
        max(free_disk - max(choices.free_disk, limits.free_disk) * 1024, 0),
    )


def judge(choices: Choices, current: Break | None, limits: Limits, scene: Scene) -> Verdict:
    """The strictest choice decides. Jobs leave at once if it is known that they would wait long."""
    left = current.end(limits) - scene.wall if current else 0.0
    kind = current.kind if current and left > 0 else None
    if kind is Kind.STOP:
        return Verdict("you stopped the jobs", pauses=True, evicts=True)
    if kind is Kind.SNOOZE and left > LONGEST_OWNER_PAUSE:
        return Verdict("you snoozed it", pauses=True, evicts=True)
    if choices.not_on_battery and scene.on_battery:
        return Verdict("this computer is on battery", pauses=True, evicts=True)
    if choices.schedule[scene.hour_of_week] == "0":
        return Verdict("this hour is outside your schedule", pauses=True, evicts=True)
    if kind is Kind.SNOOZE:
        return Verdict("you snoozed it", pauses=True)
    if scene.busy_program:
        return Verdict(f"{scene.busy_program} is running", pauses=True)
    if scene.idle < choices.idle_minutes * 60:
        return Verdict(recent_use(scene.idle), pauses=True)
    return Verdict("you asked it to pause after the current jobs" if kind else "")


def recent_use(idle: float) -> str:
    minutes = int(idle // 60)
    return (
        f"you used this computer {minutes} minute{'s' * (minutes > 1)} ago"
        if minutes
        else "you are using this computer"
    )


def make_room(slots: Iterable[tuple[Slot, Resources, int]], total: Resources, needs_memory: bool) -> None:
    """Send jobs away, given each one's share and the memory that it holds.

    If the owner has lowered the cores or the memory, the youngest go, as they lose the least. If the owner is short of
    memory, the largest paused job goes, and the next only once that one has gone.
    """
    used, leaving, paused = Resources(), False, []
    for slot, share, held in sorted(slots, key=lambda each: each[0].started):
        if slot.is_leaving or slot.cause in (Cause.OWNER, Cause.MEMORY, Cause.STOPPED):
            leaving = True
        elif used.cpus + share.cpus > total.cpus or used.memory + share.memory > total.memory:
            slot.cause, leaving = Cause.OWNER, True
        else:
            used += share
            paused += [(held, slot)] * (slot.activity is Activity.SUSPENDED)
    if needs_memory and paused and not leaving:
        max(paused, key=lambda each: each[0])[1].cause = Cause.MEMORY
