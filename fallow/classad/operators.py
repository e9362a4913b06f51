"""What each operator makes of values that are already evaluated."""

import math
import operator
from collections.abc import Callable
from typing import Any, Final, TypeAlias

from fallow.classad.values import (
    ERROR,
    NUMBERS,
    UNDEFINED,
    Duration,
    Instant,
    Operand,
    Record,
    Special,
    duration,
    fold,
    wrap,
)

Binary: TypeAlias = Callable[[Any, Any], Operand]

RELATIONS: Final[dict[str, Binary]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def truth(value: Operand) -> bool | Special:
    """A value as a condition."""
    if type(value) in NUMBERS:
        return bool(value)
    return UNDEFINED if value is UNDEFINED else ERROR


def _mismatch(left: object, right: object) -> Special:
    """ERROR outranks UNDEFINED, which outranks a wrong type."""
    if left is ERROR or right is ERROR:
        return ERROR
    return UNDEFINED if left is UNDEFINED or right is UNDEFINED else ERROR


def _comparison(holds: Binary) -> Binary:
    def compare(left: Operand, right: Operand) -> Operand:
        kind, other = type(left), type(right)
        if kind in NUMBERS and other in NUMBERS:
            return holds(left, right) if kind is other or float not in (kind, other) else holds(left + 0.0, right + 0.0)
        if kind is other is str:
            # What lies beyond the shorter string cannot matter, so a huge one costs no more than a short one.
            return holds(fold(left[: len(right) + 1]), fold(right[: len(left) + 1]))
        if kind is other and kind in (Instant, Duration):
            return holds(left.seconds, right.seconds)
        return _mismatch(left, right)

    return compare


def _identical(left: Operand, right: Operand) -> Operand:
    if isinstance(left, list) and isinstance(right, list):
        return ERROR
    kind = type(left)
    if kind is not type(right):
        return False
    if kind is Instant:
        return (left.seconds, left.offset) == (right.seconds, right.offset)
    if kind is Duration:
        return left.seconds == right.seconds
    return ERROR if kind is Record else left == right


def _different(left: Operand, right: Operand) -> Operand:
    same = _identical(left, right)
    return ERROR if same is ERROR else not same


def _arithmetic(symbol: str, on_integers: Binary, on_reals: Binary) -> Binary:
    def calculate(left: Operand, right: Operand) -> Operand:
        kind, other = type(left), type(right)
        if kind not in NUMBERS or other not in NUMBERS:
            on_times = _TIME_ARITHMETIC.get((kind, symbol, other))
            return on_times(left, right) if on_times else _mismatch(left, right)
        if kind is float or other is float:
            result = on_reals(left, right)
            # HTCondor takes positive infinity for an overflow, and lets negative infinity and NaN through.
            return ERROR if result == math.inf else result
        result = on_integers(left, right)
        return ERROR if result is ERROR else wrap(result)

    return calculate


def _quotient(left: int, right: int) -> int | Special:
    if not right:
        return ERROR
    return left // right if (left < 0) == (right < 0) else -(-left // right)


def _remainder(left: int, right: int) -> int | Special:
    if not right:
        return ERROR
    return left % abs(right) if left >= 0 else -(-left % abs(right))


def _divide(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


_TIME_ARITHMETIC: Final[dict[tuple[type, str, type], Binary]] = {
    (Instant, "+", Duration): lambda a, b: Instant(wrap(a.seconds + int(b.seconds)), a.offset),
    (Duration, "+", Instant): lambda a, b: Instant(wrap(b.seconds + int(a.seconds)), b.offset),
    (Instant, "-", Duration): lambda a, b: Instant(wrap(a.seconds - int(b.seconds)), a.offset),
    (Instant, "-", Instant): lambda a, b: duration(a.seconds - b.seconds),
    (Duration, "+", Duration): lambda a, b: duration(a.seconds + b.seconds),
    (Duration, "-", Duration): lambda a, b: duration(a.seconds - b.seconds),
    **{(Duration, "*", number): lambda a, b: duration(a.seconds * b) for number in (int, float)},
    **{(number, "*", Duration): lambda a, b: duration(a * b.seconds) for number in (int, float)},
    **{(Duration, "/", number): lambda a, b: duration(_divide(a.seconds, b)) for number in (int, float)},
}


def _bitwise(apply: Binary) -> Binary:
    def calculate(left: Operand, right: Operand) -> Operand:
        return wrap(apply(left, right)) if type(left) is type(right) is int else _mismatch(left, right)

    return calculate


BINARY: Final[dict[str, Binary]] = {
    **{symbol: _comparison(holds) for symbol, holds in RELATIONS.items()},
    "=?=": _identical,
    "=!=": _different,
    "+": _arithmetic("+", operator.add, operator.add),
    "-": _arithmetic("-", operator.sub, operator.sub),
    "*": _arithmetic("*", operator.mul, operator.mul),
    "/": _arithmetic("/", _quotient, _divide),
    "%": _arithmetic("%", _remainder, lambda left, right: ERROR),
    "&": _bitwise(operator.and_),
    "|": _bitwise(operator.or_),
    "^": _bitwise(operator.xor),
    # Shifts count modulo 64, as the processor's do.
    "<<": _bitwise(lambda bits, count: bits << count % 64),
    ">>": _bitwise(lambda bits, count: bits >> (count % 64 if bits >= 0 else max(0, min(count, 64)))),
    ">>>": _bitwise(lambda bits, count: bits % 2**64 >> count % 64),
}


def _not(value: Operand) -> Operand:
    condition = truth(value)
    return not condition if type(condition) is bool else condition


def _negate(value: Operand) -> Operand:
    if type(value) is int:
        return wrap(-value)
    if type(value) is Duration:
        return Duration(-value.seconds)
    return -value if type(value) is float else _mismatch(value, value)


UNARY: Final[dict[str, Callable[[Operand], Operand]]] = {
    "!": _not,
    "-": _negate,
    "+": lambda value: value if type(value) in (int, float, Duration) else _mismatch(value, value),
    "~": lambda value: ~value if type(value) is int else _mismatch(value, value),
}
