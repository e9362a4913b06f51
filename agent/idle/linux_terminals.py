"""Typing on consoles, in terminal windows and over SSH.

inotify announces a read from a terminal at once. Where a terminal cannot be watched there is its access time, which the
kernel moves only every eight seconds.
"""

import asyncio
import contextlib
import ctypes
import glob
import os
import struct
import sys
import time
from collections.abc import Callable, Sequence

assert sys.platform == "linux"

_IN_ACCESS, _IN_ONESHOT = 0x1, 0x80000000
_EVENT = struct.Struct("iIII")
_STEP = 8


class LinuxTerminals:
    def __init__(self, guest_uids: range, on_input: Callable[[], None]) -> None:
        self.last_input = self.last_console_input = 0.0  # the steady clock starts at boot
        self._guest_uids, self._on_input = guest_uids, on_input
        self._accessed: dict[str, float] | None = None
        self._watched: dict[int, str] = {}
        self._libc = ctypes.CDLL(None)
        self._notices: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._notices >= 0:
            asyncio.get_running_loop().add_reader(self._notices, self._read_notices)

    def scan(self, patterns: Sequence[str]) -> None:
        before, self._accessed = self._accessed, {}
        watched, now = set(self._watched.values()), time.monotonic()
        for path in (path for pattern in patterns for path in glob.glob(pattern)):
            with contextlib.suppress(OSError):
                if (facts := os.stat(path)).st_uid in self._guest_uids:
                    continue
                self._accessed[path] = facts.st_atime
                watching = path in watched or self._watch(path)
                if before is None:
                    self._note(path, now - max(time.time() - facts.st_atime - _STEP, 0))
                elif before.get(path) != facts.st_atime:
                    self._note(path, now if watching else now + _STEP)

    def _watch(self, path: str) -> bool:
        """For one notice only, so that a busy terminal costs one wake-up between scans."""
        watch = self._libc.inotify_add_watch(self._notices, os.fsencode(path), _IN_ACCESS | _IN_ONESHOT)
        if watch >= 0:
            self._watched[watch] = path
        return bool(watch >= 0)

    def _read_notices(self) -> None:
        for watch, mask, _, _ in _EVENT.iter_unpack(os.read(self._notices, _EVENT.size * 256)):
            if (path := self._watched.pop(watch, None)) and mask & _IN_ACCESS:
                self._note(path, time.monotonic())
        self._on_input()

    def _note(self, path: str, when: float) -> None:
        self.last_input = max(self.last_input, when)
        if path.startswith("/dev/tty"):
            self.last_console_input = max(self.last_console_input, when)
