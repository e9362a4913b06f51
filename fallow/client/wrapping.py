"""What marks a job of `fallow run`, and the shell that some need, to make folders in the sandbox and start in one."""

import shlex
from collections.abc import Sequence

MARK = "fallow run"
"""In place of the name of a submit file, and as the shell's `$0`."""
ITEM = "FALLOW_ITEM"
_SHELL = ("/bin/sh", "-c")


def wrapper(start: str, paths: Sequence[Sequence[str]]) -> list[str]:
    """The words before the command. Each path gets its folder, and is given as the pieces round the job's item."""
    steps = [f"mkdir -p {shlex.quote(f'./{start}')}", f"cd {shlex.quote(f'./{start}')}"] if start else []
    for pieces in paths:
        path = f'"${ITEM}"'.join(map(shlex.quote, pieces))
        steps.append(f'mkdir -p "$(dirname ./{path})"')
    return [*_SHELL, " && ".join([*steps, 'exec "$@"']), MARK]


def as_given(command: Sequence[str]) -> tuple[str, ...]:
    """A job's command, without that shell."""
    return tuple(command[4:] if command[4:] and (*command[:2], command[3]) == (*_SHELL, MARK) else command)
