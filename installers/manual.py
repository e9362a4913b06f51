"""Makes a man page from the `--help` of each command in pyproject.toml. Run it as `python -m installers.manual`.

The pages are kept in `man/`, since a build has none of the libraries that the commands need to give their help.
"""

import contextlib
import io
import os
import pkgutil
import re
import sys
import textwrap
import tomllib
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

FOLDER = Path(__file__).with_name("man")
_UNWRAPPED = 10_000
_HEADING = re.compile(r"([A-Za-z][A-Za-z ]*):\n( .*)", re.DOTALL)
_ROW = re.compile(r"^  (\S.*?)(?:  +(.*))?((?:\n   .*)*)$", re.MULTILINE)
_ROFF = str.maketrans({"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", '"': r"\(dq", "~": r"\(ti", "^": r"\(ha"})


def scripts() -> dict[str, str]:
    project = tomllib.loads((FOLDER.parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
    return dict(project["project"]["scripts"])


def help_of(command: list[str]) -> str:
    """Where the help's lines would be wrapped to fit a terminal, they are not, so every break that is left is meant."""
    main = pkgutil.resolve_name(scripts()[command[0]])
    with (
        mock.patch.object(sys, "argv", [*command, "--help"]),
        mock.patch.dict(os.environ, COLUMNS=str(_UNWRAPPED), NO_COLOR="1"),
        mock.patch("click.formatting.FORCED_WIDTH", _UNWRAPPED),
        mock.patch("click.core._detect_program_name", lambda: command[0]),
        contextlib.redirect_stdout(io.StringIO()) as said,
        contextlib.suppress(SystemExit),
    ):
        main()
    if not said.getvalue().lower().startswith(f"usage: {' '.join(command)} "):
        raise ValueError(f"`{' '.join(command)} --help` does not start with its usage.")
    return said.getvalue()


def page(name: str) -> str:
    usage, *blocks = _blocks([name])
    purpose = re.split(r"[.:](?:\s|$)", " ".join(blocks[0].split()))[0]
    related = [other for other in ("fallow", "fallow-agent", "fallow-manager") if other != name]
    lines = [
        r".\" Made from --help by `python -m installers.manual`.",
        f'.TH {_roff(name.upper())} 1 "" Fallow "Fallow manual"',
        *(".nh", ".ad l"),
        *(".SH NAME", rf"{_roff(name)} \- {_roff(purpose[0].lower() + purpose[1:])}"),
        *(".SH SYNOPSIS", _synopsis([name], usage)),
        *(".SH DESCRIPTION", *_body([name], blocks)),
        *(".SH SEE ALSO", ", ".join(rf"\fB{_roff(other)}\fR(1)" for other in related)),
    ]
    return "\n".join(lines) + "\n"


def _blocks(command: list[str]) -> list[str]:
    return re.split(r"\n\s*\n", help_of(command).rstrip())


def _synopsis(command: list[str], usage: str) -> str:
    return rf"\fB{_roff(' '.join(command))}\fR {_roff(' '.join(usage.split()[1 + len(command) :]))}"


def _body(command: list[str], blocks: list[str]) -> Iterator[str]:
    """The prose, then the flags, then each subcommand in the same way."""
    lists = [found for block in blocks if (found := _HEADING.fullmatch(block))]
    prose = [block for block in blocks if not _HEADING.fullmatch(block)]
    for block in prose:
        indent = _indent(block)
        if indent > _indent(prose[0]) or (indent and "\n" in block):
            yield from (".IP", ".EX", *map(_roff, textwrap.dedent(block).splitlines()), ".EE")
        else:
            yield from (".PP", _roff(" ".join(block.split())))
    for found in lists:
        if len(command) == 1:
            yield f".SH {found[1].upper()}"
        for term, text, more in _ROW.findall(found[2]):
            if not term.startswith("-"):
                usage, *rest = _blocks([*command, term])
                yield from (f".SS {_roff(' '.join([*command, term]))}", _synopsis([*command, term], usage))
                yield from _body([*command, term], rest)
            elif len(command) == 1 or not term.endswith("--help"):
                yield from (".TP", rf"\fB{_roff(term)}\fR", _roff(" ".join((text + more).split())) or r"\&")


def _indent(block: str) -> int:
    return len(block) - len(block.lstrip(" "))


def _roff(text: str) -> str:
    plain = re.sub(r"[^\x00-\x7f]", lambda found: rf"\[u{ord(found[0]):04X}]", text.translate(_ROFF))
    return r"\&" + plain if plain.startswith(".") else plain


def main() -> None:
    pages = {f"{name}.1": page(name) for name in scripts()}
    FOLDER.mkdir(exist_ok=True)
    for stale in FOLDER.iterdir():
        stale.unlink()
    for file, text in pages.items():
        (FOLDER / file).write_text(text, encoding="ascii", newline="\n")


if __name__ == "__main__":
    main()
