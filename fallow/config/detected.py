"""Facts about this machine, under the names that HTCondor gives them. None of them asks the network."""

import sys

_OPSYS = {"win32": "WINDOWS", "darwin": "macOS"}
_ARCH = {"x86_64": "X86_64", "amd64": "X86_64", "x86": "INTEL", "i386": "INTEL", "i686": "INTEL", "arm64": "aarch64"}


def opsys() -> str:
    return _OPSYS.get(sys.platform, sys.platform.upper())


def arch() -> str:
    machine = uname_arch()
    return _ARCH.get(machine.lower(), machine)


def uname_arch() -> str:
    import platform

    return platform.machine()
