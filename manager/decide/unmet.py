"""Finds the requirement of a job that no machine could meet at any time."""

from collections.abc import Generator, Sequence

from fallow.classad import ClassAd
from fallow.classad.limits import Meter
from fallow.wire.inquiry import Unmet
from manager.decide.conditions import Clause, conjuncts

_MOST_STEPS = 1_000_000


def unmet(job: ClassAd, machines: Sequence[ClassAd], now: float, meter: Meter) -> Generator[None, None, Unmet | None]:
    """Pauses between machines. In doubt, as when the meter runs out, it finds nothing."""
    if not machines or "Requirements" not in job:
        return None
    parts = [Clause(part, job) for part in conjuncts(job, "Requirements")]

    def fails(clause: Clause, machine: ClassAd) -> bool:
        return meter.steps < _MOST_STEPS and not clause.holds(machine, now, meter) and clause.lasts(machine)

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
            return Unmet(str(clause.expression), False, *clause.offered(closest, now))
        yield
    return Unmet(str(clause.expression), True, *clause.offered(machines, now))
