"""HTCondor's "new" (V2) quoting of argument and environment lists, without the outer double quotes.

White space separates words, single quotes protect it, and two single quotes inside quotes stand for one.
"""

import re
from collections.abc import Iterable

from fallow.errors import FallowError

_WORD = re.compile(r"(?:[^ \t\r\n']+|'[^']*')+")
_QUOTED = re.compile(r"'([^']*(?:''[^']*)*)'")
_NEEDS_QUOTES = re.compile(r"[ \t\r\n']+")


def split_words(text: str) -> list[str]:
    if text.count("'") % 2:
        raise FallowError(
            f"a single quote is never closed in: {text}\n"
            "Close it. For a literal single quote, write two inside a quoted part, as in 'it''s'."
        )
    return [_QUOTED.sub(_unquote, word) if "'" in word else word for word in _WORD.findall(text)]


def join_words(words: Iterable[str]) -> str:
    # Only the characters that need it are quoted, because that is the form HTCondor stores in a job.
    return " ".join(_NEEDS_QUOTES.sub(_quote, word) or "''" for word in words)


def _unquote(part: re.Match[str]) -> str:
    return part[1].replace("''", "'")


def _quote(part: re.Match[str]) -> str:
    return "'" + part[0].replace("'", "''") + "'"
