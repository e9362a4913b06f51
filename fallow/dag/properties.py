"""The statements that set something on one node, or on ALL_NODES."""

import re
from collections.abc import Callable

from fallow.dag.graph import Node, Script
from fallow.dag.syntax import Words
from fallow.macros.errors import quoted

Change = Callable[[Node], None]
NOT_FOR_FINAL = frozenset({"RETRY", "ABORT-DAG-ON", "PRIORITY", "CATEGORY", "DONE"})

_VARIABLE = re.compile(r'\s*+(\+?[\w.]++)\s*+=\s*+"((?:[^"\\]++|\\.)*+)"')
_ESCAPE = re.compile(r'\\(["\\])')
_MOST_VARIABLES = 1000


def category_name(written: str, prefix: str) -> str:
    """A category belongs to its splice, unless it starts with a plus sign."""
    return written if written.startswith("+") else prefix + written


def _setting(**values: object) -> Change:
    def change(node: Node) -> None:
        for field, value in values.items():
            setattr(node, field, value)

    return change


def _variables(words: Words, prefix: str) -> tuple[str, Change]:
    name, side = words.word("the node"), words.option("PREPEND", "APPEND")
    text, position, given = words.rest(), 0, {}
    while position < len(text) and (found := _VARIABLE.match(text, position)):
        if found[1].lower() == "queue":
            raise words.mistake("`queue` cannot be the name of a variable.")
        given[found[1].lower()] = found[1], _ESCAPE.sub(r"\1", found[2]) if "\\" in found[2] else found[2]
        position = found.end()
    if rest := text[position:].strip():
        raise words.mistake(
            f'{quoted(rest)} is not understood. A value goes in straight double quotes, with \\" inside.'
        )
    if not given:
        raise words.mistake("there is no variable.")
    field, pairs = "appended" if side == "APPEND" else "prepended", tuple(given.values())

    def change(node: Node) -> None:
        earlier = getattr(node, field)
        kept = earlier and tuple(pair for pair in earlier if pair[0].lower() not in given)
        if len(kept) + len(pairs) > _MOST_VARIABLES:
            raise words.mistake(f"{quoted(node.name)} would have more than the limit of {_MOST_VARIABLES:,} variables.")
        setattr(node, field, kept + pairs)

    return name, change


def _retry(words: Words, prefix: str) -> tuple[str, Change]:
    name, retries = words.word("the node"), words.number("the count", 0)
    unless = words.number("the status") if words.option("UNLESS-EXIT") else None
    return name, _setting(retries=retries, unless_exit=unless)


def _script(words: Words, prefix: str) -> tuple[str, Change]:
    defer = (words.number("the status"), words.number("the time", 0)) if words.option("DEFER") else None
    debug = None
    if words.option("DEBUG"):
        debug = words.word("the file"), words.option("STDOUT", "STDERR", "ALL") or ""
        if not debug[1]:
            raise words.mistake("STDOUT, STDERR or ALL is missing.")
    if not (kind := words.option("PRE", "POST", "HOLD")):
        raise words.mistake("PRE, POST or HOLD is missing.")
    name, program = words.word("the node"), words.word("the program")
    return name, _setting(**{kind.lower(): Script(program, tuple(words.rest().split()), defer, debug)})


def _abort(words: Words, prefix: str) -> tuple[str, Change]:
    name, status = words.word("the node"), words.number("the status")
    own = words.number("the status to return", 0) if words.option("RETURN") else None
    if own is not None and own > 255:
        raise words.mistake("a DAG can return only 0 to 255.")
    return name, _setting(abort_on=(status, own))


PROPERTIES: dict[str, Callable[[Words, str], tuple[str, Change]]] = {
    "VARS": _variables,
    "RETRY": _retry,
    "SCRIPT": _script,
    "ABORT-DAG-ON": _abort,
    "PRE-SKIP": lambda words, _: (words.word("the node"), _setting(pre_skip=words.number("the status", 1))),
    "PRIORITY": lambda words, _: (words.word("the node"), _setting(priority=words.number("the priority"))),
    "CATEGORY": lambda words, prefix: (
        words.word("the node"),
        _setting(category=category_name(words.word("the category"), prefix)),
    ),
    "DONE": lambda words, _: (words.word("the node"), _setting(done=True)),
}
"""Each is given the prefix of its splice, and returns the name that was written and what to do to that node."""
