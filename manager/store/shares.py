"""Each user's account for fair share."""

import sqlite3
from collections.abc import Iterable, Iterator

from manager.decide.shares import Record


class ShareTable:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def all(self) -> Iterator[Record]:
        return map(Record._make, self._database.execute("SELECT * FROM shares"))

    def save(self, records: Iterable[Record], deleted: Iterable[str]) -> None:
        self._database.executemany("INSERT OR REPLACE INTO shares VALUES (?, ?, ?, ?, ?, ?, ?)", records)
        self._database.executemany("DELETE FROM shares WHERE user = ?", ((user,) for user in deleted))
