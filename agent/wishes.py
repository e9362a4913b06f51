"""The owner's choices, their break and the machine's ledger, as they are kept across restarts."""

import asyncio
import logging
import time
from pathlib import Path

from msgspec import Struct

from agent.ledger import Ledger
from agent.local.messages import Day
from agent.policy.choices import Choices
from agent.policy.owner import Break
from fallow import storage

log = logging.getLogger(__name__)

_SAVE_EVERY = 300.0


class Stored(Struct, frozen=True):
    choices: Choices = Choices()
    current: Break | None = None
    days: tuple[Day, ...] = ()


class Wishes:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "owner"
        stored = storage.load(self._path, Stored) or Stored()
        self.choices, self.current, self.ledger = stored.choices, stored.current, Ledger(stored.days)
        self._saving = asyncio.Lock()
        if self.current and self.current.began > time.time():  # the clock has been set back
            self.current = Break(self.current.kind, time.time(), self.current.seconds)

    async def save(self) -> None:
        async with self._saving:
            self.ledger.is_saved = True
            await asyncio.to_thread(storage.save, self._path, Stored(self.choices, self.current, self.ledger.week()))

    async def save_ledger(self) -> None:
        if not self.ledger.is_saved:
            try:
                await self.save()
            except OSError as error:
                log.warning("Cannot write %s: %s", self._path, error)

    async def keep_saved(self) -> None:
        while True:
            await asyncio.sleep(_SAVE_EVERY)
            await self.save_ledger()
