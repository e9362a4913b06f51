"""What this machine has given, day by day, and what each job is using now."""

from datetime import date, timedelta

from msgspec.structs import replace

from agent.local.messages import Day

DAYS = 7
_SHORTEST_SAMPLE = 0.5


class Ledger:
    def __init__(self, days: tuple[Day, ...]) -> None:
        self._days = {day.date: day for day in days}
        self._seen: dict[str, float] = {}
        self._samples: dict[str, tuple[float, float, float]] = {}
        """For each job: when it was last sampled, its CPU seconds then, and its rate."""
        self.is_saved = True

    def note(self, job: str, cpu: float, now: float, *, counted: bool = False) -> None:
        """A job's CPU seconds so far. With `counted`, an earlier agent has entered them."""
        before, self._seen[job] = self._seen.get(job, cpu if counted else 0.0), cpu
        if cpu != before:
            self._add((cpu - before) / 3600, 0)
        when, then, _ = self._samples.setdefault(job, (now, cpu, 0.0))
        if now - when >= _SHORTEST_SAMPLE:
            self._samples[job] = now, cpu, max(cpu - then, 0.0) / (now - when)

    def rate(self, job: str) -> float:
        return round(self._samples.get(job, (0.0, 0.0, 0.0))[2], 2)

    def close(self, job: str, *, finished: bool) -> None:
        self._seen.pop(job, None)
        self._samples.pop(job, None)
        if finished:
            self._add(0.0, 1)

    def _add(self, hours: float, jobs: int) -> None:
        day = self._days.get(today := date.today().isoformat(), Day(today))
        self._days[today] = Day(today, max(day.cpu_hours + hours, 0.0), day.jobs + jobs)
        self.is_saved = False

    def week(self, digits: int = 9) -> tuple[Day, ...]:
        dates = ((date.today() - timedelta(ago)).isoformat() for ago in reversed(range(DAYS)))
        days = (self._days.get(each, Day(each)) for each in dates)
        return tuple(replace(day, cpu_hours=round(day.cpu_hours, digits)) for day in days)
