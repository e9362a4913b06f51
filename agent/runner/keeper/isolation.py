"""What a keeper with root does to a job's first process, between fork and exec, to keep it from the owner's things."""

import contextlib
import os
import resource
import shutil
import sys
import threading
from dataclasses import replace
from pathlib import Path

assert sys.platform == "linux"

from agent.runner.keeper import kernel
from agent.runner.keeper.protocol import LOWEST_PRIORITY, SANDBOX, Abilities, Launch
from fallow.host import Account

_PLACES = {"tmp": "/tmp", "var-tmp": "/var/tmp", "sandbox": SANDBOX}
_PLAIN = kernel.MS_NOSUID | kernel.MS_NODEV
_SHARED_MEMORY = 2
"""The size of /dev/shm, in memory limits: a job must be able to pass its limit to be told that it has."""


def can_unshare(namespace: int) -> bool:
    """Tried in a thread, which takes the new namespace with it when it ends."""
    worked = threading.Event()

    def attempt() -> None:
        with contextlib.suppress(OSError):
            _unshare(namespace)
            worked.set()

    (thread := threading.Thread(target=attempt)).start()
    thread.join()
    return worked.is_set()


def _unshare(namespace: int) -> None:
    if namespace == kernel.CLONE_NEWNS:
        kernel.unshare(namespace | kernel.CLONE_NEWIPC)
        kernel.mount("", "/", kernel.MS_REC | kernel.MS_SLAVE)  # automounts still arrive, and nothing goes back
    else:
        kernel.unshare(namespace)
        kernel.raise_loopback()


def _has_own_files(launch: Launch, abilities: Abilities) -> bool:
    return abilities.private_files and launch.in_place_as is None and bool(launch.attempt_folder)


def as_seen_inside(launch: Launch, abilities: Abilities) -> Launch:
    if not _has_own_files(launch, abilities):
        return launch
    moved = {os.path.join(launch.attempt_folder, name): place for name, place in _PLACES.items()}
    folder, name = os.path.split(launch.command[0])
    return replace(
        launch,
        command=[os.path.join(moved.get(folder, folder), name), *launch.command[1:]],
        environment={key: moved.get(value, value) for key, value in launch.environment.items()},
    )


def isolate(launch: Launch, account: Account, abilities: Abilities) -> None:
    Path("/proc/self/oom_score_adj").write_text("1000")
    if launch.in_place_as is None and launch.max_disk:
        _cap(resource.RLIMIT_FSIZE, largest_file(launch) << 10)
    if not launch.network:
        _unshare(kernel.CLONE_NEWNET)
    if _has_own_files(launch, abilities):
        _unshare(kernel.CLONE_NEWNS)
        _arrange_files(launch)
    if launch.nice == LOWEST_PRIORITY:
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    _cap(resource.RLIMIT_NICE, 0)
    _cap(resource.RLIMIT_RTPRIO, 0)
    if launch.in_place_as is None and launch.max_processes:  # this counts by uid, and a guest's is its alone
        _cap(resource.RLIMIT_NPROC, launch.max_processes)
    kernel.forbid_new_privileges()
    if abilities.scoped_sockets:
        kernel.scope_sockets()
    os.setgroups(account.groups)
    os.setgid(account.gid)
    os.setuid(account.uid)


def largest_file(launch: Launch) -> int:
    """KiB. One `fallocate` must not fill the disk before the shepherd looks again. This binds shared memory too."""
    return max(shutil.disk_usage(launch.attempt_folder).free >> 11, launch.max_disk, launch.max_memory * _SHARED_MEMORY)


def _cap(kind: int, most: int) -> None:
    hard = resource.getrlimit(kind)[1]
    most = min(most, sys.maxsize if hard == resource.RLIM_INFINITY else hard)
    resource.setrlimit(kind, (most, most))


def _arrange_files(launch: Launch) -> None:
    """The job's folders are opened first, since they lie in one that is about to be hidden."""
    sources = {
        place: os.open(os.path.join(launch.attempt_folder, name), os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW)
        for name, place in _PLACES.items()
    }
    kernel.set_writable("/", writable=False)
    for folder in filter(os.path.isdir, launch.writable):
        _lend(folder, folder)
    for folder in launch.hidden:
        if os.path.isdir(folder):
            kernel.mount("hidden", folder, _PLAIN | kernel.MS_RDONLY, "tmpfs", "mode=755")
    for place, source in sources.items():
        os.makedirs(place, exist_ok=True)
        _lend(f"/proc/self/fd/{source}", place)
    if os.path.isdir("/dev/shm"):
        kernel.mount("shm", "/dev/shm", _PLAIN, "tmpfs", f"mode=1777,size={launch.max_memory * _SHARED_MEMORY}k")
    with contextlib.suppress(OSError):  # refused in some containers, and before Linux 5.8
        kernel.mount("proc", "/proc", _PLAIN | kernel.MS_NOEXEC, "proc", "hidepid=invisible")
    os.chdir(SANDBOX)


def _lend(source: str, place: str) -> None:
    kernel.mount(source, place, kernel.MS_BIND | kernel.MS_REC)
    kernel.set_writable(place, writable=True)
