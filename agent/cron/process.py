"""The seam for running a script on this platform."""

import sys
from typing import Protocol

from agent.cron.script import Script
from fallow.errors import FallowError


class Process(Protocol):
    def read(self, patience: float) -> tuple[bytes, bytes] | None:
        """A little of its output and of its errors, perhaps nothing. None once it has exited and all is read."""

    def end(self) -> int:
        """Kill what is left of it. Returns its exit status, or minus the signal that ended it."""


def start(script: Script) -> Process:
    """Can block for as long as the script's file system does."""
    if sys.platform == "linux":
        from agent.cron.linux import LinuxProcess

        return LinuxProcess(script)
    raise FallowError(f"Scripts run on Linux only, and this is {sys.platform}.")
