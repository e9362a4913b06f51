"""Compiles a pattern in HTCondor's dialect, PCRE, with the `regex` package, refusing any that would cost too much.

A search can be given a timeout but compiling cannot, and `regex` unrolls counted repeats, so the few characters of
`((a{999}){999}){999}` would take gigabytes. A pattern's size is therefore estimated first.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from fallow.classad.limits import MAX_PATTERN_EXPANSION, MAX_PATTERN_LENGTH, OverLimitError, Run
from fallow.classad.values import encode

if TYPE_CHECKING:
    from regex import Pattern

_STEPS_PER_CHARACTER = 16
_FLAGS = {"i": re.IGNORECASE.value, "m": re.MULTILINE.value, "s": re.DOTALL.value, "x": re.VERBOSE.value}
_RESPELLED = {r"\Z": r"(?=\n?\Z)", r"\e": r"\x1b", r"\E": "", r"\H": r"[^ \t]", r"\N": r"[^\n]", "{": r"\{"}
_PIECE = re.compile(
    r"""  \\Q(?P<quoted>.*?)(?:\\E|\Z)
        | \\x\{(?P<code>[0-9a-fA-F]{1,2})\}
        | \\(?:k[<{]|g\{)(?P<group>\w+)[>}]
        | \\[pP]\{\^?[A-Za-z_&]+\} | \\.
        | \{(?P<count>\d+)(?:,\d*)?\} | \{,\d+\}
        | \(\?(?P<flags>[A-Za-z][\w-]*)[:)]
        | .""",
    re.ASCII | re.DOTALL | re.VERBOSE,
)


def prepare(run: Run, pattern: str, options: str) -> Pattern[bytes]:
    """Raises ValueError for a malformed pattern."""
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise OverLimitError
    flags = sum(flag for letter, flag in _FLAGS.items() if letter in options)
    translated, expansion = _translate(pattern)
    if run.patterns_paid_for is None:
        run.patterns_paid_for = set()
    # Charged whether or not it is in the cache, so that a result never depends on what ran before.
    if (pattern, flags) not in run.patterns_paid_for:
        run.patterns_paid_for.add((pattern, flags))
        run.spend(_STEPS_PER_CHARACTER * (len(translated) + 8) + expansion)
    compiled = (_compile_small if expansion < 256 else _compile_large)(translated, flags)
    if compiled is None:
        raise ValueError("malformed pattern")
    return compiled


@lru_cache(256)
def _translate(pattern: str) -> tuple[bytes, int]:
    """The pattern as `regex` spells it, and an upper bound on its size once unrolled."""
    pieces: list[str] = []
    size = atom = 0
    for piece in _PIECE.finditer(pattern):
        text = _respell(piece)
        if piece["count"]:
            size += atom * int(piece["count"])
        size += len(text)
        if size > MAX_PATTERN_EXPANSION:
            raise OverLimitError
        # Comments and classes can hide brackets, so a repeated group or class is taken to be all that precedes it.
        if text:
            atom = size if text[-1] in ")}*+?" or text[-1].isspace() or not text.isascii() else len(text)
        pieces.append(text)
    return encode("".join(pieces)), size


def _respell(piece: re.Match[str]) -> str:
    if piece["quoted"] is not None:
        return re.escape(piece["quoted"])
    if piece["code"]:
        return rf"\x{piece['code']:0>2}"
    if piece["group"]:
        return rf"\g<{piece['group']}>"
    if piece["flags"] and piece["flags"] != "R" and piece["flags"].strip("imsx-"):
        raise ValueError("a flag that only `regex` has")
    # A brace that is no repeat is escaped, or `regex` could read it as a request for fuzzy matching.
    return _RESPELLED.get(piece[0], piece[0])


def _compile(pattern: bytes, flags: int) -> Pattern[bytes] | None:
    import regex

    try:
        return regex.compile(pattern, flags | regex.VERSION0, cache_pattern=False)
    except Exception:  # Beside its own error, its parser lets several built-in ones escape on malformed input.
        return None


_compile_small = lru_cache(256)(_compile)
_compile_large = lru_cache(16)(_compile)
