"""What the pool remembers of its machines and its people: when machines were free, and what CPU time went on."""

import sqlite3
from collections.abc import Iterable, Iterator
from typing import Literal

from fallow.wire.jobs import Spent
from manager.decide.forecast import Spell


class SpellTable:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, spells: Iterable[Spell]) -> None:
        self._database.executemany("INSERT INTO spells VALUES (?, ?, ?, ?, ?, ?, ?)", spells)

    def all(self) -> Iterator[Spell]:
        return map(Spell._make, self._database.execute("SELECT * FROM spells ORDER BY ended"))

    def keep_latest(self, days: int) -> None:
        """Only days that have spells count, so a clock that jumps erases nothing."""
        oldest = "SELECT DISTINCT CAST(ended / 86400 AS INTEGER) AS day FROM spells ORDER BY day DESC LIMIT 1 OFFSET ?"
        self._database.execute(f"DELETE FROM spells WHERE ended < 86400 * ({oldest})", (days,))


class SpendingTable:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, owner: str, machine: str, spent: Spent) -> None:
        self._database.executemany(
            "INSERT INTO spending VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
            "useful = useful + excluded.useful, wasted = wasted + excluded.wasted, "
            "useful_energy = useful_energy + excluded.useful_energy, "
            "wasted_energy = wasted_energy + excluded.wasted_energy",
            (
                (*account, spent.useful, spent.wasted, spent.useful_energy, spent.wasted_energy)
                for account in (("user", owner), ("machine", machine))
            ),
        )

    def total(self) -> Spent:
        sums = ", ".join(f"total({name})" for name in Spent.__struct_fields__)
        return Spent(*self._database.execute(f"SELECT {sums} FROM spending WHERE kind = 'user'").fetchone())

    def of(self, kind: Literal["user", "machine"], name: str) -> Spent:
        query = "SELECT useful, wasted, useful_energy, wasted_energy FROM spending WHERE kind = ? AND name = ?"
        return Spent(*self._database.execute(query, (kind, name)).fetchone() or ())

    def by(self, kind: Literal["user", "machine"]) -> dict[str, Spent]:
        query = "SELECT name, useful, wasted, useful_energy, wasted_energy FROM spending WHERE kind = ?"
        return {name: Spent(*amounts) for name, *amounts in self._database.execute(query, (kind,))}
