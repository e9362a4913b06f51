"""The rows of a queue statement: finding one among millions, and dividing it among the statement's variables."""

import io
import re
from array import array
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

from fallow.macros import FileError, Origin
from fallow.submit.template import Queue

MAX_VARIABLES = 1000
MAX_ROW = 2**18

_SEPARATOR = re.compile(r"[ \t]*,[ \t]*|[ \t]+")
_SHAPES_KEPT = 2**14
UNIT_SEPARATOR = "\x1f"
"""In a row that has one, the only thing that divides it."""
MACRO = re.compile(rb"\$\w*\(")


class Rows:
    def __init__(self, queue: Queue) -> None:
        if problem := _problem(queue):
            raise FileError(Origin(queue.file, queue.line), problem)
        self.queue = queue
        self.count = queue.rows.count(b"\n") if queue.variables else 1
        self.hold_macros = MACRO.search(queue.rows) is not None

    @cached_property
    def _starts(self) -> "array[int]":
        return array("I", accumulate(map(len, io.BytesIO(self.queue.rows)), initial=0))

    def text(self, row: int) -> str:
        rows = self.queue.rows
        if row == 0:  # Planning a statement looks at its first row only, and should not pay for the index.
            return rows[: rows.find(b"\n")].decode()
        starts = self._starts
        return rows[starts[row] : starts[row + 1] - 1].decode()

    def fields(self, row: int) -> list[str]:
        """One value for each variable. The last takes the rest of the row, and those with nothing left are empty."""
        wanted = len(self.queue.variables)
        if wanted < 2:
            return [self.text(row)] if wanted else []
        text = self.text(row)
        if UNIT_SEPARATOR in text:
            found = [field.strip(" \t") for field in text.split(UNIT_SEPARATOR, wanted - 1)]
        else:
            found = _SEPARATOR.split(text, wanted - 1)
        return found if len(found) == wanted else found + [""] * (wanted - len(found))

    def one_of_each_shape(self, interchangeable: bytes) -> Iterator[int]:
        """Leaves out rows that differ from an earlier one only by exchanges among these characters."""
        shapes = self.queue.rows.translate(bytes.maketrans(interchangeable, interchangeable[:1] * len(interchangeable)))
        seen: set[bytes] = set()
        for row, shape in enumerate(io.BytesIO(shapes)):
            if shape not in seen:
                if len(seen) == _SHAPES_KEPT:
                    seen.clear()
                seen.add(shape)
                yield row

    def number(self, row: int) -> int:
        """What $(Row) gives."""
        return self.queue.first_row + row * self.queue.row_step


def _problem(queue: Queue) -> str | None:
    rows = queue.rows
    if queue.count < 0 or queue.first_row < 0 or queue.row_step < 1 or rows[-1:] not in (b"", b"\n"):
        return "this queue statement is damaged. Submit the file again."
    if len(queue.variables) > MAX_VARIABLES:
        return f"the limit is {MAX_VARIABLES:,} variables. Let the last one take the rest of each row."
    if len(rows) > MAX_ROW and max(map(len, io.BytesIO(rows))) > MAX_ROW:
        return f"an item is longer than the limit of {MAX_ROW:,} bytes. Put each on a line of its own."
    if b"\0" in rows or not (rows.isascii() or _is_utf8(rows)):
        return "the items are not UTF-8 text. Save them as UTF-8."
    return None


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
