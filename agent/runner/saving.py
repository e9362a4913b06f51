"""Hands an attempt's checkpoints to the manager while the attempt goes on."""

import asyncio
import logging

from msgspec.structs import replace

from agent.link import Link
from agent.runner import transfers
from agent.runner.sandbox import AttemptFolder
from fallow.errors import FallowError
from fallow.wire.machine import Kept, Saved

log = logging.getLogger(__name__)


class Saver:
    def __init__(self, link: Link, folder: AttemptFolder) -> None:
        self._link, self._folder = link, folder
        self.with_manager: set[str | None] = set()
        """Digests that are certain to be in the checkpoint that the manager has."""
        self._answers: asyncio.Queue[Kept] = asyncio.Queue()

    def hear(self, kept: Kept) -> None:
        self._answers.put_nowait(kept)

    async def send(self, saved: Saved) -> bool | None:
        """Whether the manager has kept it. None if it is out of contact, which no job waits for."""
        if not self._link.is_up:
            return None
        lost_contact = asyncio.create_task((await self._link.contact()).wait())
        sending = asyncio.create_task(self._send(saved))
        try:
            done, _ = await asyncio.wait([sending, lost_contact], return_when=asyncio.FIRST_COMPLETED)
            return sending.result() if sending in done else None
        finally:
            sending.cancel()
            lost_contact.cancel()

    async def _send(self, saved: Saved) -> bool:
        known, self.with_manager = self.with_manager, set()
        try:
            contents = await transfers.send_files(self._folder, saved.attempt, saved.files, known, self._link)
        except (OSError, FallowError) as error:
            log.warning("%s: checkpoint %d could not be sent: %s", saved.attempt, saved.number, error)
            return False
        self._link.send(replace(saved, contents=contents))
        while (kept := await self._answers.get()).number != saved.number:
            pass
        if kept.whole:
            self.with_manager = {file.digest for file in saved.files}
        log.info("%s: checkpoint %d was %s", saved.attempt, saved.number, "kept" if kept.whole else "refused")
        return kept.whole
