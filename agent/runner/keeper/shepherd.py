"""A shepherd runs one job after another, and ends all that each has started. It ends with the keeper."""

import contextlib
import json
import os
import resource
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator

assert sys.platform == "linux"

from agent.runner.keeper.accounts import Accounts
from agent.runner.keeper.protocol import Launch, Status, build, encode
from fallow.host import Account, linux, linux_tree

LOWEST_PRIORITY = 19


def renice_session(pid: int, nice: int) -> None:
    """Where the kernel schedules by session, a process's own nice value counts only inside its session."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/autogroup", "wb", buffering=0) as file:
        file.write(b"%d" % nice)


def serve(channel: socket.socket, accounts: Accounts | None, nice: int) -> None:
    os.setsid()
    linux.adopt_orphans()
    if nice:
        os.nice(nice)
        renice_session(os.getpid(), nice)
    alarm, bell = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(bell, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit())
    try:
        for line in channel.makefile("rb"):
            status = Status("")
            try:
                process = _spawn(build(Launch, json.loads(line)), accounts)
            except OSError as error:
                where = f" ({error.filename})" if error.filename else ""
                status.error, status.errno = f"{error.strerror or error}{where}", error.errno or 0
            except ValueError as error:
                status.error = str(error)
            else:
                status.started = time.monotonic()
                channel.sendall(b"%d\n" % process.pid)
                process.returncode = status.exit = _wait(process.pid, status, channel, alarm)
            status.ended = time.monotonic()
            channel.sendall(encode(status))
    finally:
        linux.end_descendants()


@contextlib.contextmanager
def _acting_as(account: Account | None) -> Iterator[None]:
    if account is None:
        yield
        return
    os.setgroups(account.groups)
    os.setegid(account.gid)
    os.seteuid(account.uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)


def _spawn(launch: Launch, accounts: Accounts | None) -> subprocess.Popen[bytes]:
    account = accounts.of(launch.guest, launch.in_place_as) if accounts else None
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(os.chdir, "/")

        def stream(path: str | None, flags: int) -> int:
            if path and flags and launch.in_place_as and os.path.dirname(path):
                os.makedirs(os.path.dirname(path), exist_ok=True)
            descriptor = os.open(path or os.devnull, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)  # it may be a FIFO
            cleanup.callback(os.close, descriptor)
            os.set_blocking(descriptor, True)
            return descriptor

        writing = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if launch.append else os.O_TRUNC)
        with _acting_as(account):
            os.chdir(launch.folder)
            stdin, stdout = stream(launch.stdin, os.O_RDONLY), stream(launch.stdout, writing)
            stderr = stdout if launch.stderr == launch.stdout else stream(launch.stderr, writing)
            program = launch.command[0]
            program = os.path.join(".", program) if os.path.isfile(program) else program
        return subprocess.Popen(
            [program, *launch.command[1:]],
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            env=launch.environment,
            process_group=0,
            user=account.uid if account else None,
            group=account.gid if account else None,
            extra_groups=account.groups if account else None,
        )


def _wait(program: int, status: Status, channel: socket.socket, alarm: int) -> int:
    """Reap until the program has ended, and then until nothing that it started is left."""
    # A child's peak memory starts at that of the process which spawned it, so a smaller one cannot be told.
    floor = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    code: int | None = None
    while True:
        try:
            pid, result, used = os.wait4(-1, os.WNOHANG)
        except ChildProcessError:
            assert code is not None
            return code
        if pid:
            status.user_cpu += used.ru_utime
            status.system_cpu += used.ru_stime
            status.memory = max(status.memory, used.ru_maxrss if used.ru_maxrss > floor else 0)
            code = os.waitstatus_to_exitcode(result) if pid == program and code is None else code
            continue
        if code is not None:
            linux_tree.kill_below(os.getpid())
        if channel.fileno() in select.select([channel.fileno(), alarm], [], [], None if code is None else 0.1)[0]:
            raise ConnectionError("the keeper has gone")
        with contextlib.suppress(BlockingIOError):
            os.read(alarm, 4096)
