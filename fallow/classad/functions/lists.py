"""Functions of lists."""

from collections.abc import Callable
from functools import reduce

from fallow.classad.operators import BINARY, RELATIONS
from fallow.classad.values import ERROR, NUMBERS, UNDEFINED, Operand, Record, encode

_COMPARISONS = {symbol: BINARY[symbol] for symbol in RELATIONS} | {"is": BINARY["=?="], "isnt": BINARY["=!="]}


def size(value: Operand) -> Operand:
    if type(value) is str:
        return len(encode(value))
    if type(value) is Record:
        return len(value._values)
    return len(value) if isinstance(value, list) else ERROR


def _numbers(members: list[Operand]) -> list[Operand]:
    defined = [member for member in members if member is not UNDEFINED]
    if not NUMBERS.issuperset(map(type, defined)):
        raise ValueError("a member is not a number")
    return defined


def total(members: list[Operand]) -> Operand:
    return reduce(BINARY["+"], _numbers(members) or [0])


def average(members: list[Operand]) -> Operand:
    numbers = _numbers(members)
    return BINARY["/"](total(numbers), float(len(numbers))) if numbers else 0


def extreme(pick: Callable[[list[Operand]], Operand], members: list[Operand]) -> Operand:
    numbers = _numbers(members)
    if not numbers:
        return UNDEFINED
    return float(pick(numbers)) if float in map(type, numbers) else pick(numbers)


def member(symbol: str, value: Operand, members: Operand) -> Operand:
    if members is UNDEFINED:
        return UNDEFINED
    if not isinstance(members, list) or isinstance(value, (list, Record)) or (value is ERROR and symbol == "=="):
        return ERROR
    same = BINARY[symbol]
    return any(same(candidate, value) is True for candidate in members)


def compare_each(decisive: bool, symbol: Operand, members: Operand, value: Operand) -> Operand:
    """`anyCompare` is decided by a comparison that holds, and `allCompare` by one that does not."""
    if symbol is UNDEFINED:
        return UNDEFINED
    if type(symbol) is not str or symbol not in _COMPARISONS:
        return ERROR
    if not isinstance(members, list):
        return UNDEFINED if members is UNDEFINED else ERROR
    for candidate in members:
        outcome = _COMPARISONS[symbol](candidate, value)
        if outcome is ERROR:
            return ERROR
        if (outcome is True) is decisive:
            return decisive
    return not decisive
