"""Reads expanded text as a number or a truth value.

Anything but a plain literal is a ClassAd expression. That language is imported only then, to keep start-up short.
"""

import math
import re

from fallow.macros.errors import quoted

_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_DECIMAL = re.compile(r"[-+]?[0-9]{1,18}\.[0-9]*")
_TRUTH = {"true": True, "t": True, "yes": True, "false": False, "f": False, "no": False}


def evaluate(text: str) -> object:
    """The value of a constant expression, or None if the text is not an expression."""
    text = text.strip()
    if _INTEGER.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text):
        return float(text)
    from fallow.classad import ClassAdSyntaxError, parse

    try:
        return parse(text).evaluate()
    except ClassAdSyntaxError:
        return None


def number(text: str) -> float:
    value = evaluate(text)
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError(f"{quoted(text)} is not a number. Give a number, or arithmetic such as 5 * 60.")
    return value


def integer(text: str) -> int:
    """Any fraction is dropped."""
    return int(number(text))


def boolean(text: str) -> bool:
    value = _TRUTH.get(text.strip().lower())
    if value is not None:
        return value
    result = evaluate(text)
    if not isinstance(result, int | float):
        raise ValueError(f"{quoted(text)} is neither true nor false.")
    return bool(result)
