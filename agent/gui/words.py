"""Amounts and times as the owner reads them."""

from fallow.command import one_line


def count(number: float, thing: str) -> str:
    text = f"{number:,.1f}".removesuffix(".0")
    return f"{text} {thing}" + "s" * (text != "1")


def size(mebibytes: int) -> str:
    return f"{mebibytes} MB" if mebibytes < 1024 else f"{mebibytes / 1024:,.1f}".removesuffix(".0") + " GB"


def duration(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return count(seconds / length, unit)
    return count(seconds, "second")


def tooltip(*lines: str) -> str:
    """Some trays take a tooltip for HTML and some do not, so escaping is wrong. An unseen joiner breaks any markup."""
    text = "\n".join(one_line(line) for line in lines if line)
    return text.replace("<", "<\N{WORD JOINER}").replace("&", "&\N{WORD JOINER}")
