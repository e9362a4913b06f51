"""ClassAds as condor_q and condor_status print them with -af and -long."""

import sys
from collections.abc import Iterable, Sequence

from fallow.classad import ClassAd, Expression, unparse
from fallow.command import one_line, printable
from fallow.condor.flags import CommandLine, Flag
from fallow.condor.selecting import expression
from fallow.errors import FallowError

FLAGS = (
    Flag(
        "autoformat", 5, "print these values; -af:MODS takes j, l, h, r, V, t, n, g or a comma", ("EXPR...",), ("af",)
    ),
    Flag("long", 1, "print whole ads"),
    Flag("attributes", 4, "with -long, only these attributes", ("NAME,NAME",)),
    Flag("limit", 3, "print at most this many", ("N",)),
)


def wants_ads(line: CommandLine) -> bool:
    return line.has("autoformat") or line.has("long")


def show(text: str) -> None:
    """A script that reads the output gets the values as they are."""
    print(printable(text) if sys.stdout.isatty() else text)


def print_ads(line: CommandLine, ads: Iterable[ClassAd]) -> None:
    if line.has("autoformat"):
        modifiers = "".join(flag.modifiers for flag in line.flags if flag.name == "autoformat")
        _autoformat(ads, line.values("autoformat"), modifiers)
        return
    wanted = {name.lower() for names in line.values("attributes") for name in names.replace(",", " ").split()}
    for ad in ads:
        names = sorted((name for name in ad if not wanted or name.lower() in wanted), key=str.lower)
        show("".join(f"{name} = {unparse(ad[name])}\n" for name in names))


def _autoformat(ads: Iterable[ClassAd], labels: list[str], modifiers: str) -> None:
    if not labels:
        raise FallowError("-af must be followed by the attributes to print.")
    expressions = [expression(label) for label in labels]
    numbered = "j" in modifiers
    rows = (
        [f"{ad.get('ClusterId')}.{ad.get('ProcId')}"] * numbered + [_cell(ad, each, modifiers) for each in expressions]
        for ad in ads
    )
    if "h" in modifiers:
        _print_table(labels, list(rows), numbered)
        return
    gap = "\t" if "t" in modifiers else "" if "g" in modifiers else " "
    between = ("\n" if "n" in modifiers else "," if "," in modifiers else "") + gap
    for row in rows:
        if "l" in modifiers:
            row = [f"{label} = {cell}" for label, cell in zip(["ID"] * numbered + labels, row, strict=True)]
        show("\n" * ("g" in modifiers) + between.join(row))


def _cell(ad: ClassAd, wanted: Expression, modifiers: str) -> str:
    if "r" in modifiers and wanted.source in ad:
        return unparse(ad[wanted.source])
    value = wanted.evaluate(ad)
    return value if isinstance(value, str) and "V" not in modifiers else unparse(value)


def _print_table(labels: list[str], rows: list[list[str]], numbered: bool) -> None:
    if numbered:
        labels = [" ID", *labels]
        rows = [[job_id(*map(int, row[0].split("."))), *row[1:]] for row in rows]
    for text in aligned([labels, *rows]) if rows else ():
        print(text)


def aligned(rows: Sequence[Sequence[str]], right: Iterable[int] = ()) -> list[str]:
    cells = [[one_line(cell) for cell in row] for row in rows]
    sides = dict.fromkeys(right, ">")
    forms = [f"{sides.get(index, '<')}{max(map(len, column))}" for index, column in enumerate(zip(*cells, strict=True))]
    return [" ".join(map(format, row, forms)) for row in cells]


def job_id(cluster: int, proc: int) -> str:
    return f"{cluster:4}.{proc:<3}"
