"""What a helper writes to the agent: a line that says which desktop it watches, and then a line for each report."""

from enum import Enum
from typing import NamedTuple, Self
from urllib.parse import quote, unquote

LONGEST_LINE = 1024


class Kind(Enum):
    X11 = "x11"
    WAYLAND = "wayland"


class Watched(NamedTuple):
    kind: Kind
    display: str
    session: str
    """The system's name for the session, if the helper's environment has it."""

    def encode(self) -> bytes:
        return f"{self.kind.value} {quote(self.display)} {quote(self.session)}\n".encode()

    @classmethod
    def decode(cls, line: bytes) -> Self:
        kind, display, session = line.decode().rstrip("\n").split(" ")[:3]
        return cls(Kind(kind), unquote(display), unquote(session))


class Report(NamedTuple):
    idle: float
    """Seconds since the last input."""
    inhibited: bool = False

    def encode(self) -> bytes:
        return b"%.3f %d\n" % self

    @classmethod
    def decode(cls, line: bytes) -> Self:
        idle, inhibited = line.split()[:2]
        if not 0 <= float(idle) < 2**53:
            raise ValueError(f"{idle!r} is not an idle time")
        return cls(float(idle), inhibited != b"0")
