"""What happens in a run of a DAG. Its journal stores these, so fields may only be added, with defaults."""

from enum import Enum, IntEnum

from msgspec import Struct

NOT_SUBMITTED = -1001
REMOVED = -1002
SKIPPED = -1004
"""HTCondor's values of $RETURN for jobs that did not end by themselves. A signal is its number, negated."""


class Step(Enum):
    PRE = "PRE"
    JOB = "JOB"
    POST = "POST"


class Status(IntEnum):
    """HTCondor's DAG_Status."""

    OK = 0
    NODE_FAILED = 2
    ABORT = 3
    RM = 4
    HALTED = 6


class _Event(Struct, frozen=True, tag=True, array_like=True):
    pass


class Began(_Event, frozen=True):
    node: int
    step: Step


class Queued(_Event, frozen=True):
    node: int
    cluster: int
    size: int
    on_hold: bool = False
    """The log has no event for that."""


class Ended(_Event, frozen=True):
    """Of the step that the node is at."""

    node: int
    code: int
    time: float
    problem: str = ""
    """Why the step could not be started, if so."""
    codes: tuple[int, ...] = ()
    """Of each of the node's jobs, if it has a POST script to tell."""


class Restarted(_Event, frozen=True):
    """The scripts that were running have been killed. Jobs go on."""


class Stopped(_Event, frozen=True):
    """Only the FINAL node will run from now on."""

    status: Status


class Closing(_Event, frozen=True):
    """What was running has been ended, and any rescue file is written. The FINAL node may begin."""


class Finished(_Event, frozen=True):
    exit: int


Event = Began | Queued | Ended | Restarted | Stopped | Closing | Finished
