"""Translates a pattern in HTCondor's dialect, PCRE, into one for the `regex` package that is safe to compile.

Every piece is recognised and written out afresh, so syntax that only `regex` has (fuzzy matching, its own flags)
cannot be reached. A timeout covers a search, but not two things that `regex` does first:

- It unrolls repeats, so the few characters of `((a{999}){999}){999}` would take gigabytes. The size is counted here.
- It builds a skip table for a run of plain characters in cubic time: minutes, for a few thousand. Runs are cut short.
"""

import re
from typing import Final, NamedTuple

from fallow.classad.limits import MAX_PATTERN_EXPANSION, OverLimitError
from fallow.classad.values import encode

_LONGEST_RUN: Final = 32
# Always true, and not optimised away.
_CUT: Final = r"(?!\b\B)"

_CHARACTER: Final = r"""
      \\Q(?P<quoted>.*?)(?:\\E|\Z) | (?P<nothing>\\E)
    | \\x\{(?P<hexadecimal>[0-9a-fA-F]+)\} | \\x(?P<byte>[0-9a-fA-F]{1,2})
    | \\o\{(?P<octal>[0-7]+)\} | \\(?P<digits>0[0-7]{0,2}|[1-3][0-7]{2})
    | \\c(?P<control>[ -~]) | \\(?P<letter>[aefnrt])
    | (?P<set>\\[dDsSwWhHvV]|\\[pP](?:[A-Z]|\{\^?[A-Za-z_&]+\}))
    | \\(?P<escaped>[^A-Za-z0-9]) | (?P<plain>[^\\]) | (?P<unknown>.)
"""
_MEMBER: Final = re.compile(r"(?P<kept>\[:\^?[a-z]+:\]|-|\\b) |" + _CHARACTER, re.ASCII | re.DOTALL | re.VERBOSE)
_PIECE: Final = re.compile(
    r"""
      (?P<comment>\(\?\#[^)]*\))
    | (?P<repeat>[*+?]|\{(?:(?P<fewest>\d+)(?:,\d*)?|,\d+)\})(?P<greed>[?+]?)
    | \[(?P<negated>\^?+)(?P<members>\]?+(?:\[:\^?[a-z]+:\]|\\Q.*?(?:\\E|\Z)|\\.|[^\]])*+)\]
    | (?P<flags>\(\?(?P<on>[imsxU]*)(?:-(?P<off>[imsxU]*))?(?P<reach>[:)]))
    | (?P<atom>\.|\\[CNRX]|\(\?(?:R|[-+]?\d+|(?:&|P[>=])\w+)\))
    | (?P<anchor>[$^|]|\\[AbBGKzZ]|\(\*(?:F|FAIL|PRUNE|SKIP)\))
    | (?P<open>\((?:(?P<capture>(?![?*])|\?P?<\w+>|\?'\w+')|\?(?:[=!>|]|<[=!]|\(\w+\)|(?=\(\?<?[=!]))))
    | (?P<close>\))
    | \\(?![1-3][0-7]{2})[gk]?(?P<reference>(?<!k)[1-9]\d*|(?<=g)-\d+|(?<=[gk])\{-?\w+\}|(?<=k)(?:<\w+>|'\w+'))
    | (?![(\[])(?:"""
    + _CHARACTER
    + ")",
    re.ASCII | re.DOTALL | re.VERBOSE,
)
_IGNORED_WHEN_SPACED: Final = re.compile(r"(?:\s|#[^\n]*)*+", re.ASCII)
_LETTERS: Final = dict(zip("aefnrt", "\a\x1b\f\n\r\t", strict=True))
_SETS: Final = {
    r"\h": r"\t\x20\xa0",
    r"\H": r"\x00-\x08\n-\x1f!-\x9f\xa1-\xff",
    r"\v": r"\n-\r\x85",
    r"\V": r"\x00-\t\x0e-\x84\x86-\xff",
}
_RESPELLED: Final = {r"\C": "(?s:.)", r"\N": r"[^\n]", r"\z": r"\Z", r"\Z": r"(?=\n?\Z)"}


class Translation(NamedTuple):
    pattern: bytes
    size: int  # in pieces, once repeats are unrolled


def translate(pattern: str, options: str) -> Translation:
    """`options` holds any of `imsx`. Raises ValueError for a malformed pattern, and OverLimitError for a huge one."""
    translator = _Translator(options)
    # A character of this text stands for a byte.
    text, position = encode(pattern).decode("latin-1"), 0
    while position < len(text):
        if "x" in translator.flags and (space := _IGNORED_WHEN_SPACED.match(text, position)) and space[0]:
            position = space.end()
        elif piece := _PIECE.match(text, position):
            translator.take(piece)
            position = piece.end()
        else:
            raise ValueError("a malformed group or class")
    return Translation("".join(translator.written).encode("ascii"), translator.size)


class _Translator:
    def __init__(self, options: str) -> None:
        self.flags = frozenset(options)
        self.written = [f"(?{flag})" for flag in "ims" if flag in options]
        self.size = 0
        self.repeatable = 0  # the size of what a repeat would apply to
        self.run = 0
        self.captures = 0
        self.open_groups: list[tuple[int, frozenset[str]]] = []

    def take(self, piece: re.Match[str]) -> None:
        if piece["repeat"]:
            self.repeat(piece)
        elif piece["members"] is not None:
            members = "".join(map(_member, _MEMBER.finditer(piece["members"])))
            self.atom(f"[{piece['negated']}{members}]", 1 + len(piece["members"]) // 4)
        elif piece["flags"]:
            self.set_flags(piece)
        elif piece["atom"]:
            self.atom(_RESPELLED.get(piece[0], piece[0]), 4 if piece[0] in (r"\R", r"\X") else 1)
        elif piece["anchor"]:
            self.write(_RESPELLED.get(piece[0], piece[0]))
        elif piece["open"]:
            self.captures += piece["capture"] is not None
            self.open(re.sub(r"'(\w+)'", r"<\1>", piece[0]))
        elif piece["close"]:
            self.close()
        elif piece["reference"]:
            self.refer(piece["reference"].strip("{}<>'"))
        elif piece["set"]:
            self.atom(f"[{_SETS.get(piece[0], piece[0])}]")
        elif not piece["comment"]:
            for character in _characters(piece):
                self.atom(character)

    def write(self, text: str, size: int = 1, *, repeatable: int = 0) -> None:
        self.written.append(text)
        self.size += size
        self.repeatable = repeatable
        if self.size > MAX_PATTERN_EXPANSION:
            raise OverLimitError

    def atom(self, text: str, size: int = 1) -> None:
        if self.run >= _LONGEST_RUN:
            self.write(_CUT, 4)
            self.run = 0
        self.run += 1
        self.write(text, size, repeatable=size)

    def repeat(self, piece: re.Match[str]) -> None:
        if not self.repeatable:
            raise ValueError("nothing to repeat")
        greed = {"": "?", "?": "", "+": "+"}[piece["greed"]] if "U" in self.flags else piece["greed"]
        copies = int(piece["fewest"] or piece["repeat"] == "+")
        self.write(piece["repeat"] + greed, 1 + self.repeatable * copies)

    def refer(self, group: str) -> None:
        if group.startswith("-"):
            if not 0 < -int(group) <= self.captures:
                raise ValueError("no such group")
            group = str(self.captures + 1 + int(group))
        self.atom(rf"\g<{group}>")

    def set_flags(self, piece: re.Match[str]) -> None:
        on, off = set(piece["on"]), set(piece["off"] or "")
        if piece["reach"] == ":":
            self.open("(?:")
        self.flags = (self.flags | on) - off
        self.write("".join(f"(?{'-' * (flag in off)}{flag})" for flag in "ims" if flag in on | off))

    def open(self, text: str) -> None:
        self.open_groups.append((self.size, self.flags))
        self.write(text)

    def close(self) -> None:
        if not self.open_groups:
            raise ValueError("')' closes nothing")
        before, self.flags = self.open_groups.pop()
        self.write(")", repeatable=self.size + 1 - before)
        # `regex` may drop the group, with any cut that is in it, and join the runs on either side.
        self.run = _LONGEST_RUN


def _member(piece: re.Match[str]) -> str:
    if piece["kept"] or piece["set"]:
        return _SETS.get(piece[0], piece[0])
    return "".join(_characters(piece))


def _characters(piece: re.Match[str]) -> list[str]:
    """The plain characters that a piece stands for, each spelled so that it cannot be read as syntax."""
    if piece["unknown"]:
        raise ValueError("an unknown escape")
    if digits := piece["hexadecimal"] or piece["byte"]:
        codes = [int(digits, 16)]
    elif digits := piece["octal"] or piece["digits"]:
        codes = [int(digits, 8)]
    elif piece["control"]:
        codes = [ord(piece["control"].upper()) ^ 64]
    else:
        text = piece["quoted"] or piece["escaped"] or piece["plain"] or _LETTERS.get(piece["letter"], "")
        codes = list(map(ord, text))
    # bytes() refuses a code that is too large.
    return [rf"\x{code:02x}" for code in bytes(codes)]
