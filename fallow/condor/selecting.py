"""The words and flags by which the condor_* commands pick jobs and slots."""

from fallow.classad import ClassAdSyntaxError, Expression, parse
from fallow.condor.flags import CommandLine, Flag
from fallow.errors import FallowError

CONSTRAINT = Flag("constraint", 3, "only those for which this is true", ("EXPRESSION",))


def expression(text: str) -> Expression:
    try:
        return parse(text)
    except ClassAdSyntaxError as error:
        raise FallowError(f'Parse error in expression "{text}": {error}') from error


def constraint_of(line: CommandLine) -> str | None:
    return " && ".join(f"({expression(text).source})" for text in line.values("constraint")) or None
