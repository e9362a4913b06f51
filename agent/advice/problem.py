"""Something that is wrong with a policy, and the line that is to blame."""

import re
from enum import Enum

from msgspec import Struct

from fallow.config import Config
from fallow.config.table import DEFAULT
from fallow.macros import Macro, Origin

_IN_TEMPLATE = re.compile(r"(.*?), line (\d+), use \w+:")
_PLACED = re.compile(r"(.*?), line (\d+)(?:, use .*?, line \d+)?: (.*)", re.DOTALL)
_WORD = re.compile(r"[\w.]+")


class Severity(Enum):
    FAULT = "fault"
    WARNING = "warning"
    """Probably not what was meant."""
    NOTE = "note"
    """Unusual, and fine if it was meant."""


class Problem(Struct, frozen=True):
    severity: Severity
    code: str
    file: str
    line: int
    text: str
    fix: str

    @classmethod
    def at(cls, origin: Origin, severity: Severity, code: str, text: str, fix: str = "") -> "Problem":
        """A line of a template is reported as the `use` line that brought it in."""
        if found := _IN_TEMPLATE.match(origin.file):
            origin = Origin(found[1], int(found[2]))
        return cls(severity, code, origin.file, origin.line, text, fix)

    @classmethod
    def from_message(cls, message: str, severity: Severity, code: str) -> "Problem":
        """For a message that may begin with its file and line."""
        if found := _PLACED.fullmatch(message):
            return cls(severity, code, found[1], int(found[2]), found[3], "")
        return cls.at(Origin("<Configuration>", 0), severity, code, message)

    @property
    def origin(self) -> Origin:
        return Origin(self.file, self.line)


def blame(config: Config, *names: str, holding: str = "") -> Origin:
    """Of the lines that these macros are made from, the admin's own that has the most words of `holding`.

    Among equals it is the first macro's, and its latest.
    """
    wanted = set(_WORD.findall(holding.lower()))

    def likeness(macro: Macro) -> tuple[bool, int]:
        words = set(_WORD.findall(macro.value.lower()))
        return not _IN_TEMPLATE.match(macro.origin.file), len(wanted & words)

    if sources := [macro for name in names for macro in reversed(config.sources(name))]:
        return max(sources, key=likeness).origin
    return Origin(str(config.files[0]), 0) if config.files else DEFAULT
