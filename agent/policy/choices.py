"""What the owner has chosen. A choice can only narrow what the admin's policy allows."""

from typing import Annotated

from msgspec import Meta, Struct

HOURS_IN_A_WEEK = 7 * 24
ALWAYS = "1" * HOURS_IN_A_WEEK


class Choices(Struct, frozen=True, kw_only=True):
    """Stored, so its fields are never renamed. Each default leaves the admin's policy as it is, but for the battery."""

    idle_minutes: Annotated[int, Meta(ge=0, le=24 * 60)] = 0
    """Without input, before jobs start or go on."""
    cores: Annotated[int, Meta(ge=1, le=2**20)] | None = None
    cpu_share: Annotated[int, Meta(ge=10, le=100)] = 100
    """Per cent of each core that a job has."""
    memory: Annotated[int, Meta(ge=128, le=2**40)] | None = None
    """MiB."""
    free_disk: Annotated[int, Meta(ge=0, le=2**40)] = 0
    """MiB to leave free."""
    schedule: Annotated[str, Meta(pattern=r"\A[01]{168}\Z")] = ALWAYS
    """For each hour of the week in local time, from Monday 00:00, whether jobs may run."""
    not_on_battery: bool = True
    busy_programs: Annotated[tuple[Annotated[str, Meta(min_length=1, max_length=200)], ...], Meta(max_length=100)] = ()
    """While a program of one of these names runs, the machine is in use."""
    keep_awake: bool = False
    """Whether a running job may keep the machine from sleeping."""


class Limits(Struct, frozen=True, kw_only=True):
    """The admin's side."""

    cores: int
    memory: int
    free_disk: int
    locked: frozenset[str] = frozenset()
    """Fields of `Choices` that stay at their defaults, and `snooze` if the owner may not snooze, drain or stop jobs."""
    longest_snooze: float | None = None
    """Seconds. A longer snooze, or one without an end, is cut to this."""
