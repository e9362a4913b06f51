"""The values of the language: those that callers see, and those that exist only during an evaluation."""

from __future__ import annotations

from enum import Enum
from typing import TYPE_CHECKING, Any, Final, TypeAlias

if TYPE_CHECKING:
    from fallow.classad.ad import ClassAd
    from fallow.classad.tree import Node


class Special(Enum):
    UNDEFINED = "undefined"
    ERROR = "error"

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return self.name

    def __str__(self) -> str:
        return self.value


UNDEFINED: Final = Special.UNDEFINED
ERROR: Final = Special.ERROR

if TYPE_CHECKING:
    Value: TypeAlias = "bool | int | float | str | Special | list[Value] | ClassAd"
else:
    # ClassAd is defined on top of this module, yet `Value | None` has to work in annotations that are evaluated.
    from collections.abc import MutableMapping

    Value = bool | int | float | str | Special | list | MutableMapping

# A value during an evaluation: a scalar, a list, a Record, an Instant or a Duration. The evaluator dispatches on
# exact types for speed and to keep bool apart from int, which a type checker cannot follow.
Operand: TypeAlias = Any

SCALARS: Final = frozenset({bool, int, float, str, Special})
NUMBERS: Final = frozenset({bool, int, float})
SMALLEST_INTEGER: Final = -(2**63)
LARGEST_INTEGER: Final = 2**63 - 1


class Scope:
    """Attributes as the evaluator sees them. Both tables are keyed by the lower-case name."""

    __slots__ = ("_names", "_values")
    _names: dict[str, str]
    _values: dict[str, Any]


class Record(Scope):
    """An ad as a value. It remembers where it stood, because its attributes are evaluated there when asked for."""

    __slots__ = ("outer", "sees_target", "target")

    def __init__(self, ad: Scope, outer: Scope | None, target: Scope, *, sees_target: bool = False) -> None:
        self._names = ad._names
        self._values = ad._values
        self.outer = outer
        self.target = target
        self.sees_target = sees_target


class WrittenList(list[Operand]):
    """The value of `{…}`. It keeps its tree because `string()` shows a list's members as they were written."""

    __slots__ = ("tree",)
    tree: Node


class Instant:
    """An absolute time: seconds since 1970, and the zone to show it in, as seconds east of Greenwich."""

    __slots__ = ("offset", "seconds")

    def __init__(self, seconds: int, offset: int) -> None:
        self.seconds = seconds
        self.offset = offset


class Duration:
    """A relative time."""

    __slots__ = ("seconds",)

    def __init__(self, seconds: float) -> None:
        self.seconds = float(seconds)


def duration(seconds: float) -> Duration | Special:
    return Duration(seconds) if abs(seconds) <= LARGEST_INTEGER else ERROR


def is_true(value: object) -> bool:
    """Whether a policy or a requirement with this value holds: it is true, or a number other than zero."""
    return value is True or (isinstance(value, (int, float)) and value != 0)


def wrap(number: int) -> int:
    """Integers have 64 bits and wrap around."""
    if SMALLEST_INTEGER <= number <= LARGEST_INTEGER:
        return number
    return (number - SMALLEST_INTEGER) % 2**64 + SMALLEST_INTEGER


def encode(text: str) -> bytes:
    """Lengths, offsets and regular expressions count UTF-8 bytes, as HTCondor's do."""
    return text.encode(errors="surrogatepass")


def decode(data: bytes) -> str:
    return data.decode(errors="replace")


def fold(text: str) -> str:
    """Lower case for ASCII letters only."""
    return text.lower() if text.isascii() else encode(text).lower().decode(errors="surrogatepass")
