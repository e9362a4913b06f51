"""The pool's totals over time, for the charts: a row for each quarter of an hour in which the manager ran."""

import sqlite3
from typing import NamedTuple

from msgspec.structs import astuple

from fallow.wire.jobs import Spent

QUARTER = 900
"""Every time zone's midnight is a multiple of this."""
_KEPT = 3 * 366 * 96


class Sample(NamedTuple):
    """Sums, so that samples add up to any longer time."""

    seconds: float = 0.0
    """For which the manager was watching."""
    working: float = 0.0
    """CPU seconds, like the next three."""
    free: float = 0.0
    owned: float = 0.0
    out: float = 0.0
    waiting: float = 0.0
    """Seconds that jobs have waited."""
    useful: float = 0.0
    """With the rest, as in `Spent`. It is negative when more work was written off than was done."""
    wasted: float = 0.0
    useful_energy: float = 0.0
    wasted_energy: float = 0.0


_ADD = f"INSERT INTO samples VALUES (?{', ?' * len(Sample._fields)}) ON CONFLICT DO UPDATE SET " + ", ".join(
    f"{name} = {name} + excluded.{name}" for name in Sample._fields
)
_SUM = f"SELECT {', '.join(f'total({name})' for name in Sample._fields)} FROM samples WHERE start >= ? AND start < ?"


class SampleTable:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, time: float, sample: Sample) -> None:
        self._database.execute(_ADD, (int(time // QUARTER * QUARTER), *sample))

    def newly_spent(self, total: Spent) -> Spent:
        """Since the last call, whichever manager made it."""
        before = Spent(*self._database.execute("SELECT * FROM sampled_spending").fetchone())
        if total != before:
            columns = ", ".join(Spent.__struct_fields__)
            self._database.execute(f"UPDATE sampled_spending SET ({columns}) = (?, ?, ?, ?)", astuple(total))
        return total - before

    def between(self, start: float, end: float) -> Sample:
        return Sample(*self._database.execute(_SUM, (start, end)).fetchone())

    def earliest(self) -> int | None:
        start: int | None = self._database.execute("SELECT min(start) FROM samples").fetchone()[0]
        return start

    def trim(self, kept: int = _KEPT) -> None:
        """By number and not by age, so a clock that jumps erases nothing."""
        oldest = "SELECT start FROM samples ORDER BY start DESC LIMIT 1 OFFSET ?"
        self._database.execute(f"DELETE FROM samples WHERE start <= ({oldest})", (kept,))
