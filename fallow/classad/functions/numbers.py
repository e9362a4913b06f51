"""Conversion to numbers, rounding, powers and random numbers."""

import math
import re

from fallow.classad.values import (
    ERROR,
    LARGEST_INTEGER,
    NUMBERS,
    SMALLEST_INTEGER,
    UNDEFINED,
    Duration,
    Instant,
    Operand,
    fold,
    wrap,
)

# The prefix of a string that C's strtod reads.
_NUMBER = re.compile(
    r"""\s*([-+]?(?:
      (?P<hexadecimal>0x(?:[\da-f]+(?:\.[\da-f]*)?|\.[\da-f]+)(?:p[-+]?\d+)?)
    | (?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)? | inf | nan
    ))""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)


def read_number(text: str) -> int | float | None:
    """The number that `text` starts with. Plain digits stay an integer, so that none of 64 bits are lost."""
    found = _NUMBER.match(text)
    if found is None:
        return None
    if found["hexadecimal"]:
        return float.fromhex(found[1])
    real = float(found[1])
    return int(found[1]) if abs(real) <= 2**63 and found[1].lstrip("+-").isdigit() else real


def to_number(value: Operand) -> int | float | None:
    if type(value) is str:
        return read_number(value)
    if type(value) in NUMBERS:
        number: float = +value
        return number
    return value.seconds if isinstance(value, (Instant, Duration)) else None


def to_boolean(value: Operand) -> Operand:
    if type(value) is str:
        return {"true": True, "false": False}.get(fold(value), UNDEFINED)
    if type(value) is Duration:
        return bool(int(value.seconds))
    return bool(value) if type(value) in NUMBERS else ERROR


def _fitting(number: int) -> Operand:
    return number if SMALLEST_INTEGER <= number <= LARGEST_INTEGER else ERROR


def truncate(number: float) -> Operand:
    return _fitting(int(number))


def floor(number: float) -> Operand:
    return _fitting(math.floor(number))


def ceiling(number: float) -> Operand:
    return _fitting(math.ceil(number))


def nearest(number: float) -> Operand:
    return _fitting(round(number))


def power(base: Operand, exponent: Operand) -> Operand:
    if type(base) is type(exponent) is int and exponent >= 0:
        return ERROR if abs(base) > 1 and exponent > 63 else _fitting(base**exponent)
    base, exponent = to_number(base), to_number(exponent)
    if base is None or exponent is None:
        return ERROR
    try:
        return math.pow(base, exponent)
    except (ValueError, OverflowError):
        # Python raises where C gives NaN or an infinity.
        if base < 0 and exponent % 1:
            return math.nan
        return math.copysign(math.inf, base) if exponent % 2 == 1 else math.inf


def quantize(value: Operand, steps: Operand) -> Operand:
    number = to_number(value)
    if number is None:
        return ERROR
    step = steps
    if isinstance(steps, list):
        step = 0
        for step in steps:
            if (size := to_number(step)) is None:
                return ERROR
            if size >= number:
                return step
    if (size := to_number(step)) is None:
        return ERROR
    if abs(size) <= 1e-8:
        return value
    if type(value) is type(step) is int:
        return wrap(-(-value // step) * step)
    multiple = number / size
    return (float(math.ceil(multiple)) if math.isfinite(multiple) else multiple) * size


def random(bound: Operand = 1.0) -> Operand:
    import random

    if type(bound) not in (int, float) or not bound > 0:
        return ERROR
    return random.randrange(bound) if type(bound) is int else random.random() * bound
