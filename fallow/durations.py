"""Lengths of time, as people write and read them."""

import re

LONGEST = 366 * 86400
"""No time that a person gives may be longer."""

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"([0-9]{1,18}(?:\.[0-9]+)?)\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?)(?![a-z])\s*"
_FLAGS = re.IGNORECASE | re.ASCII


def with_units(text: str) -> float | None:
    """The seconds in a time such as `90m`, `2.5 hours` or `1d 6h`, or None if the text is anything else."""
    if not re.fullmatch(f"\\s*(?:{_PART}){{1,4}}", text, _FLAGS):
        return None
    return sum(float(number) * _UNITS[unit[0].lower()] for number, unit in re.findall(_PART, text, _FLAGS))


def span(seconds: float) -> str:
    for unit, size, smaller, step in (("d", 86400, "h", 3600), ("h", 3600, "m", 60), ("m", 60, "s", 1)):
        if seconds >= size:
            return f"{int(seconds // size)}{unit} {int(seconds % size // step)}{smaller}"
    return f"{max(int(seconds), 0)}s"
