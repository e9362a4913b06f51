"""Is anyone here? Only the time of the last input is ever kept. When a sensor cannot tell, someone is."""

import sys
from collections.abc import Callable, Sequence
from typing import Protocol

from fallow.errors import FallowError

HELPER_SOCKET = "agent.sock"
HEARTBEAT = 2.0
"""A session's helper reports at least this often, as a line that holds its desktop's idle seconds."""
RETRY = 0.25
"""How often a helper looks for an agent while there is none."""


class Terminals(Protocol):
    last_input: float
    """On the steady clock."""
    last_console_input: float

    def scan(self, patterns: Sequence[str]) -> None:
        """Look for new terminals, and for input that was not announced."""


def terminals(guest_uids: range, on_input: Callable[[], None]) -> Terminals:
    if sys.platform == "linux":
        from agent.idle.linux_terminals import LinuxTerminals

        return LinuxTerminals(guest_uids, on_input)
    raise FallowError(f"The agent runs on Linux only, and this is {sys.platform}.")
