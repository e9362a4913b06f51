"""Reads the commands whose value is a list: arguments, environment variables, files and remaps."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from fallow.classad.words import split_words
from fallow.errors import FallowError
from fallow.submit.values import BadValueError, unquoted

_WORD = re.compile(r"[^ \t\r\n]+")
_URL = re.compile(r"[A-Za-z0-9][A-Za-z0-9+.-]+://")
_ENVIRONMENT_SEPARATORS = "!#%&*+,-/:;<>?@^`|~"
_REMAP_PIECE = re.compile(r"\\[;=]|[;=]|[^\\;=]+|\\")
_MAX_PATTERNS = 200


class Arguments(NamedTuple):
    words: tuple[str, ...]
    old_syntax: bool


def arguments(text: str) -> Arguments:
    if text[0] == '"':
        return Arguments(tuple(_quoted_words(text)), False)
    if '"' in text:
        if '"' in text.replace('\\"', ""):
            raise BadValueError(
                "Double quotes do not group words here. Put double quotes round the whole value and single quotes "
                """round an argument with spaces, as in "--title 'two words'", or write \\" for a literal quote."""
            )
        text = text.replace('\\"', '"')
    return Arguments(tuple(_unquoted_words(text)), True)


def _unquoted_words(text: str) -> list[str]:
    # str.split is much the faster, but it would also cut at a no-break space, which is not printable.
    return text.split() if text.isprintable() else _WORD.findall(text)


def _quoted_words(text: str) -> list[str]:
    if len(text) < 2 or text[-1] != '"':
        raise BadValueError("The value starts with a double quote, so it must end with one.")
    inside = text[1:-1]
    if "'" not in inside and '"' not in inside:
        return _unquoted_words(inside)
    if '"' in inside.replace('""', ""):
        raise BadValueError(
            'One pair of double quotes goes round the whole value. Inside it, write "" for a double quote '
            "(a backslash does not escape one), and put single quotes round words that belong together."
        )
    try:
        return split_words(inside.replace('""', '"'))
    except FallowError:
        raise BadValueError(
            "A single quote is never closed. For an apostrophe, double it inside single quotes, as in 'don''t'."
        ) from None


def environment(text: str, separator: str) -> dict[str, str]:
    """In the old syntax, a value that starts with a punctuation mark has that as its separator."""
    if text[0] == '"':
        entries = _quoted_words(text)
    else:
        if text[0] in _ENVIRONMENT_SEPARATORS:
            separator = text[0]
        entries = [entry.lstrip() for entry in text.replace("\n", separator).split(separator) if entry.strip()]
    variables = {}
    for entry in entries:
        name, equals, value = entry.partition("=")
        if not (name and equals):
            raise BadValueError(
                f"`{entry[:60]}` is not NAME=value. Write it like this: \"MODE=fast NOTE='two words'\"."
            )
        variables[name] = value
    return variables


class NamePatterns(NamedTuple):
    """What getenv asks for. A pattern is the lower-case text between its stars."""

    wanted: list[list[str]]
    refused: list[list[str]]

    def select(self, environ: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in environ.items() if self._accepts(name.lower())} if self.wanted else {}

    def _accepts(self, name: str) -> bool:
        return any(_fits(name, parts) for parts in self.wanted) and not any(_fits(name, p) for p in self.refused)


def _fits(name: str, parts: list[str]) -> bool:
    # Not a regular expression, so that no pattern can make the manager backtrack.
    if len(parts) == 1:
        return name == parts[0]
    position = len(parts[0])
    for part in parts[1:-1]:
        position = name.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return name.startswith(parts[0]) and name.endswith(parts[-1], position)


def name_patterns(text: str) -> NamePatterns:
    text = unquoted(text.partition("#")[0].strip()).lower()
    words = {"true": ["*"], "yes": ["*"], "1": ["*"], "false": [], "no": [], "0": []}.get(text)
    if words is None:
        words = re.findall(r"[^\s,;]+", text)
    if len(words) + text.count("*") > _MAX_PATTERNS:
        raise BadValueError(f"The limit is {_MAX_PATTERNS} names and stars. Cover several names at once, as in CUDA_*.")
    wanted = [word.split("*") for word in words if word[0] != "!"]
    refused = [word[1:].split("*") for word in words if word[0] == "!"]
    return NamePatterns([["", ""]] if refused and not wanted else wanted, refused)


def files(text: str) -> tuple[str, ...]:
    names = map(str.strip, unquoted(text).replace("\n", ",").split(","))
    found = tuple(filter(None, map(unquoted, names) if '"' in text else names))
    if "://" in text:
        for name in found:
            local_path(name)
    return found


def local_path(text: str) -> str:
    if "://" in text and _URL.match(text):
        raise BadValueError(
            f"{text[:200]} is a URL, and Fallow transfers only files on this machine. Name one of those."
        )
    return text


def stream(text: str) -> str | None:
    """The file behind a standard stream, or None for the null device."""
    return None if text == "/dev/null" or text.upper() == "NUL" else local_path(text)


class Remaps(NamedTuple):
    text: str
    targets: dict[str, str]


def remaps(text: str) -> Remaps:
    text = unquoted(text)
    entries: list[list[list[str]]] = [[[]]]
    for piece in _REMAP_PIECE.findall(text):
        if piece == ";":
            entries.append([[]])
        elif piece == "=" and len(entries[-1]) == 1:
            entries[-1].append([])
        else:
            entries[-1][-1].append(piece[1] if piece in ("\\;", "\\=") else piece)
    targets: dict[str, str] = {}
    for entry in entries:
        sides = ["".join(pieces).strip() for pieces in entry]
        if len(sides) == 2 and all(sides):
            targets.setdefault(sides[0], local_path(sides[1]))
        elif sides != [""]:
            raise BadValueError('Each remap needs both names. Write them like this: "a.txt = out/a.txt; b = c".')
    return Remaps(text, targets)
