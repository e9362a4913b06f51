"""The session helper: tells the agent how long this desktop has been idle, and at once when it stops being so."""

import contextlib
import os
import socket
import sys
import time
from pathlib import Path

from agent.idle import HEARTBEAT, RETRY
from agent.idle.x11 import Desktop
from fallow.command import run_command, tell
from fallow.errors import FallowError
from fallow.host import host

_WHILE_BUSY = 0.25
"""How often a desktop in use is looked at. An alarm would ring for every movement of the mouse."""


def _desktop() -> Desktop:
    if not (display := os.environ.get("DISPLAY")):
        raise FallowError("DISPLAY is not set. Start the helper from inside an X11 session.")
    return Desktop(display)


def _report(desktop: Desktop, agent: socket.socket) -> None:
    with agent, contextlib.suppress(OSError):
        while True:
            idle = desktop.idle()
            agent.sendall(b"%.3f\n" % idle)
            if idle < _WHILE_BUSY:
                time.sleep(_WHILE_BUSY)
            else:
                desktop.wait_for_input(idle, HEARTBEAT, agent.fileno())


def serve_session(agent_socket: Path) -> None:
    """For as long as the session lasts, whichever agents come and go."""
    desktop = _desktop()
    if not agent_socket.exists():
        tell(f"No agent has made {agent_socket} yet. Waiting for one.")
    while True:
        with contextlib.suppress(OSError):
            _report(desktop, host().connect(agent_socket))
        desktop.idle()  # ends this process if the session has ended
        time.sleep(RETRY)


def main() -> int:
    """For the agent that started it, on the socket that it was given."""

    def body() -> int:
        _report(_desktop(), socket.socket(fileno=int(sys.argv[1])))
        return 0

    return run_command(body, prefix="helper")
