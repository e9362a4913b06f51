"""Keyboards, pointers and touch screens, read below any desktop, so that the login screen and consoles are covered.

Of each event only the type is unpacked: never which key, never where the pointer went.
"""

import asyncio
import contextlib
import errno
import glob
import os
import stat
import struct
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

assert sys.platform == "linux"

import fcntl

from agent.health import Finding, Level
from agent.idle import AREA
from agent.idle.linux import inotify

# From linux/input.h and linux/input-event-codes.h
_EVENT_TYPE = struct.Struct("@llH6x")
_EV_KEY, _EV_REL, _EV_ABS = 1, 2, 3
_BITMAP_SIZE = 96
_EVIOCGPROP, _EVIOCGBIT_KEY = (0x80004500 | _BITMAP_SIZE << 16 | number for number in (0x09, 0x20 + _EV_KEY))
_ACCELEROMETER = 1 << 6
_KEY_ESC, _KEY_DELETE, _BTN_LEFT, _BTN_TOOL_PEN, _BTN_TOUCH = 1, 111, 0x110, 0x140, 0x14A
_HAND_KEYS = sum(1 << key for key in (*range(_KEY_ESC, _KEY_DELETE + 1), _BTN_LEFT, _BTN_TOOL_PEN, _BTN_TOUCH))

_REST = 0.25
"""A device that has spoken is not listened to for this long. A moving mouse speaks a thousand times a second."""


def is_worked_by_hand(keys: int, properties: int) -> bool:
    """From a device's bitmaps. Lid switches, power buttons, audio jacks and joysticks have none of these keys."""
    return bool(keys & _HAND_KEYS) and not properties & _ACCELEROMETER


class Devices:
    def __init__(self, on_input: Callable[[], None]) -> None:
        self.last_input = 0.0
        self._on_input, self._loop = on_input, asyncio.get_running_loop()
        self._patterns: Sequence[str] = ()
        self._open: dict[tuple[int, int], int] = {}
        """Descriptors by device and inode: a path is given again to the next thing plugged in."""
        self._passed_over: set[tuple[int, int]] = set()
        self._refused: list[OSError] = []
        self._notices = inotify.Notices(lambda watch, mask: self._scan())

    def watch(self, patterns: Sequence[str]) -> None:
        self._patterns = patterns
        self._scan()

    def _scan(self) -> None:
        present: dict[tuple[int, int], str] = {}
        for pattern in self._patterns:
            for folder in _folders(pattern):  # udev sets a device's permissions after the kernel has made it
                self._notices.watch(folder, inotify.CREATE | inotify.MOVED_TO | inotify.ATTRIB)
            for path in glob.glob(pattern):
                with contextlib.suppress(OSError):
                    facts = os.stat(path)
                    present[facts.st_dev, facts.st_ino] = path
        for gone in self._open.keys() - present.keys():
            self._close(gone)
        self._passed_over &= present.keys()
        self._refused = []
        for device in present.keys() - self._open.keys() - self._passed_over:
            try:
                self._adopt(device, present[device])
            except OSError as error:
                self._refused.append(error)

    def _adopt(self, device: tuple[int, int], path: str) -> None:
        mode = os.stat(path).st_mode
        if stat.S_ISCHR(mode) or stat.S_ISFIFO(mode):
            # A pipe that is open for writing too does not end when its writer leaves.
            descriptor = os.open(
                path, (os.O_RDWR if stat.S_ISFIFO(mode) else os.O_RDONLY) | os.O_NONBLOCK | os.O_NOCTTY
            )
            with contextlib.suppress(OSError):
                if _is_wanted(descriptor):
                    self._loop.add_reader(descriptor, self._read, device)
                    self._open[device] = descriptor
                    return
            os.close(descriptor)
        self._passed_over.add(device)

    def _close(self, device: tuple[int, int]) -> None:
        self._loop.remove_reader(descriptor := self._open.pop(device))
        os.close(descriptor)

    def _read(self, device: tuple[int, int]) -> None:
        try:
            events = os.read(self._open[device], _EVENT_TYPE.size * 2048)
        except BlockingIOError:
            return
        except OSError:  # unplugged
            events = b""
        if not events:
            self._close(device)
        elif _has_input(events):
            self.last_input = time.monotonic()
            self._loop.remove_reader(self._open[device])
            self._loop.call_later(_REST, self._listen_again, device)
            self._on_input()

    def _listen_again(self, device: tuple[int, int]) -> None:
        if device in self._open:
            self._loop.add_reader(self._open[device], self._read, device)

    def checkup(self) -> Finding:
        if self._refused:
            error = self._refused[0]
            text = f"Cannot read {error.filename} ({error.strerror}), so its input at the login screen is not noticed."
            return Finding(AREA, Level.WARNING, text, "Run the agent as root, or as a member of the group `input`.")
        return Finding(AREA, Level.OK, f"Keyboards, pointers and touch screens watched: {len(self._open)}.")


def _folders(pattern: str) -> Iterator[str]:
    """Those in which a match, or a folder on the way to one, could appear."""
    for parent in Path(pattern).parents:
        yield from glob.glob(str(parent))
        if parent.is_dir():
            return


def _is_wanted(descriptor: int) -> bool:
    try:
        keys, properties = [
            int.from_bytes(fcntl.ioctl(descriptor, request, bytes(_BITMAP_SIZE)), "little")
            for request in (_EVIOCGBIT_KEY, _EVIOCGPROP)
        ]
    except OSError as error:  # what cannot describe itself, such as /dev/input/mice, is taken on the admin's word
        return error.errno in (errno.ENOTTY, errno.EINVAL)
    return is_worked_by_hand(keys, properties)


def _has_input(events: bytes) -> bool:
    """A keyboard also reports its lights, which programs switch."""
    if len(events) % _EVENT_TYPE.size:
        return True
    return any(kind in (_EV_KEY, _EV_REL, _EV_ABS) for _, _, kind in _EVENT_TYPE.iter_unpack(events))
