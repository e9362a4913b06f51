"""The agent's side of the session helpers. A helper that has fallen silent counts as a person at work."""

import asyncio
import contextlib
import logging
import math
import socket
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass

from agent.idle import HEARTBEAT
from fallow import parts
from fallow.host import host
from fallow.service import Backoff

log = logging.getLogger(__name__)

_SILENT_AFTER = 3 * HEARTBEAT
_LONGEST_LINE = 64
_HELPERS_PER_USER = 32
_SHORTEST_GAP = 0.005
"""Between one helper's reports. It bounds what a flood can cost."""


@dataclass(eq=False)
class _Session:
    uid: int | None
    last_input: float = math.inf
    heard: float = -math.inf


class Sessions:
    def __init__(self, guest_uids: range, on_input: Callable[[], None]) -> None:
        self._guest_uids, self._on_input = guest_uids, on_input
        self._sessions: set[_Session] = set()
        self._last_left = 0.0
        self.own_desktop_heard = asyncio.Event()

    def last_input(self, now: float) -> float:
        times = (each.last_input if now - each.heard < _SILENT_AFTER else now for each in self._sessions)
        return max(self._last_left, max(times, default=0.0))

    async def serve(self, listener: socket.socket) -> None:
        server = await asyncio.start_server(self._greet, sock=listener, limit=_LONGEST_LINE)
        try:
            await asyncio.Future()
        finally:
            server.close()

    async def _greet(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        uid = host().peer_uid(writer.get_extra_info("socket"))
        with contextlib.closing(writer), contextlib.suppress(asyncio.CancelledError):
            if uid in self._guest_uids or sum(each.uid == uid for each in self._sessions) >= _HELPERS_PER_USER:
                return
            self._sessions.add(session := _Session(uid))
            await self._listen(session, reader)
            self._sessions.remove(session)
            self._last_left = time.monotonic()  # logging out is input too
            self._on_input()

    async def watch_own_desktop(self) -> None:
        """Keep a helper running for the display that the agent itself was started on."""
        self._sessions.add(session := _Session(None))
        pauses = Backoff(0.1, 60)
        while True:
            ours, theirs = socket.socketpair()
            with theirs:
                command = parts.command("fallow-helper", str(theirs.fileno()))
                helper = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
            reader, writer = await asyncio.open_connection(sock=ours, limit=_LONGEST_LINE)
            try:
                await self._listen(session, reader)
            finally:
                writer.close()
                helper.kill()
                helper.wait()
            if session.heard > 0:
                pauses.reset()
            log.warning("The desktop's helper has ended. The machine counts as in use until another reports.")
            session.heard = -math.inf
            self.own_desktop_heard.set()
            self._on_input()
            await asyncio.sleep(pauses.pause())

    async def _listen(self, session: _Session, reader: asyncio.StreamReader) -> None:
        with contextlib.suppress(OSError, ValueError, EOFError, asyncio.LimitOverrunError):
            while (idle := float(await reader.readuntil())) >= 0:
                before, session.heard = session.last_input, time.monotonic()
                session.last_input = session.heard - idle
                if session.uid is None:
                    self.own_desktop_heard.set()
                if abs(session.last_input - before) > 0.1:
                    self._on_input()
                await asyncio.sleep(_SHORTEST_GAP)
