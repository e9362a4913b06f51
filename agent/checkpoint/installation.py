"""Finds DMTCP, and names the platform that its images belong to."""

import hashlib
import os
import platform
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from fallow.errors import FallowError

_PROGRAMS = ("dmtcp_launch", "dmtcp_restart", "dmtcp_coordinator", "dmtcp_command")
_LIBRARIES = ("lib/dmtcp/libdmtcp.so", "lib64/dmtcp/libdmtcp.so", "lib/*/dmtcp/libdmtcp.so")
_C_LIBRARY = re.compile(r" (/.*/(?:libc|ld)[-.][^/\s]*)")
_INSTRUCTIONS = re.compile(
    r"s?sse|avx|amx|apx|fma|bmi|v?aes|sha|gfni|xsave|v?pclmul|f16c|popcnt|abm|adx|movbe|rdrand|rdseed|rtm$|fsgsbase|pku"
)


@dataclass(frozen=True)
class Installation:
    programs: Path
    library: Path

    @classmethod
    def find(cls, folder: str) -> "Installation | None":
        """`folder` has the programs, or a `bin` that does. If it is empty, they are looked for on PATH."""
        places = os.pathsep.join([os.path.join(folder, "bin"), folder]) if folder else None
        if (found := shutil.which(_PROGRAMS[0], path=places)) is None:
            return None
        programs = Path(found).resolve().parent
        library = next((each for pattern in _LIBRARIES for each in programs.parent.glob(pattern)), None)
        missing = next((name for name in _PROGRAMS if not os.access(programs / name, os.X_OK)), None)
        if missing or library is None:
            raise FallowError(f"the DMTCP in {programs.parent} has no {missing or _LIBRARIES[0]}")
        return cls(programs, library.resolve())

    def code(self) -> list[Path]:
        """Files that are in every image, and that a restored program expects to find unchanged."""
        return [self.library, *map(Path, sorted(set(_C_LIBRARY.findall(Path("/proc/self/maps").read_text()))))]

    def platform(self) -> str:
        """DMTCP's path counts, since a restored program hands it on to those that it starts."""
        system, summary = platform.uname(), hashlib.sha256(os.fsencode(self.programs) + _instructions().encode())
        for path in self.code():
            with path.open("rb") as file:
                summary.update(hashlib.file_digest(file, "sha256").digest())
        return f"{system.system} {system.machine} {system.release} {summary.hexdigest()[:12]}"


def _instructions() -> str:
    """Libraries choose among these once, when they load. An x86's other flags vary with its firmware."""
    with open("/proc/cpuinfo") as file:
        for line in file:
            name, _, flags = map(str.strip, line.partition(":"))
            if name in ("flags", "Features", "isa"):
                return " ".join(sorted(each for each in flags.split() if name != "flags" or _INSTRUCTIONS.match(each)))
    return ""
