"""`condor_compile`. DMTCP needs nothing linked in, so this runs the build as it is and then checks what it made."""

import os
import stat
import subprocess
import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise

from fallow import linking
from fallow.command import run_command, tell
from fallow.errors import FallowError

_USAGE = """Usage: condor_compile cc|g++|gfortran|ld|make|... [ARGUMENTS...]

Run a build, and say whether each program that it makes can be checkpointed. Exit 1 if one cannot."""
_NO_LINKING = frozenset({"-c", "-S", "-E", "-shared"})


def main() -> int:
    return run_command(lambda: _build(sys.argv[1:]), prefix="condor_compile")


def _build(command: Sequence[str]) -> int:
    if not command or command[0] in ("-h", "-help", "--help"):
        print(_USAGE, file=sys.stdout if command else sys.stderr)
        return 0 if command else 1
    before = set(_executables(command))
    try:
        status = subprocess.run(command).returncode
    except OSError as error:
        raise FallowError(f"cannot run {command[0]}: {error.strerror}.") from None
    if status:
        return status if status > 0 else 128 - status
    made = sorted({path for path, _ in set(_executables(command)) - before if linking.is_program(path)})
    obstacles = {path: linking.obstacle(path) for path in made}
    for path, obstacle in obstacles.items():
        tell(f"condor_compile: {obstacle or f'{path} can be checkpointed. Submit it with `checkpoint = true`'}.")
    if not made and _NO_LINKING.isdisjoint(command):
        tell("condor_compile: no new program appeared here, so none was checked.")
    return int(any(obstacles.values()))


def _executables(command: Sequence[str]) -> Iterator[tuple[str, int]]:
    """Those that the command may write, each with the time of its last change."""
    for path in _candidates(command):
        try:
            facts = os.lstat(path)
        except OSError:
            continue
        if stat.S_ISREG(facts.st_mode) and facts.st_mode & stat.S_IXUSR:
            yield os.path.normpath(path), facts.st_ctime_ns


def _candidates(command: Sequence[str]) -> Iterator[str]:
    if outputs := _values(command, "-o"):
        yield from outputs
        return
    for top in _values(command, "-C") or ["."]:
        for folder, folders, files in os.walk(top):
            folders[:] = [name for name in folders if not name.startswith(".") and name != "CMakeFiles"]
            yield from (os.path.join(folder, name) for name in files)


def _values(command: Sequence[str], flag: str) -> list[str]:
    return [word.removeprefix(flag) or after for word, after in pairwise([*command, ""]) if word.startswith(flag)]
