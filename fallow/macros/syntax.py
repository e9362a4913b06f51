"""Parses a value into literal text, `$(references)` and `$FUNCTION(calls)`.

Whatever is not one of those stays as it was written: `$HOME`, `${x}`, `$(date +%s)`, an unclosed `$(`, and the
`$$(Memory)` that is filled in only when a job has been matched.
"""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from fallow.macros.errors import MacroError, quoted
from fallow.macros.functions import function_named

MAX_LENGTH = 2**20
MAX_DEPTH = 64

NAME = re.compile(r"[\w.]+")

_OPENING = re.compile(r"\$\$\w*|\$(\w*)\(")
_PLAIN_REFERENCE = re.compile(r"\$\$\w*|\$\(([\w.]+)[:)]")
_PARENTHESIS = re.compile(r"[()]")
_PUNCTUATION = re.compile(r'"[^"]*"|[(){},:]')
_LONGEST_CACHED = 4096

Parts: TypeAlias = "tuple[str | Reference | Call, ...]"


class Reference(NamedTuple):
    name: "str | Parts"
    """In lower case or, where it has macros of its own, the parts that make it."""
    default: "Parts | None"


class Call(NamedTuple):
    function: str
    arguments: "tuple[Parts, ...]"


def parse(text: str) -> Parts:
    return _parse_cached(text) if len(text) <= _LONGEST_CACHED else _parse(text)


def split_arguments(text: str) -> list[str]:
    """Cut at the commas that are outside brackets and quotes."""
    return [text[start:end] for start, end in _Parser(text).split(0, len(text), ",")]


def replace_references(text: str, names: Collection[str], value: str) -> str:
    """Put `value`, or if that is empty the default, in place of each reference to one of these lower-case names."""
    if "$(" not in text:
        return text
    closers = _closers(text)
    edits = []
    done = 0
    for found in _PLAIN_REFERENCE.finditer(text):
        close = closers.get(found.start() + 1)
        if close is None or found.start() < done or not found[1] or found[1].lower() not in names:
            continue
        if value or found.end() > close:
            done = close + 1
            edits.append((found.start(), done, value))
        else:
            edits += [(found.start(), found.end(), ""), (close, close + 1, "")]
    if len(text) + sum(len(new) - (end - start) for start, end, new in edits) > MAX_LENGTH:
        raise MacroError(f"{quoted(text)} grows beyond the limit of {MAX_LENGTH:,} characters.")
    pieces = []
    done = 0
    for start, end, new in sorted(edits):
        pieces += [text[done:start], new]
        done = end
    return "".join([*pieces, text[done:]])


def _parse(text: str) -> Parts:
    if len(text) > MAX_LENGTH:
        raise MacroError(f"{quoted(text)} is longer than the limit of {MAX_LENGTH:,} characters.")
    return _Parser(text).parts(0, len(text), 0)


_parse_cached = lru_cache(maxsize=2048)(_parse)


def _closers(text: str) -> dict[int, int]:
    """For each `(` that is closed, where."""
    closers, unclosed = {}, []
    for found in _PARENTHESIS.finditer(text):
        if found[0] == "(":
            unclosed.append(found.start())
        elif unclosed:
            closers[unclosed.pop()] = found.start()
    return closers


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._closers = _closers(text)

    def parts(self, start: int, end: int, depth: int) -> Parts:
        if depth > MAX_DEPTH:
            raise MacroError(f"{quoted(self._text)} nests macros more than {MAX_DEPTH} deep.")
        parts: list[str | Reference | Call] = []
        position = start
        while found := _OPENING.search(self._text, position, end):
            position = found.end()
            function, close = found[1], self._closers.get(position - 1, end)
            if function is None or close >= end or (function and not function_named(function)):
                continue
            parts.append(self._text[start : found.start()])
            if function:
                spans = self.split(position, close, ",")
                parts.append(Call(function, tuple(self.parts(*span, depth + 1) for span in spans)))
            else:
                parts += self._reference(position, close, depth + 1)
            start = position = close + 1
        parts.append(self._text[start:end])
        return tuple(part for part in parts if part)

    def split(self, start: int, end: int, separator: str) -> list[tuple[int, int]]:
        spans = []
        position, braces = start, 0
        while found := _PUNCTUATION.search(self._text, position, end):
            position = self._closers.get(found.start(), found.end() - 1) + 1
            braces += (found[0] == "{") - (found[0] == "}")
            if found[0] == separator and braces <= 0:
                spans.append((start, found.start()))
                start = position
        return [*spans, (start, end)]

    def _reference(self, start: int, end: int, depth: int) -> Parts:
        if start == end:
            return ()
        name_end = self.split(start, end, ":")[0][1]
        default = self.parts(name_end + 1, end, depth) if name_end < end else None
        if NAME.fullmatch(self._text, start, name_end):
            return (Reference(self._text[start:name_end].lower(), default),)
        name = self.parts(start, name_end, depth)
        if name and all(NAME.fullmatch(part) for part in name if isinstance(part, str)):
            return (Reference(name, default),)
        return ("$(", *name, *(() if default is None else (":", *default)), ")")
