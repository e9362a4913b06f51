"""The session helper: tells the agent how long this desktop has been idle, and at once when it stops being so."""

import contextlib
import functools
import socket
import sys
import time
from pathlib import Path

from agent.idle import HEARTBEAT, RETRY, desktops
from agent.idle.reports import Report
from fallow.command import run_command, tell
from fallow.errors import FallowError
from fallow.host import host

_WHILE_BUSY = 0.25
"""How often a desktop in use is looked at. An alarm would ring for every movement of the mouse."""


class _Helper:
    def __init__(self) -> None:
        if not (watched := desktops.in_environment()):
            raise FallowError("Neither WAYLAND_DISPLAY nor DISPLAY is set. Start the helper from inside a desktop.")
        self.watched = watched

    @functools.cached_property
    def desktop(self) -> desktops.Desktop:
        """Opened late, so that the agent has heard of a display that never answers."""
        return desktops.connect(self.watched)

    def report(self, agent: socket.socket) -> None:
        """Until the agent goes."""
        with agent, contextlib.suppress(OSError):
            agent.sendall(self.watched.encode())
            while True:
                idle = self.desktop.idle()
                agent.sendall(Report(idle).encode())
                if idle < _WHILE_BUSY:
                    time.sleep(_WHILE_BUSY)
                else:
                    self.desktop.wait_for_input(idle, HEARTBEAT, agent.fileno())


def serve_session(agent_socket: Path) -> None:
    """For as long as the session lasts, whichever agents come and go."""
    helper = _Helper()
    if not agent_socket.exists():
        tell(f"No agent has made {agent_socket} yet. Waiting for one.")
    while True:
        with contextlib.suppress(OSError):
            helper.report(host().connect(agent_socket))
        helper.desktop.idle()  # ends this process if the session has ended
        time.sleep(RETRY)


def main() -> int:
    """For the agent that started it, on the socket that it was given."""

    def body() -> int:
        _Helper().report(socket.socket(fileno=int(sys.argv[1])))
        return 0

    return run_command(body, prefix="helper")
