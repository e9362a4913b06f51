"""Between a courier and the manager, on the jobs that run where they were submitted.

Each request says how things are, so it may be repeated, and a reply may be lost.
"""

from typing import Annotated

from msgspec import Meta, Struct

from fallow.wire.api import Key, Route
from fallow.wire.jobs import Attempt, Count
from fallow.wire.machine import Ended

MOST_AT_ONCE = {"local": 50, "scheduler": 200}
"""For one courier. They are counted apart, as is each level of sub-DAGs, so that no DAG keeps its nodes back."""


class Report(Struct, frozen=True):
    courier: Key
    host: Annotated[str, Meta(max_length=255)]
    clusters: tuple[Count, ...]
    """Those that the courier is willing to run."""
    running: frozenset[Attempt]
    ended: tuple[Ended, ...]


class Orders(Struct, frozen=True):
    start: list[Attempt]
    hold: list[Attempt]
    remove: list[Attempt]


LOCAL_JOBS = Route("couriers/local", Report, Orders)
