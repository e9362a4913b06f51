"""Functions that build, cut and compare strings, version numbers included."""

import os.path
import re
from collections.abc import Callable

from fallow.classad.functions.string_lists import cut
from fallow.classad.limits import Run, weight
from fallow.classad.printer import to_string
from fallow.classad.values import ERROR, UNDEFINED, Operand, decode, encode

_DIGITS = "0123456789"
_NUMBER = re.compile(r"(0*)(\d+)", re.ASCII)


def concatenate(run: Run, *values: Operand) -> Operand:
    pieces = []
    for value in values:
        piece = to_string(run, value)
        if not isinstance(piece, str):
            return piece
        run.spend(weight(piece))
        pieces.append(piece)
    return "".join(pieces)


def join(run: Run, *values: Operand) -> Operand:
    if 1 <= len(values) <= 2 and isinstance(values[-1], list):
        values = (values[0] if len(values) == 2 else "", *values[-1])
    if ERROR in values:
        return ERROR
    if UNDEFINED in values and all(value is UNDEFINED for value in values[1:]):
        return UNDEFINED
    separator = concatenate(run, *values[:1]) or ""
    run.spend(weight(separator) * len(values))
    return separator.join(concatenate(run, value) for value in values[1:] if value is not UNDEFINED)


def substring(text: str, offset: int, length: int | None = None) -> str:
    return decode(encode(text)[offset:][:length])


def upper(text: str) -> str:
    return decode(encode(text).upper())


def compare(left: str, right: str) -> int:
    return (left > right) - (left < right)


def split(text: str, separators: str = ", \t") -> list[str]:
    """Runs of separators count once, except that a repeat of one that is not white space leaves an empty string."""
    *pieces, last = cut(text, separators)
    words = []
    previous, position = "", -1
    for piece in pieces:
        position += len(piece) + 1
        separator = text[position]
        if piece or separator == previous:
            words.append(piece)
        if not separator.isspace():
            previous = separator
    return [*words, last] if last else words


def split_user_name(name: str) -> list[str]:
    user, _, domain = name.partition("@")
    return [user, domain]


def split_slot_name(name: str) -> list[str]:
    return split_user_name(name) if "@" in name else ["", name]


def compare_versions(left: str, right: str) -> int:
    """As text, except that numbers compare by value, and more leading zeros make a number smaller."""
    shared = os.path.commonprefix([left, right])  # noqa: RUF071  (these are not paths)
    start = len(shared.rstrip(_DIGITS))
    ours, theirs = _NUMBER.match(left, start), _NUMBER.match(right, start)
    if ours and theirs:
        if ours[1] != theirs[1]:
            return len(theirs[1]) - len(ours[1])
        if not ours[1] and len(ours[2]) != len(theirs[2]):
            return len(ours[2]) - len(theirs[2])
    differing = slice(len(shared), len(shared) + 1)
    return ord(left[differing] or "\0") - ord(right[differing] or "\0")


def versions_are(relation: Callable[[int, int], bool], left: str, right: str) -> bool:
    return relation(compare_versions(left, right), 0)


def version_in_range(run: Run, version: Operand, lowest: Operand, highest: Operand) -> Operand:
    if lowest is UNDEFINED or highest is UNDEFINED:
        return UNDEFINED
    version, lowest, highest = (to_string(run, each) for each in (version, lowest, highest))
    if not type(version) is type(lowest) is type(highest) is str:
        return ERROR
    return compare_versions(lowest, version) <= 0 and compare_versions(version, highest) <= 0
