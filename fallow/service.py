"""What the long-running parts have in common."""

import logging
import os
import signal
import threading
from typing import TYPE_CHECKING

from fallow.command import printable
from fallow.config import Config, salvage
from fallow.config.detected import SYSTEM_LOCAL_DIR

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
        loop.add_signal_handler(number, lambda: None if stop.done() else stop.set_result(None))
    return stop


def end_with_starter() -> None:
    """Get SIGTERM when standard input ends: it is a pipe that whoever started this part holds open."""

    def watch() -> None:
        while os.read(0, 64):
            pass
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def installed_config() -> Config:
    """The configuration as an installed agent sees it, as far as whoever asks can read it."""
    return salvage("STARTD", {**os.environ, "_CONDOR_DETECTED_LOCAL_DIR": SYSTEM_LOCAL_DIR})
