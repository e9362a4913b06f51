"""What people ask of machines and of running jobs. Agents never listen, so the manager passes it on."""

import os
from enum import Enum, IntEnum
from typing import Annotated, BinaryIO

from msgspec import Meta, Struct
from msgspec.structs import astuple

from fallow.wire.api import Caller, Effect, Route, Selection
from fallow.wire.files import CHUNK, Place
from fallow.wire.jobs import Count, Text

MOST_WANTED = 64
LONGEST_NAME, LONGEST_REASON = 300, 1000
Name = Annotated[str, Meta(max_length=LONGEST_NAME)]
Reason = Annotated[str, Meta(max_length=LONGEST_REASON)]


class Haste(IntEnum):
    """How soon a job must leave."""

    PEACEFUL = 0
    """It may finish."""
    GRACEFUL = 1
    """After what is left of its MAXJOBRETIREMENTTIME."""
    QUICK = 2
    """Now, with the usual time to save."""
    FAST = 3
    """It is killed."""


class Afterwards(Enum):
    """What a machine does once it is drained."""

    WAIT = "wait"
    RESUME = "resume"
    RECONFIGURE = "reconfigure and resume"
    SWITCH_OFF = "switch off"


class _Order(Struct, frozen=True, tag=True):
    def __str__(self) -> str:
        details = (each.name.lower() if isinstance(each, Enum) else each for each in astuple(self))
        return f"{type(self).__name__} ({', '.join(filter(None, details))})".removesuffix(" ()")


class Clear(_Order, frozen=True):
    """Send the present jobs away. Others may come."""

    haste: Haste


class Drain(_Order, frozen=True):
    haste: Haste
    reason: Reason = ""
    afterwards: Afterwards = Afterwards.WAIT


class CancelDrain(_Order, frozen=True):
    request: Name = ""
    """If given, only the drain with this DrainingRequestId."""


class SwitchOff(_Order, frozen=True):
    haste: Haste
    reason: Reason = ""


class SwitchOn(_Order, frozen=True):
    pass


class Reconfigure(_Order, frozen=True):
    pass


Order = Clear | Drain | CancelDrain | SwitchOff | SwitchOn | Reconfigure


class Directive(Struct, frozen=True):
    """An order for the hosts named, or for all if none is. Only `Reconfigure` applies to the manager."""

    order: Order
    names: Annotated[tuple[Name, ...], Meta(max_length=10_000)] = ()
    constraint: str | None = None
    """Some slot of the machine must meet it."""
    check: str | None = None
    """Every slot of the machine must meet it, or the order fails there."""
    to_machines: bool = True
    to_manager: bool = True


class Receipt(Struct, frozen=True, omit_defaults=True):
    name: str
    problem: str = ""
    is_manager: bool = False
    is_absent: bool = False
    """It is out of contact, so it was not told."""


class Steer(Enum):
    SUSPEND = "suspend"
    CONTINUE = "continue"
    VACATE = "vacate"
    KILL = "vacate fast"


class Steering(Struct, frozen=True):
    steer: Steer
    selection: Selection


class Steered(Struct, frozen=True):
    effect: Effect
    unreachable: int
    """Of the unchanged jobs, those that run, but not on a machine that can be told."""


class Wanted(Struct, frozen=True, array_like=True):
    """A part of a running job's file."""

    cluster: Count
    proc: Count
    place: Place
    name: Annotated[str, Meta(max_length=4096)] = ""
    """Of a file in the sandbox."""
    attempt: Count = 0
    offset: Count = 0
    """It counts only if the job is still in that attempt and the file is that long. Otherwise it is 0."""
    last: Count | None = None
    """Skip all but this many bytes at the end."""

    def read(self, file: BinaryIO, attempt: int, most: int) -> "Excerpt":
        size = min(file.seek(0, os.SEEK_END), 2**53)  # a sparse file can be longer than a message can say
        offset = self.offset if attempt == self.attempt and self.offset <= size else 0
        offset = file.seek(offset if self.last is None else max(offset, size - self.last))
        return Excerpt(attempt, offset, file.read(min(most, size - offset)), size)


class Excerpt(Struct, frozen=True, omit_defaults=True):
    attempt: Count = 0
    """0 if there is nothing to read now: the program is not running, or there is a `problem`."""
    offset: Count = 0
    data: Annotated[bytes, Meta(max_length=CHUNK)] = b""
    size: Count = 0
    in_place: bool = False
    """The job writes straight to its owner's files, which only their own machine may open. There is no data."""
    problem: Text = ""


class Reading(Struct, frozen=True):
    wanted: Annotated[tuple[Wanted, ...], Meta(max_length=MOST_WANTED)]


DIRECT = Route("machines/direct", Directive, list[Receipt], Caller.ADMIN)
STEER = Route("jobs/steer", Steering, Steered)
READ = Route("jobs/read", Reading, list[Excerpt], limit=1 << 20)
