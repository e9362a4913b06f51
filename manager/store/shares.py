"""shares."""

import sqlite3

SCHEMA = ""


class ShareTable:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
