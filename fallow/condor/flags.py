"""HTCondor's way with command lines: single-dash flags that may be abbreviated, mixed with plain words."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fallow.command import run_command
from fallow.errors import FallowError


@dataclass(frozen=True)
class Flag:
    name: str
    shortest: int
    """How many letters of the name are enough."""
    help: str
    values: tuple[str, ...] = ()
    """What follows the flag. A name that ends in `...` takes every word up to the next flag."""
    aliases: tuple[str, ...] = ()

    def answers_to(self, word: str) -> bool:
        return word in self.aliases or (len(word) >= self.shortest and self.name.startswith(word))


@dataclass(frozen=True)
class Given:
    name: str
    modifiers: str
    """What followed a colon, as in `-af:jh`."""
    values: tuple[str, ...]


@dataclass(frozen=True)
class CommandLine:
    flags: tuple[Given, ...]
    words: tuple[str, ...]

    def has(self, name: str) -> bool:
        return any(flag.name == name for flag in self.flags)

    def values(self, name: str) -> list[str]:
        return [value for flag in self.flags if flag.name == name for value in flag.values]

    def last(self, name: str) -> str | None:
        return next(reversed(self.values(name)), None)

    def count(self, name: str) -> int | None:
        """The whole number that follows a flag."""
        text = self.last(name)
        if text is not None and not re.fullmatch(r"[0-9]{1,18}", text):
            raise FallowError(f"-{name} needs a whole number, not {text!r}.")
        return None if text is None else int(text)


_HELP = Flag("help", 1, "show this help")


@dataclass(frozen=True)
class Command:
    name: str
    operands: str
    summary: str
    flags: tuple[Flag, ...]

    def run(self, body: Callable[[CommandLine], int], argv: Sequence[str]) -> int:
        """Parse, run and turn errors into a message and an exit status."""

        def parsed_body() -> int:
            line = self.parse(argv)
            if line.has("help"):
                print(self.help())
                return 0
            return body(line)

        return run_command(parsed_body, prefix="ERROR")

    def parse(self, argv: Sequence[str]) -> CommandLine:
        given, words, rest = [], [], list(reversed(argv))
        while rest:
            word = rest.pop()
            if not _is_flag(word):
                words.append(word)
                continue
            name, _, modifiers = word.lstrip("-").partition(":")
            flag = next((flag for flag in (_HELP, *self.flags) if flag.answers_to(name.lower())), None)
            if flag is None:
                raise FallowError(f"{self.name} has no flag {word}. `{self.name} -help` lists the flags.")
            values = []
            for value in flag.values:
                if value.endswith("..."):
                    while rest and not _is_flag(rest[-1]):
                        values.append(rest.pop())
                elif rest:
                    values.append(rest.pop())
                else:
                    raise FallowError(f"-{flag.name} must be followed by {' '.join(flag.values)}.")
            given.append(Given(flag.name, modifiers, tuple(values)))
        return CommandLine(tuple(given), tuple(words))

    def help(self) -> str:
        rows = [
            (" ".join([", ".join(f"-{name}" for name in (flag.name, *flag.aliases)), *flag.values]), flag.help)
            for flag in (*self.flags, _HELP)
        ]
        width = max(len(usage) for usage, _ in rows)
        lines = [f"  {usage:<{width}}  {text}" for usage, text in rows]
        return "\n".join([f"Usage: {self.name} [flags] {self.operands}", "", self.summary, "", *lines])


def _is_flag(word: str) -> bool:
    return word.startswith("-") and word != "-"
