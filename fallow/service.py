"""What the long-running parts have in common."""

import logging
import signal
from typing import TYPE_CHECKING

from fallow.command import printable

if TYPE_CHECKING:
    import asyncio


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def start_logging(part: str) -> None:
    """Log to standard error, which whoever starts the part points at a file or the journal."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(f"%(asctime)s {part} %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])


def stop_signal() -> "asyncio.Future[None]":
    """Done once SIGTERM or SIGINT has come."""
    import asyncio

    loop = asyncio.get_running_loop()
    stop: asyncio.Future[None] = loop.create_future()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, lambda: stop.done() or stop.set_result(None))
    return stop


class Backoff:
    """Pauses that grow while something keeps failing."""

    def __init__(self, first: float, longest: float) -> None:
        self._first = self._next = first
        self._longest = longest

    def pause(self) -> float:
        pause, self._next = self._next, min(self._next * 1.5, self._longest)
        return pause

    def reset(self) -> None:
        self._next = self._first
