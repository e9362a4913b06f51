"""The kernel's notices about files, delivered on the event loop."""

import asyncio
import ctypes
import os
import struct
import sys
from collections.abc import Callable

assert sys.platform == "linux"

ACCESS, ATTRIB, MOVED_TO, CREATE, ONESHOT = 0x1, 0x4, 0x80, 0x100, 0x80000000
_EVENT = struct.Struct("iIII")


class Notices:
    def __init__(self, on_notice: Callable[[int, int], None]) -> None:
        """`on_notice` is given the watch and the mask."""
        self._on_notice = on_notice
        self._libc = ctypes.CDLL(None)
        self._descriptor: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._descriptor >= 0:
            asyncio.get_running_loop().add_reader(self._descriptor, self._read)

    def watch(self, path: str, mask: int) -> int | None:
        watch: int = self._libc.inotify_add_watch(self._descriptor, os.fsencode(path), mask)
        return watch if watch >= 0 else None

    def _read(self) -> None:
        notices, offset = os.read(self._descriptor, 4096), 0
        while offset < len(notices):
            watch, mask, _, name_length = _EVENT.unpack_from(notices, offset)
            offset += _EVENT.size + name_length
            self._on_notice(watch, mask)
