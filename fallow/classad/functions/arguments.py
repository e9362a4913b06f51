"""Functions of a job's arguments, environment and user."""

from collections.abc import Iterable

from fallow.classad.functions.string_lists import cut
from fallow.classad.values import ERROR, UNDEFINED, Operand, Special
from fallow.classad.words import join_words, split_words
from fallow.errors import FallowError


def _words(text: str) -> list[str]:
    try:
        return split_words(text)
    except FallowError as error:
        raise ValueError(error) from error


def _old_words(text: str) -> list[str]:
    return [word for word in cut(text, " \t\r\n") if word]


def to_list(text: str, version: int = 2) -> Operand:
    if version == 1:
        return _old_words(text)
    return _words(text) if version == 2 else ERROR


def from_list(words: list[Operand], version: int = 2) -> Operand:
    if any(type(word) is not str for word in words):
        return ERROR
    if version == 1:
        # The old syntax has no quoting, so it cannot hold every list.
        text = " ".join(words)
        return text if _old_words(text) == words else ERROR
    return join_words(words) if version == 2 else ERROR


def _environment(settings: Iterable[str]) -> Operand:
    variables = {}
    for setting in settings:
        name, equals, _ = setting.partition("=")
        if not (name and equals):
            return ERROR
        variables[name] = setting
    return join_words(variables[name] for name in sorted(variables))


def convert_environment(text: str) -> Operand:
    # A leading delimiter says which one the list uses.
    pieces = cut(text, "|\n" if text.startswith("|") else ";\n")
    return _environment(setting for piece in pieces if (setting := piece.lstrip()))


def merge_environments(*texts: str | Special) -> Operand:
    return _environment(setting for text in texts if isinstance(text, str) for setting in _words(text))


def user_home(user: Operand, default: Operand = UNDEFINED) -> Operand:
    """Knows no user: an expression must not learn about the accounts of the machine that evaluates it."""
    if type(default) is str and default:
        return default
    return UNDEFINED if type(user) is str or user is UNDEFINED else ERROR


def user_map(table: Operand, user: Operand, preferred: Operand = UNDEFINED, default: Operand = UNDEFINED) -> Operand:
    """There are no map files, so no user is in one."""
    return ERROR if table is ERROR or user is ERROR else default
