"""Functions of lists that are written in one string, such as "physics, chem"."""

from collections.abc import Callable

from fallow.classad.functions import lists
from fallow.classad.functions.numbers import read_number
from fallow.classad.values import UNDEFINED, Operand, Special

_SPACE = " \t\r\n\v\f"
_MEMBER_DELIMITERS = ", \t\r\n"


def cut(text: str, delimiters: str) -> list[str]:
    """The pieces between any of the delimiting characters, empty ones included."""
    if not delimiters:
        return [text]
    return text.translate(dict.fromkeys(map(ord, delimiters), delimiters[0])).split(delimiters[0])


def items(text: str, delimiters: str = ", ") -> list[str]:
    return [item for piece in cut(text, delimiters) if (item := piece.strip(_SPACE))]


def _numbers(*given: str) -> list[Operand]:
    found = [(item, read_number(item)) for item in items(*given)]
    # An item that is more than digits, such as "2GB", makes the result real.
    return [number if number is None or item.lstrip("+-").isdigit() else float(number) for item, number in found]


def total(*given: str) -> Operand:
    return lists.total(_numbers(*given) or [0.0])


def average(*given: str) -> Operand:
    return lists.average(_numbers(*given) or [0.0])


def extreme(pick: Callable[[list[Operand]], Operand], *given: str) -> Operand:
    return lists.extreme(pick, _numbers(*given))


def _set(normal: Callable[[str], str], text: str | Special, delimiters: str | Special) -> set[str]:
    if not isinstance(text, str):
        return set()
    return set(map(normal, items(text, delimiters if isinstance(delimiters, str) else _MEMBER_DELIMITERS)))


def member(
    normal: Callable[[str], str], item: str | Special, text: str | Special, delimiters: str | Special = UNDEFINED
) -> Operand:
    if item is text is UNDEFINED:
        return UNDEFINED
    return isinstance(item, str) and normal(item) in _set(normal, text, delimiters)


def subset(
    normal: Callable[[str], str], part: str | Special, whole: str | Special, delimiters: str | Special = UNDEFINED
) -> Operand:
    if part is whole is UNDEFINED:
        return UNDEFINED
    return _set(normal, part, delimiters) <= _set(normal, whole, delimiters)


def intersect(left: str, right: str, delimiters: str = "") -> bool:
    return not set(items(left, delimiters or ", ")).isdisjoint(items(right, delimiters or ", "))
