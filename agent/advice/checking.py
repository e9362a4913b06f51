"""All the checks of a policy, in order."""

import re
from collections.abc import Iterator

from agent.advice.behaviour import misbehaviour
from agent.advice.logic import impossibilities
from agent.advice.problem import Problem, Severity
from agent.advice.spelling import unknown_names
from fallow.classad import ClassAd
from fallow.config import Config
from fallow.macros import Origin

_WARNING = re.compile(r"(.*?), line (\d+)(?:, use .*?, line \d+)?: (.*)", re.DOTALL)


def check(config: Config, ad: ClassAd) -> list[Problem]:
    """`ad` is the machine's description. A policy with a fault in its text is not tried, as all else would follow."""
    found = [*unknown_names(config, ad), *impossibilities(config, ad)]
    if not any(problem.severity is Severity.FAULT for problem in found):
        found += misbehaviour(config, ad)
    return sorted([*_notices(config), *found], key=lambda problem: problem.origin)


def _notices(config: Config) -> Iterator[Problem]:
    for found in filter(None, map(_WARNING.fullmatch, config.warnings)):
        yield Problem.at(Origin(found[1], int(found[2])), Severity.WARNING, "notice", found[3])
    for macro, remark, is_misspelt in config.macro_notices():
        severity, code = (Severity.FAULT, "unknown-setting") if is_misspelt else (Severity.WARNING, "notice")
        text, _, fix = f"{macro.name} {remark}.".partition(". ")
        yield Problem.at(macro.origin, severity, code, f"{text}." if fix else text, fix)
