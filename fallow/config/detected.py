"""Facts about this machine, and the predefined macros that hold them. None of them asks the network."""

import os
import sys
from collections.abc import Callable, Mapping

_OPSYS = {"win32": "WINDOWS", "darwin": "macOS"}
_ARCH = {"x86_64": "X86_64", "amd64": "X86_64", "x86": "INTEL", "i386": "INTEL", "i686": "INTEL", "arm64": "aarch64"}
_SUBSYSTEMS = ("Master", "Collector", "Negotiator", "Schedd", "Startd", "Starter", "Shadow", "Tool", "Submit")


def opsys() -> str:
    return _OPSYS.get(sys.platform, sys.platform.upper())


def arch() -> str:
    machine = _machine()
    return _ARCH.get(machine.lower(), machine)


def detectors(subsystem: str, environ: Mapping[str, str]) -> dict[str, Callable[[], object]]:
    """How to find each predefined macro's value, for when something asks for it."""
    return {
        "ARCH": arch,
        "DETECTED_CORES": _cpus,
        "DETECTED_CPUS": _cpus,
        "DETECTED_CPUS_LIMIT": lambda: _allowed_cpus(environ),
        "DETECTED_HOSTNAME": _hostname,
        "DETECTED_LOCAL_DIR": _local_dir,
        "DETECTED_MEMORY": _memory,
        "DETECTED_PHYSICAL_CPUS": _physical_cpus,
        "IP_ADDRESS": _address,
        "IPV4_ADDRESS": _address,
        "IsLinux": lambda: opsys() == "LINUX",
        "IsWindows": lambda: opsys() == "WINDOWS",
        "OPSYS": opsys,
        "PID": os.getpid,
        "PPID": os.getppid,
        "SUBSYSTEM": lambda: subsystem.upper() or "TOOL",
        "UNAME_ARCH": _machine,
        "UNAME_OPSYS": opsys,
        "USERNAME": _user_name,
        **{f"Is{name}": _is(name, subsystem or "Tool") for name in _SUBSYSTEMS},
    }


def _is(name: str, subsystem: str) -> Callable[[], bool]:
    return lambda: name.lower() == subsystem.lower()


def _machine() -> str:
    import platform

    return platform.machine()


def _cpus() -> int:
    return os.cpu_count() or 1


def _allowed_cpus(environ: Mapping[str, str]) -> int:
    limits = [environ.get(name, "") for name in ("OMP_THREAD_LIMIT", "SLURM_CPUS_ON_NODE")]
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else _cpus()
    return min([usable, *(int(limit) for limit in limits if limit.isdecimal() and int(limit))])


def _physical_cpus() -> int:
    import psutil

    return psutil.cpu_count(logical=False) or _cpus()


def _memory() -> int:
    import psutil

    return psutil.virtual_memory().total // 2**20


def _hostname() -> str:
    import socket

    return socket.gethostname()


def _address() -> str:
    """The most public IPv4 address that an interface has."""
    import ipaddress
    import socket

    import psutil

    addresses = [
        ipaddress.IPv4Address(entry.address)
        for entries in psutil.net_if_addrs().values()
        for entry in entries
        if entry.family == socket.AF_INET
    ]
    return str(min(addresses, key=lambda a: (a.is_loopback, a.is_link_local, a.is_private), default="127.0.0.1"))


def _local_dir() -> str:
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        return "/var/lib/fallow"
    import platformdirs

    return str(platformdirs.user_state_path("fallow") / "service")


def _user_name() -> str:
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a uid without an account, as in many containers
        return ""
