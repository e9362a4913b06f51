"""Stands in for what the model cannot know: the job, the hardware, and what scripts print.

Each clause that reads such a thing is replaced by true or false. One choice for all of them is a *world*.
"""

from collections.abc import Iterator
from itertools import product

from agent.advice.vocabulary import MEASURED, POLICY, attribute_of, expressions
from fallow.classad import ClassAd, Expression, parse
from fallow.classad.clauses import BUILT_IN_NAMES, clauses
from fallow.config import Config, settings

_MOST_TRIED_IN_FULL = 4
_AMOUNTS = (settings.RANK.name, settings.MAXJOBRETIREMENTTIME.name, settings.MACHINEMAXVACATETIME.name)
_STOPPERS = (settings.IS_OWNER.name, settings.SUSPEND.name, settings.PREEMPT.name, settings.KILL.name)


class Worlds:
    def __init__(self, config: Config, ad: ClassAd) -> None:
        listed = [name for name in config.get(settings.STARTD_ATTRS) if name in ad]
        if config.get(settings.STARTD_CRON_JOBLIST):  # a script can replace them
            listed = [name for name in listed if isinstance(ad[name], Expression)]
        self._known = {name.lower() for name in (*MEASURED, *map(attribute_of, POLICY), *listed, *BUILT_IN_NAMES)}
        self._unknown: dict[str, int] = {}
        self._kind: list[bool] = []
        """For each unknown clause, the value that helps a job where the clause first appears."""
        self._ad = ad.copy()
        for name, expression in expressions(config, ad):
            if name not in _AMOUNTS and (name in POLICY or clauses(expression) or not self._is_known(expression)):
                self._ad[attribute_of(name)] = parse(self._rewritten(expression, name not in _STOPPERS))

    @property
    def are_all(self) -> bool:
        """Whether every combination is tried."""
        return len(self._kind) <= _MOST_TRIED_IN_FULL

    def __iter__(self) -> Iterator[ClassAd]:
        count = len(self._kind)
        if self.are_all:
            flips = list(product((False, True), repeat=count))
        else:
            singles = [tuple(index == flipped for index in range(count)) for flipped in range(min(count, 12))]
            flips = [(False,) * count, *singles, (True,) * count]
        for flip in flips:
            values = {f"_unknown{index}": kind != flip[index] for index, kind in enumerate(self._kind)}
            yield ClassAd({**self._ad, **values})

    def _is_known(self, clause: Expression) -> bool:
        named = all(scope != "target" and name in self._known for scope, name in clause.references)
        return named and not clause.opaque

    def _rewritten(self, clause: Expression, kind: bool) -> str:
        if self._is_known(clause):
            return f"({clause.source})"
        if split := clauses(clause):
            if split.operator == "!":
                return f"!{self._rewritten(split.parts[0], not kind)}"
            return f"({split.operator.join(self._rewritten(part, kind) for part in split.parts)})"
        if (key := str(clause).lower()) not in self._unknown:
            self._unknown[key] = len(self._kind)
            self._kind.append(kind)
        return f"_unknown{self._unknown[key]}"
