"""The keeper's loop. Arguments: its folder, the lease, and as root the first guest uid and the in-place list."""

import contextlib
import json
import os
import selectors
import signal
import socket
import sys
import time
from functools import partial
from pathlib import Path

assert sys.platform == "linux"

from agent.runner.keeper.accounts import Accounts
from agent.runner.keeper.job import Job, Shepherd
from agent.runner.keeper.protocol import SILENCE, SOCKET, Command, Launch, Report, Status, Verb, build, encode
from fallow.host import linux, linux_tree

_READ = selectors.EVENT_READ


class Keeper:
    def __init__(self, listener: socket.socket, lease: float, accounts: Accounts | None) -> None:
        self._listener, self._lease, self._accounts = listener, lease, accounts
        self._selector = selectors.DefaultSelector()
        self._selector.register(listener, _READ, self._accept)
        self._jobs: dict[str, Job] = {}
        self._shepherds: list[Shepherd] = []
        self._agent: socket.socket | None = None
        self._heard, self._heard_at = b"", time.monotonic()
        self._news: dict[str, Status] = {}
        self._was_greeted = False

    def run(self) -> None:
        """Until the agent is gone and has left no job, or has been gone for a lease."""
        while True:
            patience = SILENCE if self._agent or not self._was_greeted else self._lease if self._jobs else 0.0
            left = self._heard_at + patience - time.monotonic()
            ready = self._selector.select(max(left, 0))
            for key, _ in ready:
                if self._selector.get_map().get(key.fd) is key:
                    key.data()
            if self._news:
                self._tell(Report(list(self._news.values())))
            if left <= 0 and not ready:
                if self._agent is None:
                    return
                self._lose_agent()

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        if linux.peer_uid(connection) != os.geteuid():
            connection.close()
            return
        self._lose_agent()
        connection.settimeout(SILENCE)
        self._agent, self._heard, self._heard_at, self._was_greeted = connection, b"", time.monotonic(), True
        self._selector.register(connection, _READ, partial(self._hear_agent, connection))
        self._measure()

    def _lose_agent(self) -> None:
        """Nobody is watching for the owner now, so nothing may run."""
        if self._agent:
            self._selector.unregister(self._agent)
            self._agent.close()
            self._agent, self._heard_at = None, time.monotonic()
            for job in self._jobs.values():
                job.halt()

    def _tell(self, report: Report) -> None:
        self._news.clear()
        if self._agent:
            try:
                self._agent.sendall(encode(report))
            except OSError:
                self._lose_agent()

    def _hear_agent(self, connection: socket.socket) -> None:
        if not (data := _receive(connection)):
            self._lose_agent()
            return
        *lines, self._heard = (self._heard + data).split(b"\n")
        self._heard_at = time.monotonic()
        for line in lines:
            self._obey(build(Command, values := json.loads(line)), values.get("launch"))

    def _obey(self, command: Command, launch: dict[str, object]) -> None:
        verb, job = Verb(command.verb), self._jobs.get(command.job)
        if verb is Verb.MEASURE:
            self._measure()
        elif verb is Verb.START and job is None:
            self._start(command.job, build(Launch, launch))
        elif verb is Verb.RELEASE and job and job.status.ended is not None:
            del self._jobs[command.job]
        elif job:
            job.obey(verb)
            self._news[command.job] = job.status

    def _start(self, name: str, launch: Launch) -> None:
        shepherd = next((each for each in self._shepherds if each.job is None and each.nice == launch.nice), None)
        try:
            if shepherd is None:
                shepherd = Shepherd.fork(self._accounts, launch.nice)
                self._shepherds.append(shepherd)
                self._selector.register(shepherd.channel, _READ, partial(self._hear_shepherd, shepherd))
            shepherd.channel.sendall(encode(launch))
        except OSError:
            self._news[name] = Status(name, ended=time.monotonic())
            return
        self._jobs[name] = shepherd.job = Job(name, shepherd, launch.kill_signal)

    def _hear_shepherd(self, shepherd: Shepherd) -> None:
        data = _receive(shepherd.channel)
        *lines, shepherd.heard = (shepherd.heard + data).split(b"\n")
        if job := shepherd.job:
            self._news[job.status.job] = job.status
            for said in map(json.loads, lines):
                if isinstance(said, int):
                    job.began(said)
                    if self._agent is None:
                        job.halt()
                else:
                    job.finish(build(Status, said))
                    shepherd.job = None
        if not data or (shepherd.job is None and shepherd.nice is None):
            self._dismiss(shepherd)

    def _dismiss(self, shepherd: Shepherd) -> None:
        """If it died with a job, that job's processes have come to the keeper, and are ended here."""
        self._selector.unregister(shepherd.channel)
        shepherd.channel.close()
        self._shepherds.remove(shepherd)
        linux_tree.kill_below(os.getpid(), sparing={each.pid for each in self._shepherds})
        if shepherd.job:
            shepherd.job.finish(Status("", ended=time.monotonic()))

    def _measure(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG):
                pass
        cpu = sum(os.times()[:4]) + sum(job.measure() for job in self._jobs.values())
        for shepherd in self._shepherds:
            if process := linux_tree.describe(shepherd.pid):
                cpu += sum(process.cpu + process.reaped_cpu)
        unstarted = [status for name, status in self._news.items() if name not in self._jobs]
        self._tell(Report([*unstarted, *(job.status for job in self._jobs.values())], cpu))


def _receive(connection: socket.socket) -> bytes:
    try:
        return connection.recv(1 << 20)
    except OSError:
        return b""


def main() -> int:
    folder, lease, *as_root = sys.argv[1:]
    lock = os.open(os.path.join(folder, "keeper.lock"), os.O_RDWR | os.O_CREAT, 0o600)
    if not linux.lock(lock):
        return 0
    # Jobs inherit ignored and blocked signals, and could then not trap their kill_sig.
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGPIPE}:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    linux.adopt_orphans()
    accounts = Accounts(int(as_root[0]), as_root[1]) if as_root else None
    try:
        with linux.listen(Path(folder, SOCKET), 0o600) as listener:
            Keeper(listener, float(lease), accounts).run()
    finally:
        linux.end_descendants()
    return 0
