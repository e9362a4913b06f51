"""Runs or resumes a program under DMTCP, and checkpoints it at intervals and when it is told to leave."""

import errno
import json
import math
import os
import shlex
import shutil
import signal
import socket
import sys
import time
from pathlib import Path

assert sys.platform == "linux"

from agent.checkpoint.archive import Belongings, Shelf, empty
from agent.checkpoint.computation import BrokenError, Computation, MissedError, NotNowError
from agent.checkpoint.installation import Installation
from agent.checkpoint.protocol import NEWS, ORDER, ArchiveName, Ending, News, Order
from agent.runner.keeper.protocol import SANDBOX, SHIM_FOLDER
from fallow import linking
from fallow.errors import FallowError
from fallow.host import linux

_LEAVE = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
_TRIES = 20
_LOOK_AGAIN = 60
"""Seconds between looks for DMTCP's errors, and before a checkpoint that could not be made is tried again."""


class Shim:
    def __init__(self, order: Order, folder: Path, belongings: Belongings, *, by_hand: bool) -> None:
        self._by_hand = by_hand
        self._order, self._folder, self._belongings = order, folder, belongings
        self._shelf = Shelf(folder, durable=by_hand)
        self._news = News()
        self._failure = Ending.FAILED
        """What it means if something goes wrong now."""
        self._warning = ""

    def run(self) -> News:
        signal.pthread_sigmask(signal.SIG_BLOCK, {*_LEAVE, signal.SIGCHLD})
        linux.adopt_orphans()
        news = self._news
        try:
            news.ending = self._attend(self._begin())
        except (FallowError, OSError) as error:
            news.errno = (error.errno or 0) if isinstance(error, OSError) else 0
            news.ending = Ending.FAILED if news.errno in (errno.ENOSPC, errno.EDQUOT) else self._failure
            news.reason = _words(error)
            if news.ending is Ending.CANNOT_START and isinstance(error, BrokenError):
                news.reason = f"{news.reason.rstrip('.')}. This program may run only without checkpoints"
        finally:
            linux.end_descendants()
        self._publish()
        return news

    def _begin(self) -> Computation:
        if (dmtcp := Installation.find(self._order.dmtcp)) is None:
            raise FallowError(f"there is no DMTCP {f'in {self._order.dmtcp}' if self._order.dmtcp else 'on PATH'}")
        self._news.platform = dmtcp.platform()
        computation = Computation(dmtcp, self._folder, self._order.environment, moves=not self._by_hand)
        if name := self._shelf.newest():
            self._failure, began = Ending.CANNOT_RESUME, time.monotonic()
            self._shelf.unpack(name, self._belongings, self._facts())
            computation.restart()
            self._news.saving = computation.cpu()
            self._log(f"Resumed from {self._describe(name, began)}.")
        else:
            self._failure = Ending.CANNOT_START
            command = [_program(self._order), *self._order.command[1:]]
            _prepare_streams(self._order)
            computation.launch(command, self._order)
            self._log(f"Started {shlex.join(command)}.")
        return computation

    def _facts(self) -> dict[str, str]:
        return {"platform": self._news.platform, "folder": os.getcwd(), "command": shlex.join(self._order.command)}

    def _attend(self, computation: Computation) -> Ending:
        interval, leaving = self._order.interval or math.inf, False
        due = time.monotonic() + interval
        while (status := computation.exit()) is None:
            if leaving:
                self._news.reason = self._checkpoint(computation, last=True)
                if not self._news.reason or computation.exit() is None:
                    return Ending.LEFT
            elif time.monotonic() >= due:
                problem = self._checkpoint(computation, last=False)
                due = time.monotonic() + (min(interval, _LOOK_AGAIN) if problem else interval)
                self._warn(problem if computation.exit() is None else "")
            else:
                heard = signal.sigtimedwait({*_LEAVE, signal.SIGCHLD}, min(max(due - time.monotonic(), 0), _LOOK_AGAIN))
                leaving = heard is not None and heard.si_signo in _LEAVE
                computation.check()
        computation.check()
        self._news.exit = status
        self._log(f"The program ended with status {status}.")
        return Ending.EXITED

    def _checkpoint(self, computation: Computation, *, last: bool) -> str:
        """Returns why there is none."""
        self._failure, began = Ending.FAILED, time.monotonic()
        for tries_left in reversed(range(_TRIES)):
            try:
                self._pack(computation, last=last)
                break
            except (NotNowError, OSError) as error:
                if computation.is_over:
                    raise BrokenError(_words(error)) from None
                empty(computation.images)
                if not (isinstance(error, MissedError) and tries_left):
                    return _words(error)
        name = self._shelf.newest()
        assert name is not None
        self._news.archive, self._news.size = str(name), self._shelf.size(name)
        if not last:
            self._publish()
            if computation.is_over:
                computation.restart()
        empty(computation.images)
        self._log(f"Made {self._describe(name, began)}.")
        return ""

    def _pack(self, computation: Computation, *, last: bool) -> None:
        with self._shelf.packing() as packer:
            before = computation.cpu()
            computation.checkpoint(lambda: packer.add_belongings(self._belongings, self._facts()), last=last)
            self._news.saving += max(computation.cpu() - before, 0) - time.process_time()
            try:
                packer.add_images(computation.images)
            finally:
                self._news.saving += time.process_time()

    def _describe(self, name: ArchiveName, began: float) -> str:
        size, seconds = self._shelf.size(name) / 2**20, time.monotonic() - began
        return f"checkpoint {name.number}, of {size:,.0f} MiB, in {seconds:.1f} s"

    def _warn(self, problem: str) -> None:
        if problem and problem != self._warning:
            print(f"Fallow: no checkpoint could be made, because {problem}.", file=sys.stderr, flush=True)
        self._warning = problem

    def _log(self, message: str) -> None:
        if self._order.log:
            with open(self._order.log, "a", errors="backslashreplace") as file:
                print(time.strftime("%F %T"), socket.gethostname(), message, file=file)

    def _publish(self) -> None:
        (draft := self._folder / f"{NEWS}.draft").write_text(json.dumps(vars(self._news)))
        draft.replace(self._folder / NEWS)


def _words(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror + (f" ({error.filename})" if error.filename else "")
    return str(error)


def _program(order: Order) -> str:
    """Found as the keeper would. The shell that starts it could not tell its own failure from the program's."""
    name = order.command[0]
    search = order.environment.get("PATH")
    program = name if "/" in name else f"./{name}" if os.path.isfile(name) else shutil.which(name, path=search)
    if program is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)
    if problem := linking.obstacle(linking.behind(program)):
        raise FallowError(problem)
    return program


def _prepare_streams(order: Order) -> None:
    for path, mode in ((order.stdin, "rb"), (order.stdout, "wb"), (order.stderr, "wb")):
        if path:
            open(path, mode).close()


def main() -> int:
    """For an agent, whose keeper has given this process a network and temporary folders of its own."""
    folder = Path(SHIM_FOLDER)
    order = Order(**json.loads((folder / ORDER).read_bytes()))
    belongings = Belongings(Path(SANDBOX), map(Path, ("/tmp", "/var/tmp")), folder.glob("std*"))
    news = Shim(order, folder, belongings, by_hand=False).run()
    return int(news.ending is not Ending.EXITED or news.exit != 0)
