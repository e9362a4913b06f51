"""Keeping the machine from sleep: a lock of logind's, which lasts as long as its descriptor is open."""

import asyncio
import contextlib
import os
import sys

assert sys.platform == "linux"

from jeepney import new_method_call
from jeepney.io.blocking import open_dbus_connection
from jeepney.wrappers import unwrap_msg

from agent.health import Finding, Level
from agent.idle import AREA
from agent.idle.bus import FAILURES, PATIENCE
from agent.idle.linux.logind import MANAGER

_RETRY = 60.0


class Wakefulness:
    def __init__(self) -> None:
        self._wanted = False
        self._changed = asyncio.Event()
        self._failure: Exception | None = None

    def want(self, wanted: bool) -> None:
        if wanted != self._wanted:
            self._wanted = wanted
            self._changed.set()

    async def keep(self) -> None:
        while True:
            self._changed.clear()
            with contextlib.ExitStack() as held, contextlib.suppress(TimeoutError):
                try:
                    if self._wanted:
                        held.callback(os.close, await asyncio.to_thread(_inhibit))
                    self._failure = None
                except FAILURES as error:
                    self._failure = error
                await asyncio.wait_for(self._changed.wait(), _RETRY if self._failure else None)

    def checkup(self) -> list[Finding]:
        if self._failure:
            text = f"Cannot keep the machine awake for its jobs: {self._failure or 'logind does not answer'}."
            remedy = "Run the agent as root on a system with logind, or turn off automatic sleep."
            return [Finding(AREA, Level.WARNING, text, remedy)]
        return [Finding(AREA, Level.OK, "The machine is being kept awake for its jobs.")] if self._wanted else []


def _inhibit() -> int:
    """Sleep alone: the screen still blanks and locks, and the lock is not taken for an owner's idle inhibitor.

    It blocks, because jeepney's asyncio connection cannot receive a descriptor.
    """
    call = new_method_call(MANAGER, "Inhibit", "ssss", ("sleep", "Fallow", "Jobs are running", "block"))
    with open_dbus_connection("SYSTEM", enable_fds=True) as bus:
        [lock] = unwrap_msg(bus.send_and_get_reply(call, timeout=PATIENCE))
    descriptor: int = lock.to_raw_fd()
    os.set_inheritable(descriptor, False)
    return descriptor
