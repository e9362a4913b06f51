"""All the checks of a policy, in order."""

from collections.abc import Iterator

from agent.advice.behaviour import misbehaviour
from agent.advice.logic import impossibilities
from agent.advice.problem import Problem, Severity
from agent.advice.spelling import unknown_names
from fallow.classad import ClassAd
from fallow.config import Config


def check(config: Config, ad: ClassAd) -> list[Problem]:
    """`ad` is the machine's description. A policy with a fault in its text is not tried, as all else would follow."""
    found = [*unknown_names(config, ad), *impossibilities(config, ad)]
    if not any(problem.severity is Severity.FAULT for problem in found):
        found += misbehaviour(config, ad)
    return sorted([*_notices(config), *found], key=lambda problem: problem.origin)


def _notices(config: Config) -> Iterator[Problem]:
    for warning in config.warnings:
        yield Problem.from_message(warning, Severity.WARNING, "notice")
    for macro, remark, is_misspelt in config.macro_notices():
        severity, code = (Severity.FAULT, "unknown-setting") if is_misspelt else (Severity.WARNING, "notice")
        text, _, fix = f"{macro.name} {remark}.".partition(". ")
        yield Problem.at(macro.origin, severity, code, f"{text}." if fix else text, fix)
