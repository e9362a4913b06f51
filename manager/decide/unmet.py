"""Finds the requirement of a job that no machine could meet at any time."""

from collections.abc import Generator, Sequence
from difflib import get_close_matches

from fallow.classad import ClassAd, Expression, is_true
from fallow.classad.clauses import clauses, mentions
from fallow.classad.limits import Meter
from fallow.wire.inquiry import Unmet
from manager.decide.clusters import reach, read_by

_MOST_STEPS = 1_000_000
_VALUES_SHOWN = 5
_PASSING = frozenset(
    """
    activity clockday clockmin condorloadavg consoleidle cpubusytime cpuisbusy currenttime enteredcurrentactivity
    enteredcurrentstate isowner keyboardidle lastheardfrom loadavg mycurrenttime numdynamicslots onbattery
    ownerallowsstart ownerevicts ownerneedsmemory ownerpauses start state totalcondorloadavg totalloadavg
    """.split()  # noqa: SIM905
)
"""What a machine's ad says of the moment."""


def unmet(job: ClassAd, machines: Sequence[ClassAd], now: float, meter: Meter) -> Generator[None, None, Unmet | None]:
    """Pauses between machines. In doubt, as when the meter runs out, it finds nothing."""
    requirements = job.get("Requirements")
    if not machines or not isinstance(requirements, Expression):
        return None
    split = clauses(requirements)
    parts = [_Clause(part, job) for part in (split.parts if split and split.operator == "&&" else ())]

    def fails(clause: _Clause, machine: ClassAd) -> bool:
        return meter.steps < _MOST_STEPS and clause.always_fails(machine, now, meter)

    progress = []
    for machine in machines:
        failed = next((place for place, clause in enumerate(parts) if fails(clause, machine)), None)
        if failed is None:
            return None
        progress.append(failed)
        yield
    furthest = max(progress)
    clause = parts[furthest]
    closest = [machine for machine, failed in zip(machines, progress, strict=True) if failed == furthest]
    for machine in machines:
        if not fails(clause, machine):
            return _described(clause.expression, job, closest, alone=False)
        yield
    return _described(clause.expression, job, machines, alone=True)


class _Clause:
    def __init__(self, expression: Expression, job: ClassAd) -> None:
        self.expression, self._job = expression, job.copy()
        self._job["Requirements"] = expression
        behind = _expressions(self._job, {"requirements"})
        self._reads = {name for each in behind for name in read_by(each, "my")}
        self._lasts = not any(each.volatile for each in behind)

    def always_fails(self, machine: ClassAd, now: float, meter: Meter) -> bool:
        if not self._lasts or is_true(self._job.evaluate("Requirements", machine, now=now, meter=meter)):
            return False
        passing = not _PASSING.isdisjoint(reach(machine, self._reads))
        return not (passing or any(each.volatile for each in _expressions(machine, self._reads)))


def _expressions(ad: ClassAd, names: set[str]) -> list[Expression]:
    return [value for name in reach(ad, names) if isinstance(value := ad.get(name), Expression)]


def _described(clause: Expression, job: ClassAd, machines: Sequence[ClassAd], *, alone: bool) -> Unmet:
    names = {name for scope, name in mentions(clause) if scope == "target" or (not scope and name not in job)}
    if len(names) != 1:
        return Unmet(str(clause), alone)
    name = names.pop()
    found = {value for machine in machines if isinstance(value := machine.evaluate(name), bool | int | float | str)}
    values = sorted(found, key=lambda value: (isinstance(value, str), value), reverse=True)[:_VALUES_SHOWN]
    known = {} if found else {each.lower(): each for machine in machines[:100] for each in machine}
    guesses = get_close_matches(name.lower()[:100], known.keys() - {name.lower()}, 1, 0.85)
    return Unmet(str(clause), alone, name, tuple(values), known[guesses[0]] if guesses else None)
