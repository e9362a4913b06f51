"""What `fallow-agent doctor` reports. Each area of the agent has a `checkup` that returns findings."""

from enum import Enum

from msgspec import Struct


class Level(Enum):
    OK = "ok"
    WARNING = "warning"
    """Fallow works, with less than it could do."""
    FAULT = "fault"
    """Jobs will not run, or the owner may be disturbed."""


class Finding(Struct, frozen=True):
    area: str
    level: Level
    text: str
    remedy: str = ""
    """What to do about it. Every warning and fault has one."""
