"""The values that -af and -format pick from an ad, and those that the tables of jobs share."""

import math
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from fallow.classad import ClassAd, Expression, unparse
from fallow.client.eventlog import duration
from fallow.condor.flags import CommandLine
from fallow.condor.selecting import expression
from fallow.errors import FallowError
from fallow.wire.api import JobView

_MODIFIERS = "jlhVr,tng"
_ESCAPE = re.compile(r"\\(?:x([0-9A-Fa-f]{1,2})|([0-7]{1,3})|(.))", re.DOTALL)
_LETTERS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_CONVERSION = re.compile(r"%%|%([-+ #0]*)([0-9]*)(\.[0-9]*)?(?:hh?|ll?|[Lqjzt])?(.?)", re.DOTALL)
_KINDS = "diuoxXcTYfFeEgGsvVrR"
_WIDEST = 1024


class Column(NamedTuple):
    heading: str
    reads: Expression
    cell: Callable[[ClassAd], str]


class Layout(NamedTuple):
    columns: list[Column]
    before: str = ""
    between: str = ""
    after: str = ""
    headed: bool = False


def layout_of(line: CommandLine) -> Layout:
    """The last -af says what separates the values, as in HTCondor."""
    layout = Layout([])
    for flag in line.flags:
        if flag.name == "format":
            layout.columns.append(_formatted(flag.values[0], expression(flag.values[1])))
        elif flag.name == "autoformat":
            modifiers = flag.modifiers
            if unknown := set(modifiers).difference(_MODIFIERS):
                raise FallowError(f"-af has no modifier {min(unknown)}. Choose from {' '.join(_MODIFIERS)}.")
            if not flag.values:
                raise FallowError("-af must be followed by the attributes to print.")
            layout.columns.extend(_automatic(flag.values, modifiers))
            headed = layout.headed or "h" in modifiers
            ending = next((text for key, text in ((",", ","), ("n", "\n")) if key in modifiers), "")
            gap = "" if "g" in modifiers else "\t" if "t" in modifiers else " "
            layout = Layout(layout.columns, "\n" * ("g" in modifiers), ending + gap, "\n", headed)
    return layout


def _automatic(texts: tuple[str, ...], modifiers: str) -> Iterator[Column]:
    headed, kind = "h" in modifiers, "r" if "r" in modifiers else "V" if "V" in modifiers else "v"

    def column(heading: str, reads: Expression, cell: Callable[[ClassAd], str]) -> Column:
        label = f"{heading.strip()} = " if "l" in modifiers and not headed else ""
        return Column(heading, reads, lambda ad: label + cell(ad))

    def number(ad: ClassAd) -> str:
        return job_id(ad["ClusterId"], ad["ProcId"]) if headed else f"{ad['ClusterId']}.{ad['ProcId']}"

    if "j" in modifiers:
        yield column(" ID", expression("{ClusterId, ProcId}"), lambda ad: number(ad) if "ProcId" in ad else "")
    for text in texts:
        yield column(text, wanted := expression(text), partial(_text, kind, wanted))


def _text(kind: str, wanted: Expression, ad: ClassAd) -> str:
    if kind in "rR":
        if wanted.source in ad:
            return unparse(ad[wanted.source])
        return "undefined" if wanted.source.isidentifier() and wanted.literal is None else unparse(wanted)
    value = wanted.evaluate(ad)
    return value if isinstance(value, str) and kind == "v" else unparse(value)


def _formatted(form: str, wanted: Expression) -> Column:
    """Nothing of the format is printed for a value that does not suit its conversion. Scripts rely on that."""
    text = _ESCAPE.sub(_unescaped, form)
    conversions = [found for found in _CONVERSION.finditer(text) if found[0] != "%%"]
    if not conversions:
        return Column("", wanted, lambda ad: text.replace("%%", "%"))
    found = conversions[0]
    flags, width, precision, kind = found.groups("")
    if len(conversions) > 1 or not kind or kind not in _KINDS:
        raise FallowError(f"-format {form!r} needs one conversion, such as %s, %d, %f or %v. Write %% for a % sign.")
    if any(len(size) > 9 or int(size or 0) > _WIDEST for size in (width, precision[1:])):
        raise FallowError(f"In -format {form!r}, the width and the precision can be at most {_WIDEST}.")
    start, end = (part.replace("%%", "%") for part in (text[: found.start()], text[found.end() :]))

    def cell(ad: ClassAd) -> str:
        if (value := _operand(kind, wanted, ad)) is None:
            return " " * int(width or 0)
        return start + f"%{flags}{width}{precision}{'s' if isinstance(value, str) else kind}" % value + end

    return Column("", wanted, cell)


def _unescaped(found: re.Match[str]) -> str:
    if found[3]:
        return _LETTERS.get(found[3], found[3])
    return chr(int(found[1], 16) if found[1] else int(found[2], 8))


def _operand(kind: str, wanted: Expression, ad: ClassAd) -> str | float | None:
    if kind in "vVrR":
        return _text(kind, wanted, ad)
    value = wanted.evaluate(ad)
    if kind == "s":
        return value if isinstance(value, str) else unparse(ad[wanted.source]) if wanted.source in ad else None
    if not isinstance(value, int | float):
        return None
    if kind in "fFeEgG":
        return float(value)
    if not math.isfinite(value):
        return None
    if kind in "TY":
        return elapsed(value) if kind == "T" else date(min(max(value, 0), 2**37))
    return chr(int(value) % 256) if kind == "c" else int(value) % 2**64 if kind in "uoxX" else int(value)


def job_id(cluster: int, proc: int) -> str:
    return f"{cluster:4}.{proc:<3}"


def command_line(job: JobView, program: str) -> str:
    return f"({job.description})" if job.description else " ".join([program, *job.command[1:]])


def date(when: float) -> str:
    local = time.localtime(when)
    return f"{local.tm_mon:2}/{local.tm_mday:<2} {local.tm_hour:02}:{local.tm_min:02}"


def elapsed(seconds: float) -> str:
    return f"{duration(seconds, '+'):>12}"
