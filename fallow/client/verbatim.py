"""Writes any text so that the submit language gives it back exactly, even where no submit file could hold it."""

from collections.abc import Iterable, Sequence

from fallow.errors import FallowError
from fallow.submit import items, lists
from fallow.submit.rows import UNIT_SEPARATOR

MACROS = {"FallowLineFeed": "\n", "FallowSeparator": UNIT_SEPARATOR}
"""What a template must define for `Columns`."""
_IN_A_ROW = str.maketrans({character: f"$({name})" for name, character in MACROS.items()})


def require_text(words: Iterable[str]) -> None:
    for word in words:
        if "\0" in word or not items.is_text(word):
            raise FallowError(f"{word[:200]!a} is not UTF-8 text. Write it in UTF-8, or give it to the job in a file.")


def plain(text: str) -> str:
    """No macro is left in it, and no `$$(` that a machine would fill in."""
    return text.replace("$", "$(DOLLAR)")


def in_word(text: str) -> str:
    """For inside one of `words`."""
    return plain(text).replace("'", "''").replace('"', '""')


def words(written: Iterable[str]) -> str:
    """The value of `arguments` or `environment`."""
    return '"' + " ".join(f"'{word}'" for word in written) + '"'


def in_remap(text: str) -> str:
    return plain(text).replace(";", "\\;").replace("=", "\\=")


def file_list(names: Sequence[str]) -> str:
    for name in names:
        if "://" in name or lists.files(name) != (name,):
            raise FallowError(
                f"{name!r} cannot be sent by its name, which has a comma, or a quote or space at an end. "
                "Rename it, or send its whole folder with --input."
            )
    return plain(", ".join(names))


class Columns:
    """The rows of a queue statement. Items are mostly plain, so that one variable serves every use of them."""

    def __init__(self) -> None:
        self._columns: list[list[str]] = []

    def macro(self, values: list[str]) -> str:
        """What gives each job its own of these."""
        if values not in self._columns:
            self._columns.append(values)
        return f"$({self.variables[self._columns.index(values)]})"

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(f"Item{place or ''}" for place in range(len(self._columns)))

    def rows(self) -> bytes:
        fields = (column if "".join(column).isalnum() else map(_field, column) for column in self._columns)
        return "\n".join([*map(UNIT_SEPARATOR.join, zip(*fields, strict=True)), ""]).encode()


def _field(value: str) -> str:
    """An empty macro keeps the spaces at the ends."""
    return (value if value == value.strip() else f"$(){value}$()").translate(_IN_A_ROW)
