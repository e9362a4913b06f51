"""Words a syntax error: what is wrong, where, and the fix if it is one of the usual slips."""

import re

_CONTEXT = 40

# Each pattern is tried where parsing stopped, and may look behind. The first that matches gives the advice.
_ADVICE = (
    (r"(?<===)=", "Write == to compare, or =?= to compare exactly."),
    (r"(?<=!=)=", "Write != to compare, or =!= to compare exactly."),
    (r"=>", "Write >= for 'at least'."),
    (r"=<", "Write <= for 'at most'."),
    (r"(?<=<)>|=!", "Write != for 'not equal'."),
    (r"=(?![=?])", "Write == to compare."),
    (r"(?<=\*)\*", "Write pow(base, exponent) for a power."),
    (r"0[xX][0-9a-fA-F]", "Write the number in decimal."),
    (
        r"(?i)(?:[\d.]+|(?<=\d ))(?:[shd]|(?:sec|second|min|minute|hr|hour|day)s?)\b",
        "A number in an expression has no unit. Times count seconds, so 10 minutes is 10 * 60.",
    ),
    (
        r"(?:[\d.]+|(?<=\d ))m\b",
        "A number in an expression has no unit. Write 10 * 60 for 10 minutes, or 512 for 512 MB of memory.",
    ),
    (
        r"(?i)(?:[\d.]+|(?<=\d ))[KMGT](?:i?B)?\b",
        "A number in an expression has no unit. Memory counts MiB and Disk counts KiB, so 2 GB of memory is 2048.",
    ),
    (r"\d+\.(?![\d.])", "Put a digit after the decimal point."),
    (r"[\d.]*\d|@", "If this is text, put it in double quotes."),
    (r"#", "A # comment needs a line of its own."),
    ("[\u2018\u2019\u201c\u201d\u201e]", 'Replace the curly quotes with straight ones (").'),
    ("[\u2013\u2014\u2212]", "Replace the dash with a plain minus sign (-)."),
    ("[\u00a0\u200b\ufeff]", "This is an invisible character, often from a web page. Delete it or type a space."),
    (r"\$", "A $(macro) is not expanded here."),
    (r"'", "Put text in double quotes. Single quotes are for attribute names."),
    (r"(?i)and\b", "Write && for 'and'."),
    (r"(?i)or\b", "Write || for 'or'."),
    (r"(?i)(?<=\bnot )", "Write ! for 'not'."),
    (r"(?i)in\b", "Write member(value, {a, b}) to look in a list."),
)


def advice(text: str, position: int) -> str:
    return next((fix for pattern, fix in _ADVICE if re.compile(pattern).match(text, position)), "")


def describe(problem: str, text: str, position: int, fix: str) -> str:
    start, end = max(0, position - _CONTEXT), position + _CONTEXT
    excerpt = "".join(character if character.isprintable() else " " for character in text[start:end])
    excerpt = ("..." if start else "") + excerpt + ("..." if end < len(text) else "")
    return f"{problem} at column {position + 1} of `{excerpt}`. {fix}".rstrip()
