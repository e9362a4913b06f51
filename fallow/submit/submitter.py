"""The machine that a template came from, as its jobs need to know it wherever they are made."""

import ntpath
import posixpath
import re
from collections.abc import Callable

from fallow.classad.words import join_words
from fallow.submit.lists import NamePatterns
from fallow.submit.template import Template


class Submitter:
    def __init__(self, template: Template) -> None:
        self.template = template
        windows = template.opsys == "WINDOWS"
        self.join: Callable[[str, str], str] = ntpath.join if windows else _posix_join
        self.environment_separator = "|" if windows else ";"
        self._copied: tuple[NamePatterns | None, dict[str, str], dict[str, str]] = (None, {}, {})

    def copied(self, patterns: NamePatterns | None) -> tuple[dict[str, str], dict[str, str]]:
        """The variables that getenv selects: their values, and their `NAME=value` words. Do not change them."""
        if patterns is None:
            return {}, {}
        copied = self._copied
        if copied[0] != patterns:
            variables = patterns.select(self.template.environ)
            copied = self._copied = (patterns, variables, environment_words(variables))
        return copied[1:]


def _posix_join(folder: str, name: str, /) -> str:
    # `matching dirs` ends each item with a slash, so `$(dir)/log` has two.
    path = posixpath.join(folder, name)
    return re.sub("//+", "/", path) if "//" in path else path


def environment_words(variables: dict[str, str]) -> dict[str, str]:
    return {name: join_words([f"{name}={value}"]) for name, value in variables.items()}
