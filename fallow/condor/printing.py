"""ClassAds as the condor_* commands print them with -af, -format, -long, -json and -xml, and their tables."""

import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from fallow.classad import ClassAd
from fallow.classad.documents import to_bracketed, to_json, to_lines, to_xml
from fallow.command import one_line, printable
from fallow.condor.columns import Layout, layout_of
from fallow.condor.flags import CommandLine, Flag
from fallow.errors import FallowError

FLAGS = (
    Flag(
        "autoformat",
        5,
        "print these values. MODIFIERS are any of: j, the job's id first; l, labels; h, a table with headings; "
        "V, strings in quotes; r, expressions as they are written; a comma, n or t, which puts a comma, a new line "
        "or a tab between values; g, an empty line before each ad and no spaces",
        ("EXPR...",),
        ("af",),
        "MODIFIERS",
    ),
    Flag(
        "format",
        1,
        "print a value as printf does, or nothing if it does not suit. Also %v for any value, %V with quotes, "
        "%r as it is written, %T for a duration and %Y for a date",
        ("FORMAT", "EXPR"),
    ),
    Flag("long", 1, "print whole ads. FORM is long, json, jsonl, xml or new", modifiers="FORM"),
    Flag("json", 2, "print whole ads as a JSON list"),
    Flag("jsonl", 5, "print whole ads as JSON, one to a line"),
    Flag("xml", 1, "print whole ads as XML"),
    Flag("attributes", 2, "of whole ads, print only these", ("NAME,NAME",)),
    Flag("limit", 2, "print at most this many", ("N",)),
    Flag("wide", 1, "cut the lines of tables at this width. Without it, they are never cut", modifiers="WIDTH"),
)


class _Form(NamedTuple):
    one: Callable[[Mapping[str, object]], str]
    start: str = ""
    between: str = ""
    end: str = ""


_XML_START = '<?xml version="1.0"?>\n<!DOCTYPE classads SYSTEM "classads.dtd">\n<classads>\n'
_FORMS = {
    "long": _Form(to_lines),
    "json": _Form(to_json, "[\n", ",\n", "]\n"),
    "jsonl": _Form(partial(to_json, indent=None)),
    "xml": _Form(to_xml, _XML_START, "", "</classads>\n"),
    "new": _Form(to_bracketed, "{\n", ",\n", "}\n"),
}


def wants_ads(line: CommandLine) -> bool:
    return any(flag.name in ("autoformat", "format", *_FORMS) for flag in line.flags)


def attributes_of(line: CommandLine) -> tuple[str, ...]:
    """Those that `print_ads` starts from, in lower case. Empty if it may need any."""
    if columns := layout_of(line).columns:
        names = {reference.name for column in columns for reference in column.reads.references}
        return () if any(column.reads.opaque for column in columns) else ("procid", *names)
    return tuple(name.lower() for names in line.values("attributes") for name in names.replace(",", " ").split())


def limit_of(line: CommandLine, synonym: str = "limit") -> int | None:
    name = "limit" if line.has("limit") else synonym
    return None if line.last(name) == "-1" else line.count(name)


def show(text: str, end: str = "\n") -> None:
    """A script that reads the output gets the values as they are."""
    print(printable(text) if sys.stdout.isatty() else text, end=end)


def print_ads(line: CommandLine, ads: Iterable[ClassAd], *, always_framed: bool = False) -> None:
    """With no ads, HTCondor's condor_q and condor_status print no JSON at all, and its condor_history prints `[]`."""
    if (layout := layout_of(line)).columns:
        _print_columns(layout, ads)
        return
    name = line.one_of("json", "jsonl", "xml") or line.modifiers("long") or "long"
    if (form := _FORMS.get(name)) is None:
        raise FallowError(f"-long has no form {name!r}. Choose from {', '.join(_FORMS)}.")
    wanted, count = set(attributes_of(line)), 0
    for count, ad in enumerate(ads, 1):
        part = {name: value for name, value in ad.items() if not wanted or name.lower() in wanted}
        show((form.start if count == 1 else form.between) + form.one(part))
    if count or always_framed or name == "xml":
        print(form.end if count else form.start + form.end, end="")


def _print_columns(layout: Layout, ads: Iterable[ClassAd]) -> None:
    rows: Iterable[Sequence[str]] = ([column.cell(ad) for column in layout.columns] for ad in ads)
    if layout.headed:
        rows = (body := list(rows)) and _padded([[column.heading for column in layout.columns], *body])
    for row in rows:
        show(layout.before + layout.between.join(row), layout.after)


def print_lines(line: CommandLine, texts: Iterable[str]) -> None:
    width = line.modifiers("wide")
    if width and not (width.isascii() and width.isdecimal() and len(width) < 10):
        raise FallowError(f"-wide takes a whole number after its colon, not {width!r}.")
    for text in texts:
        print(one_line(text)[: int(width or 0) or None])


def aligned(rows: Sequence[Sequence[str]], right: Iterable[int] = ()) -> list[str]:
    return [" ".join(row) for row in _padded(rows, right)]


def _padded(rows: Sequence[Sequence[str]], right: Iterable[int] = ()) -> list[list[str]]:
    cells = [[one_line(cell) for cell in row] for row in rows]
    sides = dict.fromkeys(right, ">")
    forms = [f"{sides.get(index, '<')}{max(map(len, column))}" for index, column in enumerate(zip(*cells, strict=True))]
    return [list(map(format, row, forms)) for row in cells]


def number(ad: ClassAd, name: str) -> float:
    """For a column of figures, which must not fail on what a user or an admin has put under the name."""
    return value if isinstance(value := ad.evaluate(name), int | float) and math.isfinite(value) else 0
