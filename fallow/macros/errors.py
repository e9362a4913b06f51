"""Where a statement was written, and the errors that point there."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from fallow.errors import FallowError


class Origin(NamedTuple):
    file: str
    line: int
    """0 for a source without lines, such as the environment or a whole file."""

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}" if self.line else self.file


class FileError(FallowError):
    """A mistake at a known place in a file."""

    def __init__(self, origin: Origin, message: str) -> None:
        super().__init__(origin, message)
        self.origin = origin
        self.message = message

    def __str__(self) -> str:
        return f"{self.origin}: {self.message}"


class MacroError(FallowError):
    """A mistake found by code that does not know which line it is working on."""


@contextmanager
def located(origin: Origin) -> Iterator[None]:
    """Blame this place for any `MacroError`."""
    try:
        yield
    except MacroError as error:
        raise FileError(origin, str(error)) from None


def quoted(text: str) -> str:
    """Enough of someone's text for them to recognise it in a message."""
    return f"`{text}`" if len(text) <= 200 else f"`{text[:200]}...`"
