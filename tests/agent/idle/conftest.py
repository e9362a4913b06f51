"""The agent's senses by themselves, on an event loop in a thread, with real helpers."""

import asyncio
import contextlib
import subprocess
import threading
import time

import pytest

from agent.health import Level
from agent.idle import HELPER_SOCKET
from agent.idle.senses import Senses
from tests.desktops import stage
from tests.lab import SCRIPTS, until

__all__ = ["stage"]

GUESTS = range(2, 3)
"""The user `bin`: logind logs on only those who have accounts."""


class Sensing:
    def __init__(self, stage, expects_helpers):
        self._stage, self.folder, self._loop = stage, stage.folder(), asyncio.new_event_loop()
        self.socket, self.told = self.folder / HELPER_SOCKET, None
        """`told` is the presence as of the last announcement, so a test that waits on it needs one."""
        running = self._loop.create_task(self._run(expects_helpers))
        thread = threading.Thread(target=self._loop.run_until_complete, args=[running])
        thread.start()
        stage.callback(running.result)
        stage.callback(thread.join)
        stage.callback(self._loop.call_soon_threadsafe, running.cancel)
        until(lambda: self.told or running.done())

    async def _run(self, expects_helpers):
        self.senses = Senses(GUESTS)
        with contextlib.suppress(asyncio.CancelledError):
            async with asyncio.TaskGroup() as tasks:
                await self.senses.start(tasks, self.folder, expects_helpers=expects_helpers)
                self.senses.on_input = self._tell
                self._tell()
                await asyncio.Future()

    def _tell(self):
        self.told = self.senses.presence(time.monotonic())

    def ask(self, method, *arguments):
        async def call():
            return getattr(self.senses, method)(*arguments)

        return asyncio.run_coroutine_threadsafe(call(), self._loop).result()

    def idle(self):
        return (now := time.monotonic()) - self.ask("presence", now).keyboard

    def said(self, level=Level.OK):
        findings = [finding for finding in self.ask("checkup") if finding.level is level]
        assert level is Level.OK or all(finding.remedy for finding in findings)
        return "\n".join(finding.text for finding in findings)

    def notices(self, action):
        """Do it, and wait until it has been announced as input."""
        before = time.monotonic()
        action()
        until(lambda: self.told.keyboard >= before - 0.01)

    def helper(self, environ):
        settings = {"FALLOW_CONFIG": "ONLY_ENV", "_CONDOR_RUN": str(self.folder)}
        command = [SCRIPTS / "fallow-agent", "helper"]
        return self._stage.start(*command, environ=settings | environ, stderr=subprocess.PIPE, text=True)

    def hears(self, environ):
        """Start a helper, and wait until it has reported a quiet desktop."""
        before, helper = self.said().count("last input"), self.helper(environ)
        until(lambda: helper.poll() is not None or (self.said().count("last input") > before and self.idle() > 0.4))
        assert helper.poll() is None, helper.stderr.read()
        return helper


@pytest.fixture
def sense(stage, monkeypatch):
    """Starts the senses, apart from any desktop or bus that the tests themselves run in."""

    def start(environ=None, *, expects_helpers=False):
        for name in ("DISPLAY", "WAYLAND_DISPLAY", "XDG_SESSION_TYPE", "XDG_SESSION_ID", "DBUS_SESSION_BUS_ADDRESS"):
            monkeypatch.delenv(name, raising=False)
        apart = {"DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={stage.root}/no-bus", "XDG_RUNTIME_DIR": str(stage.root)}
        for name, value in (apart | (environ or {})).items():
            monkeypatch.setenv(name, value)
        return Sensing(stage, expects_helpers)

    return start
