"""Notices item lists that HTCondor's rules divide otherwise than their writer, often a spreadsheet, meant."""

import io
import re
from itertools import islice

from msgspec.structs import replace

from fallow.macros.errors import quoted
from fallow.submit.rows import UNIT_SEPARATOR, Rows
from fallow.submit.template import Queue

_ROWS_SAMPLED = 100
_QUOTED_FIELD = re.compile(r'(?:^|,)\s*"[^"]*"\s*,|,"[^"]*"$')
_NUMBER = re.compile(r"[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?")

_Doubt = tuple[str, str | None]
"""What is wrong, and the fix if it is not the usual one."""


def doubt_about_rows(queue: Queue) -> _Doubt | None:
    """Judges by the first rows. The statement must have some."""
    rows = Rows(replace(queue, rows=b"".join(islice(io.BytesIO(queue.rows), _ROWS_SAMPLED))))
    texts = [rows.text(row) for row in range(rows.count)]
    table = [rows.fields(row) for row in range(rows.count)]
    if comment := next((text for text in texts if text.startswith("# ")), None):
        return f"{quoted(comment)} makes a job, because a file of items has no comments.", "Remove the line."
    if len(queue.variables) > 1 and UNIT_SEPARATOR not in texts[0] and (doubt := _division(queue, texts, table)):
        return doubt
    if _starts_with_heading(queue, table):
        return (
            f"the first item, {quoted(', '.join(table[0]))}, looks like a heading, but it makes a job.",
            "Skip it with `from [1:] FILE`, or take the variables' names from it with `queue from table FILE`.",
        )
    return None


def _starts_with_heading(queue: Queue, table: list[list[str]]) -> bool:
    first, *rest = table
    if rest and [field.lower() for field in first] == [name.lower() for name in queue.variables]:
        return True
    if len(first) == 1 or len(rest) < 2 or any(map(_NUMBER.fullmatch, first)):
        return False
    return any(all(map(_NUMBER.fullmatch, column)) for column in zip(*rest, strict=True))


def _division(queue: Queue, texts: list[str], table: list[list[str]]) -> _Doubt | None:
    last = f"$({queue.variables[-1]})"
    if all(text.count(";") >= len(queue.variables) - 1 for text in texts) and any(
        not fields[-1] or ";" in "".join(fields[:-1]) or re.match("[0-9]+,[0-9]+;", text)
        for text, fields in zip(texts, table, strict=True)
    ):
        return f"semicolons do not divide {quoted(texts[0])}.", "Use commas, or write `from table(csv, sep=;) FILE`."
    if not any(fields[-1] for fields in table):
        return (
            f"the first item, {quoted(texts[0])}, has no value for {last}, nor have the next.",
            "Several variables need `from`, with commas or spaces between the values in each row.",
        )
    for text, fields in zip(texts, table, strict=True):
        if _QUOTED_FIELD.search(text) or any(field.count('"') % 2 for field in fields[:-1]):
            return f"quotes in {quoted(text)} are kept, and commas and spaces inside them divide it.", None
        if fields[-1].endswith(","):
            return f"the commas at the end of {quoted(text)} are part of {last}.", None
    for separator in ",\t":
        if all(text.count(separator) == len(queue.variables) - 1 for text in texts):
            for text, fields in zip(texts, table, strict=True):
                if any(" " in cell.strip() for cell in text.split(separator)[:-1]):
                    return f"spaces divide {quoted(text)} too, so {last} is {quoted(fields[-1])}.", None
    return None
