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
from agent.runner.keeper.enclosure import Enclosure
from agent.runner.keeper.protocol import LOWEST_PRIORITY, Launch, Status, Verb
from agent.runner.keeper.watch import renice_session
from fallow.host import linux_tree

BURST = 0.1
"""How often a job is paused or let go to keep it to the owner's CPU share, where the kernel cannot."""


@dataclass(eq=False)
class Shepherd:
    pid: int
    channel: socket.socket
    nice: int | None
    """None once its session's priority has been changed, so that it is not used again."""
    job: "Job | None" = None
    heard: bytes = b""
    idle_since: float = 0.0

    @classmethod
    def fork(cls, means: shepherd.Means, nice: int) -> "Shepherd":
        ours, theirs = socket.socketpair()
        if pid := os.fork():
            theirs.close()
            return cls(pid, ours, nice)
        try:
            os.closerange(3, theirs.fileno())
            os.closerange(theirs.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
            shepherd.serve(theirs, means, nice)
        except (ConnectionError, SystemExit):
            pass
        except BaseException:
            traceback.print_exc()
        os._exit(0)


@dataclass
class _Allowance:
    """CPU seconds that a job earns as time passes. It cannot save up more than a burst's worth."""

    cores: float
    used: float
    settled: float
    balance: float = 0.0

    def settle(self, used: float, now: float) -> None:
        self.balance = min(self.balance + (now - self.settled) * self.cores - (used - self.used), BURST * self.cores)
        self.used, self.settled = used, now

    @property
    def is_spent(self) -> bool:
        return self.balance < 0


class Job:
    def __init__(self, earlier: Status, launch: Launch, below: Shepherd, enclosure: Enclosure, cpu_share: int) -> None:
        self._earlier = earlier
        self.status = Status(earlier.job, memory=earlier.memory, run=launch.run)
        self._count_cpu(0.0, 0.0)
        self._launch, self._shepherd, self._enclosure, self._cpu_share = launch, below, enclosure, cpu_share
        self._kill_signal = signal.Signals.__members__.get(launch.kill_signal, signal.SIGTERM)
        self._program: linux_tree.Process | None = None
        self._early: list[Verb] = []
        """What was asked before the program had started."""
        self._halted = False
        self._allowance: _Allowance | None = None

    def began(self, pid: int) -> None:
        self.status.started = self._earlier.started or time.monotonic()
        self._program = linux_tree.describe(pid)
        self.share_cpu(self._cpu_share)
        for verb in self._early:
            self.obey(verb)

    def finish(self, last: Status) -> None:
        status = self.status
        status.ended, status.exit, status.error, status.errno = last.ended, last.exit, last.error, last.errno
        status.excess, status.needed, status.allowed = last.excess, last.needed, last.allowed
        status.started = self._earlier.started or last.started or status.started
        status.memory = max(status.memory, last.memory)
        self._count_cpu(last.user_cpu, last.system_cpu)

    def _count_cpu(self, user: float, system: float) -> None:
        self.status.user_cpu = max(self.status.user_cpu, self._earlier.user_cpu + user)
        self.status.system_cpu = max(self.status.system_cpu, self._earlier.system_cpu + system)

    def lose(self) -> None:
        """Its shepherd has died."""
        self._enclosure.close(self._launch, last := Status("", ended=time.monotonic()))
        self.finish(last)

    @property
    def _has_processes(self) -> bool:
        return self.status.started is not None and self.status.ended is None

    def share_cpu(self, share: int) -> None:
        self._cpu_share = share
        if self._has_processes and (cores := self._launch.cpus * share / 100):
            if self._allowance and self._allowance.is_spent and not self._halted:
                self._enclosure.thaw()
            by_bursts = not self._enclosure.limit_cpu(cores) and share < 100
            self._allowance = _Allowance(cores, sum(self._enclosure.cpu()), time.monotonic()) if by_bursts else None

    @property
    def runs_in_bursts(self) -> bool:
        return self._allowance is not None and self._has_processes and not self._halted

    def ration(self) -> None:
        if self._allowance and self.runs_in_bursts:
            was_spent = self._allowance.is_spent
            self._allowance.settle(sum(self._enclosure.cpu()), time.monotonic())
            if self._allowance.is_spent:
                self._enclosure.freeze()
            elif was_spent:
                self._enclosure.thaw()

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
            self._enclosure.kill()

    def halt(self) -> None:
        """Not before the program has started: stopping it half-way there would stall its shepherd."""
        if self._has_processes:
            self._halted = True
            self._enclosure.freeze()
            self.status.processes = sum(1 for _ in linux_tree.below(self._shepherd.pid))

    def _thaw(self) -> None:
        self.status.frozen = None
        if self._halted:
            self._halted = False
            self._enclosure.thaw()

    def _is_running(self) -> bool:
        """A program that has already ended by itself keeps its result."""
        current = self._program and linux_tree.describe(self._program.pid)
        if current is None or self._program is None or current.born != self._program.born:
            return False
        return not current.dead or len(linux_tree.threads(current.pid)) > 1

    def _lower_priority(self) -> None:
        self._shepherd.nice = None
        for process in linux_tree.below(self._shepherd.pid):
            renice_session(process.pid, LOWEST_PRIORITY)
            for thread in linux_tree.threads(process.pid):
                with contextlib.suppress(OSError):
                    os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))

    def measure(self) -> None:
        """Bring the status up to date."""
        if not self._has_processes:
            return
        status, processes = self.status, list(linux_tree.below(self._shepherd.pid))
        self._count_cpu(*self._enclosure.cpu())
        status.memory = max(status.memory, self._enclosure.memory() or sum(each.memory for each in processes))
        status.processes = len(processes)
        if self._halted and not self._enclosure.is_frozen():
            self.halt()
