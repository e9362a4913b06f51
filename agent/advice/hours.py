"""Checks the working hours in the admin's own terms, before a template has made expressions of them."""

from collections.abc import Iterator

from agent.advice.problem import Problem, Severity, blame
from fallow.config import Config
from fallow.config.policy import WORKING_HOURS
from fallow.macros.errors import quoted
from fallow.macros.values import evaluate

_BEGIN, _END = WORKING_HOURS[:2]
_HOURS = "Give a number from 0 to 24: half past eight is 8.5, and five in the afternoon is 17."
_DAYS = "Give a number from 0, which is Sunday, to 6."


def mistakes(config: Config) -> Iterator[Problem]:
    def fault(text: str, fix: str, *names: str) -> Problem:
        return Problem.at(blame(config, *names), Severity.FAULT, "bad-hours", text, fix)

    hours = {}
    for name in WORKING_HOURS:
        value = evaluate(text := config.expand(name) or "")
        if name not in (_BEGIN, _END):
            if value not in range(7):
                yield fault(f"{name} is {quoted(text)}, which is not a day of the week.", _DAYS, name)
        elif isinstance(value, int | float) and 0 <= value <= 24:
            hours[name] = value
        else:
            yield fault(f"{name} is {quoted(text)}, which is not an hour of the day.", _HOURS, name)
    if len(hours) == 2 and hours[_END] <= hours[_BEGIN]:
        text = f"Working hours end at {hours[_END]:g}, which is not after they begin, at {hours[_BEGIN]:g}."
        yield fault(text, f"{_HOURS} They cannot run past midnight.", _END, _BEGIN)
