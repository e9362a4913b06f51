"""The command line of `shim_dmtcp`, as Debian's Condor package had it."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from agent.checkpoint.protocol import Order
from fallow import __version__
from fallow.errors import FallowError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise FallowError(f"{message}. See `shim_dmtcp --help`.")


def _seconds(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 10):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of seconds")
    return int(text)


def parse(arguments: Sequence[str], *, by_hand: bool) -> Order:
    parser = _Parser(
        "shim_dmtcp",
        usage="%(prog)s [OPTIONS] PROGRAM [ARGUMENTS...]",
        description="Run a program under DMTCP. On SIGINT, SIGTERM or SIGHUP, checkpoint it and exit with status 85. "
        "The same command in the same folder resumes it.",
        add_help=by_hand,
        allow_abbrev=False,
    )
    if by_hand:
        parser.add_argument("--version", action="version", version=f"shim_dmtcp (Fallow) {__version__}")
    parser.add_argument("--log", metavar="FILE", help="note each start, checkpoint and resumption here")
    parser.add_argument("--stdin", metavar="FILE", help="the program's standard input")
    parser.add_argument("--stdout", metavar="FILE", help="its standard output")
    parser.add_argument("--stderr", metavar="FILE", help="its standard error")
    parser.add_argument("--ckptint", metavar="SECONDS", type=_seconds, default=0, help="also checkpoint this often")
    parser.add_argument("--with-dmtcp", metavar="DIR", default="", help="where DMTCP is, if it is not on PATH")
    parser.add_argument("--with-condor", metavar="DIR", help="accepted and ignored")
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    given = parser.parse_args(arguments)
    if not (command := given.command[given.command[:1] == ["--"] :]):
        parser.error("there is no program to run")
    return Order(command, {}, given.with_dmtcp, given.stdin, given.stdout, given.stderr, given.log, given.ckptint)
