"""All the sensors together."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from agent import idle
from agent.idle.sessions import Sessions
from agent.policy.machine import Load, Presence
from fallow.host import host

_FIRST_REPORT = 5.0
_NOT_WORK = ("idle", "iowait", "steal", "guest", "guest_nice")
"""The two last are counted under `user` and `nice` as well."""


class Senses:
    def __init__(self, guest_uids: range) -> None:
        self.on_input: Callable[[], None] = lambda: None
        self._sessions = Sessions(guest_uids, lambda: self.on_input())
        self._terminals = idle.terminals(guest_uids, lambda: self.on_input())
        self.load = Load(psutil.getloadavg()[0], time.monotonic())
        self._cpu = _cpu_seconds()
        self._guest_cpu: float | None = None

    async def start(self, tasks: asyncio.TaskGroup, socket_folder: Path, *, expects_helpers: bool) -> None:
        """Returns once the desktops have had their say. Until then the machine would look idle."""
        tasks.create_task(self._sessions.serve(host().listen(socket_folder / idle.HELPER_SOCKET, 0o666)))
        heard_by = time.monotonic() + 4 * idle.RETRY * expects_helpers
        if os.environ.get("DISPLAY"):
            tasks.create_task(self._sessions.watch_own_desktop())
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._sessions.own_desktop_heard.wait(), _FIRST_REPORT)
        await asyncio.sleep(heard_by - time.monotonic())

    def presence(self, now: float) -> Presence:
        desktop = self._sessions.last_input(now)
        return Presence(max(desktop, self._terminals.last_input), max(desktop, self._terminals.last_console_input))

    def scan_terminals(self, patterns: Sequence[str]) -> None:
        self._terminals.scan(patterns)

    def count_guests_from(self, cpu: float) -> None:
        """A keeper's running total starts wherever it was when the agent met it."""
        self._guest_cpu = cpu

    def sample_load(self, guest_cpu: float | None) -> None:
        """`guest_cpu` is the keeper's running total, if there is a keeper."""
        guests = 0.0 if guest_cpu is None or self._guest_cpu is None else guest_cpu - self._guest_cpu
        before, self._cpu, self._guest_cpu = self._cpu, _cpu_seconds(), guest_cpu
        self.load.add(self._cpu - before, guests, time.monotonic())


def _cpu_seconds() -> float:
    """Used by everything but the agent."""
    times = psutil.cpu_times()
    return float(sum(times) - sum(getattr(times, name, 0.0) for name in _NOT_WORK)) - time.process_time()
