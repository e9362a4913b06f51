"""`condor_wait`: follow a job log until its jobs have ended."""

import contextlib
import math
import sys
import time
from collections.abc import Iterator
from typing import BinaryIO

from fallow.backoff import Backoff
from fallow.client import eventlog
from fallow.client.naming import job_range
from fallow.command import one_line, printable, tell
from fallow.condor.flags import Command, CommandLine, Flag
from fallow.errors import FallowError

_REVIVE_EVERY = 5.0
_ENDS = {eventlog.TERMINATE: "completed", eventlog.ABORT: "aborted"}

_COMMAND = Command(
    "condor_wait",
    "LOG [CLUSTER | CLUSTER.PROC]",
    "Wait until the jobs in a log have completed or been removed. It exits 0 even if they failed: see `fallow wait`.",
    (
        Flag("wait", 1, "give up after this long", ("SECONDS",)),
        Flag("num", 1, "wait for only this many jobs", ("N",)),
        Flag("status", 1, "say when each job is submitted, starts and ends"),
        Flag("echo", 1, "print the jobs' events as they are in the log"),
        Flag("allevents", 3, "go on after the jobs have ended, until -wait's time is up"),
    ),
)


def main() -> int:
    return _COMMAND.run(_run, sys.argv[1:])


def _run(line: CommandLine) -> int:
    if not 1 <= len(line.words) <= 2:
        raise FallowError("Name a log file and, if you like, one cluster or job.")
    if line.one_of("num", "allevents") and line.count("num") == 0:
        raise FallowError("-num must be greater than zero.")
    try:
        with open(line.words[0], "rb") as log:
            return _follow(log, line)
    except OSError as error:
        if error.filename is None:
            raise
        tell(f"Couldn't open {line.words[0]}: {error.strerror}")
        return 1


def _follow(log: BinaryIO, line: CommandLine) -> int:
    wanted = job_range(".".join(line.words[1].split(".")[:2])) if line.words[1:] else None
    patience, enough = line.count("wait"), line.count("num")
    until = math.inf if patience is None else time.monotonic() + patience
    pending: set[tuple[int, int]] = set()
    ended, revived, pauses = 0, -math.inf, Backoff(0.01, 0.2)
    while True:
        for (code, cluster, proc, title, *_), text in _new_events(log, line.has("echo")):
            if wanted and not (cluster == wanted.cluster and wanted.first <= proc <= wanted.last):
                continue
            print(text, end="", flush=bool(text))
            if code == eventlog.SUBMIT:
                pending.add((cluster, proc))
            elif code in _ENDS:
                pending.discard((cluster, proc))
                ended += 1
            if line.has("status") and (word := _word_for(code, title)):
                print(f"{cluster}.{proc}.0 {word}", flush=True)
            if ended == enough:
                print(f"Specifed number of jobs ({enough}) done.")  # HTCondor's spelling
                return 0
        if not (pending or enough or line.has("allevents")):
            print("All jobs done.")
            return 0
        if patience == 0:
            return 0
        if time.monotonic() > until:
            print("Time expired.")
            return 1
        if time.monotonic() - revived > _REVIVE_EVERY:
            _revive_courier()
            revived = time.monotonic()
        time.sleep(pauses.pause())


def _new_events(log: BinaryIO, with_text: bool) -> Iterator[tuple[eventlog.Logged, str]]:
    start = log.tell()
    for event in eventlog.new_events(log):
        text = ""
        if with_text:
            size = log.tell() - start
            start = log.seek(start) + size
            text = printable(log.read(size).decode(errors="replace").replace("\r\n", "\n"))
        yield event, text


def _word_for(code: int, title: bytes) -> str | None:
    if code == eventlog.EXECUTE:
        return "executing on host " + one_line(title.decode(errors="replace").partition(": ")[2].strip())
    return "submitted" if code == eventlog.SUBMIT else _ENDS.get(code)


def _revive_courier() -> None:
    """Nothing reaches the log without one."""
    from fallow.client.pool import find_pool, is_set_up

    with contextlib.suppress(FallowError):
        if is_set_up():
            find_pool()
