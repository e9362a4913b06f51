"""From a page's facts to its HTML."""

import functools
import math
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlencode

from fallow.command import printable
from fallow.durations import span
from manager.views import Steps

if TYPE_CHECKING:
    import jinja2


class Page(NamedTuple):
    template: str
    facts: Mapping[str, object]


def amount(value: float) -> str:
    """Whole from 100 up, and otherwise to about three figures."""
    places = 0 if abs(value) >= 100 else 1 if abs(value) >= 1 else min(1 - math.floor(math.log10(abs(value) or 1)), 6)
    text = f"{value:z,.{places}f}"
    return text.rstrip("0").rstrip(".") if places else text


def _brief(value: float) -> str:
    """For an axis."""
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return amount(value / size) + letter
    return amount(value)


def _percent(share: float | None) -> str:
    return "\N{EN DASH}" if share is None else "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def _when(seconds: float) -> str:
    moment = time.localtime(seconds)
    return f"{moment.tm_mday} {time.strftime('%b %Y, %H:%M', moment)}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def address(path: str, **query: object) -> str:
    """What is None or empty is left out."""
    given = {name: value for name, value in query.items() if value is not None and value != ""}
    return f"{path}?{urlencode(given, errors='replace')}" if given else path


def _shown(value: object) -> object:
    """Markup is a subclass of `str`, and is left alone."""
    return printable(value) if type(value) is str else value


@functools.cache
def load_templates() -> "jinja2.Environment":
    """The first call takes a good part of a second."""
    import jinja2  # most throwaway pools never show a page

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {"amount": amount, "brief": _brief, "percent": _percent, "when": _when, "span": span}
    templates.filters |= {"counted": _counted, "pc": "{:.2f}%".format}
    templates.globals["address"] = address
    for name in templates.list_templates():
        templates.get_template(name)
    return templates


def render(page: Page, **frame: object) -> Steps[str]:
    pieces = []
    for piece in load_templates().get_template(f"{page.template}.html").generate(page.facts, **frame):
        pieces.append(piece)
        yield
    return "".join(pieces)
