"""Runs the jobs of the local and scheduler universes."""

from collections.abc import Callable, Collection
from pathlib import Path

from fallow.client.courier.records import Records
from fallow.client.remote import Remote
from fallow.wire.events import Entry


class LocalJobs:
    def __init__(self, folder: Path, key: str, records: Records, connect: Callable[[], Remote]) -> None:
        self._folder, self._key, self._records, self._connect = folder, key, records, connect

    def resume(self, charges: Collection[int]) -> None:
        """Contact with the manager is made, for the first time or again."""

    def hear(self, entries: list[Entry]) -> None:
        """After these are delivered."""
