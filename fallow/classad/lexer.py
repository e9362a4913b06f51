"""Cuts an expression into tokens, in the syntax of submit and configuration files."""

import re
from typing import Final, TypeAlias

from fallow.classad.values import ERROR, UNDEFINED, Value
from fallow.errors import FallowError

# Kind, text and position. An operator's kind is the operator itself.
Token: TypeAlias = tuple[str, str, int]

CONSTANTS: Final[dict[str, Value]] = {"true": True, "false": False, "undefined": UNDEFINED, "error": ERROR}
_KEYWORDS: Final = dict.fromkeys(CONSTANTS, "constant") | {"is": "=?=", "isnt": "=!="}

# A backslash escapes a quote and nothing else, and not even that at the very end, so that "C:\lab\" can be written.
_TOKEN: Final = re.compile(
    r"""\s*(?:
      (?P<name>[A-Za-z_]\w*)
    | (?P<number>(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?(?![\w.]))
    | (?P<string>".*?(?:(?<!\\)"|"\Z))
    | (?P<comment>//[^\n]*|/\*.*?\*/)
    | (?P<operator>=[?!]=|>>>|[=!<>]=|&&|\|\||<<|>>|\?:|\.(?!\d)|/(?!\*)|[-+*%<>=!~&|^?:,;(){}\[\]])
    | (?P<quoted>'.+?(?<!\\)')
    | (?P<stray>.)
    )""",
    re.ASCII | re.DOTALL | re.VERBOSE,
)


class ClassAdSyntaxError(FallowError, ValueError):
    """Text that is not an expression. The message says where and, for the usual slips, what to write instead."""


def is_name(text: str) -> bool:
    """Whether `text` can name an attribute without quotes."""
    return text.isascii() and text.isidentifier() and text.lower() not in _KEYWORDS


def tokenize(text: str) -> list[Token]:
    """The last token is "end", or "stray" where the text stops making sense. `text` has no white space around it."""
    tokens = []
    for match in _TOKEN.finditer(text):
        kind = match.lastgroup or "stray"
        word, position = match[kind], match.start(kind)
        if kind == "name":
            kind = _KEYWORDS.get(word.lower(), kind)
        elif kind == "operator":
            kind = word
        elif kind == "comment":
            continue
        tokens.append((kind, word, position))
        if kind == "stray":
            return tokens
    return [*tokens, ("end", "", len(text))]
