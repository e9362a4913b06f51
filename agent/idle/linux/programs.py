"""Which programs the people on this machine are running. A look costs a listing of /proc and a read of what is new."""

import contextlib
import os
import re
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple

assert sys.platform == "linux"

import psutil

_LONGEST_TRUST = 60.0


class _Process(NamedTuple):
    names: tuple[str, ...]
    first_seen: float
    trusted_until: float
    """A launcher becomes its program by `exec`, mostly when young. So names are read again at each doubling of age."""


class Programs:
    def __init__(self, guest_uids: range) -> None:
        self._guest_uids = guest_uids
        self._known: dict[str, _Process] = {}

    def running(self, names: Sequence[str]) -> str | None:
        now, before = time.monotonic(), self._known
        self._known = {pid: _look(pid, before.get(pid), now) for pid in os.listdir("/proc") if pid.isdecimal()}
        for name in names:
            plain = _plain(name)
            if any(plain in process.names and self._is_a_persons(int(pid)) for pid, process in self._known.items()):
                return name
        return None

    def _is_a_persons(self, pid: int) -> bool:
        """A job that runs in place, or in a pool without root, has a person's uid, but it is below a keeper."""
        try:
            process = psutil.Process(pid)
            if process.uids().real in self._guest_uids or process.status() == psutil.STATUS_ZOMBIE:
                return False
            return not any("fallow-keeper" in parent.cmdline() for parent in process.parents())
        except psutil.Error:
            return psutil.pid_exists(pid)


def _look(pid: str, known: _Process | None, now: float) -> _Process:
    if known and now < known.trusted_until:
        return known
    first_seen = known.first_seen if known else now
    return _Process(_names(pid), first_seen, now + min(now - first_seen, _LONGEST_TRUST))


def _names(pid: str) -> tuple[str, ...]:
    """The kernel's name for the process, which is cut at 15 bytes, and the file that it says it was started as."""
    with contextlib.suppress(OSError):
        short, words = _read(f"/proc/{pid}/comm").rstrip("\n"), _read(f"/proc/{pid}/cmdline").split("\0")
        scripts = [word for word in words[1:3] if os.path.basename(word).startswith(short)]
        return tuple({_plain(name) for name in (short, words[0], *scripts)} - {""}) if words[0] else ()
    return ()


def _read(path: str) -> str:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.fsdecode(os.read(descriptor, 1024))
    finally:
        os.close(descriptor)


def _plain(name: str) -> str:
    """Wine's programs have Windows paths."""
    return re.split(r"[/\\]", name.strip())[-1].casefold().removesuffix(".exe")
