"""`condor_lint`: advice on a submit file."""

import sys
from functools import partial

from fallow.client import linting
from fallow.condor.flags import Command, CommandLine, Flag
from fallow.condor.submit import FILE_FLAGS, OPERANDS, read_file

_COMMAND = Command(
    "condor_lint",
    OPERANDS,
    "Give advice on a submit file, and queue nothing. Exits 1 if there is advice, and 2 if a submit would be refused.",
    (*FILE_FLAGS, Flag("json", 1, "print JSON"), Flag("rules", 1, "list the rules instead")),
)


def main() -> int:
    return _COMMAND.run(_run, sys.argv[1:])


def _run(line: CommandLine) -> int:
    if line.has("rules"):
        return linting.list_rules(as_json=line.has("json"))
    return linting.lint(partial(read_file, line), line.values("silence"), as_json=line.has("json"))
