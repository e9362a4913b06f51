"""The keeper's hold on one job, through the shepherd that it runs below."""

import contextlib
import os
import signal
import socket
import sys
import time
import traceback
from dataclasses import dataclass

assert sys.platform == "linux"

from agent.runner.keeper import shepherd
from agent.runner.keeper.accounts import Accounts
from agent.runner.keeper.protocol import Status, Verb
from fallow.host import linux_tree


@dataclass(eq=False)
class Shepherd:
    pid: int
    channel: socket.socket
    nice: int | None
    """None once its session's priority has been changed, so that it is not used again."""
    job: "Job | None" = None
    heard: bytes = b""
    reaped_cpu: tuple[float, float] = (0.0, 0.0)
    """What its earlier jobs used."""

    @classmethod
    def fork(cls, accounts: Accounts | None, nice: int) -> "Shepherd":
        ours, theirs = socket.socketpair()
        if pid := os.fork():
            theirs.close()
            return cls(pid, ours, nice)
        try:
            os.closerange(3, theirs.fileno())
            os.closerange(theirs.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
            shepherd.serve(theirs, accounts, nice)
        except (ConnectionError, SystemExit):
            pass
        except BaseException:
            traceback.print_exc()
        os._exit(0)


class Job:
    def __init__(self, name: str, below: Shepherd, kill_signal: str) -> None:
        self.status = Status(name)
        self._shepherd = below
        self._kill_signal = signal.Signals.__members__.get(kill_signal, signal.SIGTERM)
        self._program: linux_tree.Process | None = None
        self._early: list[Verb] = []
        """What was asked before the program had started."""
        self._halted = False

    def began(self, pid: int) -> None:
        self.status.started = time.monotonic()
        self._program = linux_tree.describe(pid)
        for verb in self._early:
            self.obey(verb)

    def finish(self, last: Status) -> None:
        status = self.status
        status.ended, status.exit, status.error, status.errno = last.ended, last.exit, last.error, last.errno
        status.started = last.started or status.started
        status.memory = max(status.memory, last.memory)
        if last.exit is not None:
            status.user_cpu, status.system_cpu = last.user_cpu, last.system_cpu
            user, system = self._shepherd.reaped_cpu
            self._shepherd.reaped_cpu = user + last.user_cpu, system + last.system_cpu

    def obey(self, verb: Verb) -> None:
        if self.status.ended is not None:
            return
        if self.status.started is None:
            self._early.append(verb)
        elif verb is Verb.FREEZE:
            self.status.frozen = self.status.frozen or time.monotonic()
            self.halt()
        elif verb is Verb.THAW:
            self._thaw()
        elif verb is Verb.VACATE:
            self._lower_priority()
            if self._is_running() and self._program:
                self.status.vacated = self.status.vacated or time.monotonic()
                linux_tree.send(self._program, self._kill_signal)
            self._thaw()
        elif verb is Verb.KILL:
            if self._is_running():
                self.status.vacated = self.status.vacated or time.monotonic()
            linux_tree.kill_below(self._shepherd.pid)

    def halt(self) -> None:
        """Not before the program has started: stopping it half-way there would stall its shepherd."""
        if self.status.started is not None and self.status.ended is None:
            self._halted = True
            self.status.processes = len(linux_tree.stop_below(self._shepherd.pid))

    def _thaw(self) -> None:
        self.status.frozen = None
        if self._halted:
            self._halted = False
            linux_tree.continue_below(self._shepherd.pid)

    def _is_running(self) -> bool:
        """A program that has already ended by itself keeps its result."""
        current = self._program and linux_tree.describe(self._program.pid)
        if current is None or self._program is None or current.born != self._program.born:
            return False
        return not current.dead or len(linux_tree.threads(current.pid)) > 1

    def _lower_priority(self) -> None:
        self._shepherd.nice = None
        for process in linux_tree.below(self._shepherd.pid):
            shepherd.renice_session(process.pid, shepherd.LOWEST_PRIORITY)
            for thread in linux_tree.threads(process.pid):
                with contextlib.suppress(OSError):
                    os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))

    def measure(self) -> float:
        """Bring the status up to date. Returns the CPU seconds of the processes now below the shepherd."""
        if self.status.ended is not None or (top := linux_tree.describe(self._shepherd.pid)) is None:
            return 0.0
        processes = list(linux_tree.below(top.pid))
        user, system = (sum(each.cpu[kind] + each.reaped_cpu[kind] for each in processes) for kind in (0, 1))
        status, earlier = self.status, self._shepherd.reaped_cpu
        status.user_cpu = max(status.user_cpu, user + top.reaped_cpu[0] - earlier[0])
        status.system_cpu = max(status.system_cpu, system + top.reaped_cpu[1] - earlier[1])
        status.memory = max(status.memory, sum(each.memory for each in processes))
        status.processes = len(processes)
        if self._halted and not all(each.halted for each in processes):
            self.halt()
        return user + system
