"""Finds the names in a policy that stand for nothing, and so make their clause undefined without a word."""

import difflib
import re
from collections.abc import Iterable, Iterator

from agent.advice.problem import Problem, Severity, blame
from agent.advice.vocabulary import CHOICES, JOB, LIVE, POLICY, expressions
from fallow.classad import ClassAd
from fallow.classad.clauses import FUNCTION_NAMES, Mention, bad_calls, mentions
from fallow.config import Config, cron, settings
from fallow.config.policy import TUNABLES

_NEAR, _VERY_NEAR = 0.8, 0.88
_MEANT = {
    **{str(word).lower(): f'"{word}"' for word in (*CHOICES["state"], *CHOICES["activity"], "LINUX", "WINDOWS")},
    **dict.fromkeys(("yes", "on"), "True"),
    **dict.fromkeys(("no", "off"), "False"),
}
"""Words that are values and not names."""
_UNQUOTED = re.compile(r"(?!(?:my|target)\.)[\w./-]+", re.IGNORECASE)
"""A whole value that looks more like a label than like an expression."""
_Verdict = tuple[Severity, str, str]


def misspellings(config: Config, ad: ClassAd) -> list[str]:
    """For the agent's log. `ad` is the machine's description."""
    found = (problem for problem in unknown_names(config, ad) if problem.severity is not Severity.NOTE)
    return [f"{problem.origin}: {problem.text} {problem.fix}" for problem in found]


def unknown_names(config: Config, ad: ClassAd) -> list[Problem]:
    return list(dict.fromkeys(_unknown_names(config, ad)))


def nearest(word: str, known: Iterable[str], cutoff: float = _NEAR) -> str | None:
    """The same letters in another order are always near enough."""
    word, spellings = word.lower()[:100], {name.lower(): name for name in known}
    shuffled = [key for key in spellings if sorted(key) == sorted(word)]
    return next((spellings[key] for key in shuffled or difflib.get_close_matches(word, spellings, 1, cutoff)), None)


def _unknown_names(config: Config, ad: ClassAd) -> Iterator[Problem]:
    speller = _Speller(config, ad)
    for name, expression in expressions(config, ad):
        for mention in mentions(expression):
            if verdict := speller.judge(mention):
                severity, text, fix = verdict
                if name not in POLICY and _UNQUOTED.fullmatch(written := expression.source):
                    quote = f'If it is text, put it in double quotes: {name} = "{written}".'
                    severity, fix = Severity.FAULT, quote if severity is Severity.NOTE else f"{fix} {quote}"
                origin = blame(config, name, holding=f"{mention.name} {mention.scope}.{mention.name}")
                yield Problem.at(origin, severity, "unknown-name", text, fix)
        for function in bad_calls(expression):
            yield Problem.at(blame(config, name, holding=function), Severity.FAULT, "bad-call", *_about_call(function))


def _about_call(function: str) -> tuple[str, str]:
    guess = nearest(function, FUNCTION_NAMES)
    if guess and guess.lower() == function.lower():
        return f"{function}() is given the wrong number of arguments.", "Check its commas and parentheses."
    return f"There is no function {function}().", f"Write {guess}()." if guess else "See docs/classads.md for the list."


class _Speller:
    def __init__(self, config: Config, ad: ClassAd) -> None:
        self._config, self._machine = config, ClassAd({**LIVE, **ad})
        self._listed = {name.lower() for name in config.get(settings.STARTD_ATTRS)}
        scripts = config.get(settings.STARTD_CRON_JOBLIST)
        self._prefixes = {config.get(cron.of(script, cron.PREFIX)).lower() for script in scripts}

    def judge(self, mention: Mention) -> _Verdict | None:
        scope, name = mention
        if scope == "target":
            return None if name in JOB else self._of_the_job(name)
        if name in self._machine or name.lower() in self._listed or (name in JOB and not scope):
            return None
        if any(prefix and name.lower().startswith(prefix) for prefix in self._prefixes):
            return None
        if self._config.expand(name):
            text = f"{name} is a macro and not an attribute, so here it is undefined."
            return Severity.FAULT, text, f"Write $({name}), or add {name} to STARTD_ATTRS."
        if name in JOB:
            return Severity.FAULT, f"MY.{name} is undefined: {name} is the job's.", f"Write TARGET.{name}."
        return self._of_nobody(scope, name)

    def _of_the_job(self, name: str) -> _Verdict | None:
        if name in self._machine and name.lower() not in self._listed:
            return Severity.FAULT, f"TARGET is the job here, and {name} is the machine's.", f"Write MY.{name}."
        if guess := nearest(name, JOB, _VERY_NEAR):
            return Severity.WARNING, f"Jobs have no {name} unless their submit file adds it.", f"Write TARGET.{guess}."
        return None

    def _of_nobody(self, scope: str, name: str) -> _Verdict | None:
        text = f"The machine has no attribute {name}."
        if name.lower() in _MEANT:
            return Severity.FAULT, text, f"Write {_MEANT[name.lower()]}."
        macros = [*(tunable.name for tunable in TUNABLES), *(macro.name for macro in self._config.changes())]
        fixes = {**{macro: f"$({macro})" for macro in macros}, **{known: known for known in (*JOB, *self._machine)}}
        if "" in self._prefixes:  # a script without a prefix can print any name
            guess = nearest(name, fixes, _VERY_NEAR)
            return (Severity.WARNING, text, f"Unless a script prints it, write {fixes[guess]}.") if guess else None
        if guess := nearest(name, fixes):
            return Severity.FAULT, text, f"Write {fixes[guess]}."
        if scope:
            return Severity.FAULT, text, "Define it, and add it to STARTD_ATTRS."
        return Severity.NOTE, text, f"If it is the job's, write TARGET.{name}. If not, define it in STARTD_ATTRS."
