"""One JSON object to a line. Every request gets one reply; `Watch` gets a `Status` again whenever that changes."""

from typing import Annotated

from msgspec import Meta, Struct

from agent.health import Finding
from agent.policy.choices import Choices, Limits
from agent.policy.mood import Mood as Mood
from fallow.wire.ads import PackedAd
from fallow.wire.jobs import Activity

SOCKET = "owner.sock"
FAILURE = "failure"
"""A file beside the socket, with the error that stopped the agent. The owner can read neither its log nor its state."""


class Message(Struct, frozen=True, tag=True):
    pass


class Look(Message, frozen=True):
    pass


class Watch(Message, frozen=True):
    pass


class Snooze(Message, frozen=True):
    """Take no more jobs. Those here wait frozen through a short snooze, and leave for a long one."""

    seconds: Annotated[float, Meta(gt=0, le=366 * 86400)] | None
    """None for until `Resume`."""


class Drain(Message, frozen=True):
    """Let the current jobs finish, and take no more until `Resume`."""


class StopJobs(Message, frozen=True):
    """End the current jobs now. They run elsewhere, and this machine rests for a few minutes."""


class Resume(Message, frozen=True):
    pass


class Choose(Message, frozen=True):
    choices: Choices


class ShowAds(Message, frozen=True):
    pass


class Diagnose(Message, frozen=True):
    pass


class JobSummary(Struct, frozen=True):
    id: str
    owner: str
    program: str
    activity: Activity | None
    """None while its files are on their way."""
    seconds: int
    cpus: float
    """In use now."""
    memory: int
    """MiB in use."""


class Day(Struct, frozen=True):
    date: str
    """As 2026-12-25, in local time."""
    cpu_hours: float = 0.0
    jobs: int = 0
    """That finished here."""


class Status(Message, frozen=True):
    """The answer to every request that has none of its own."""

    mood: Mood
    reason: str
    """One line for the tooltip, as in "Paused: you are using this computer"."""
    machine: str
    jobs: tuple[JobSummary, ...]
    snoozed: bool
    """Or draining: whether `Resume` would change anything."""
    snoozed_until: float | None
    choices: Choices
    limits: Limits
    may_change: bool
    """Whether this caller may snooze and choose."""
    week: tuple[Day, ...]
    """Seven days, ending with today."""


class Ads(Message, frozen=True):
    """What the policy sees now."""

    machine: PackedAd
    slots: tuple[tuple[PackedAd, PackedAd], ...]
    """Each job's slot, and the job, without its environment and arguments."""


class Diagnosis(Message, frozen=True):
    findings: tuple[Finding, ...]


class Refused(Message, frozen=True):
    reason: str


Request = Look | Watch | Snooze | Drain | StopJobs | Resume | Choose | ShowAds | Diagnose
Reply = Status | Ads | Diagnosis | Refused
