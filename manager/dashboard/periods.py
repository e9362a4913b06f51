"""Days, weeks and terms on the manager's own calendar, and the bars that each is drawn in."""

from datetime import date, datetime, time, timedelta
from enum import Enum
from itertools import pairwise
from typing import NamedTuple


class Scale(Enum):
    DAY = "day"
    WEEK = "week"
    TERM = "term"


_HOURS_PER_BAR = {Scale.DAY: 1, Scale.WEEK: 3, Scale.TERM: 24}


def _moment(day: date, hour: int = 0) -> float:
    return datetime.combine(day, time(hour)).timestamp()


def _day(day: date, pattern: str) -> str:
    """`%-d` is not portable."""
    return day.strftime(pattern.replace("%d", str(day.day)))


class Period(NamedTuple):
    scale: Scale
    first: date
    last: date

    @property
    def days(self) -> list[date]:
        return [self.first + timedelta(number) for number in range((self.last - self.first).days + 1)]

    @property
    def before(self) -> date:
        return self.first - timedelta(1)

    @property
    def after(self) -> date:
        return self.last + timedelta(1)

    @property
    def start(self) -> float:
        return _moment(self.first)

    @property
    def end(self) -> float:
        return _moment(self.after)

    @property
    def title(self) -> str:
        if self.first == self.last:
            return _day(self.first, "%A %d %B %Y")
        year = " %Y" * (self.first.year != self.last.year)
        return f"{_day(self.first, '%d %B' + year)} to {_day(self.last, '%d %B %Y')}"

    @property
    def step(self) -> str:
        return {Scale.DAY: "by the hour", Scale.WEEK: "by 3 hours", Scale.TERM: "by the day"}[self.scale]

    def bars(self) -> list[tuple[float, float]]:
        """When clocks change, one of them is an hour longer or shorter, or is missing."""
        edges = {_moment(day, hour) for day in self.days for hour in range(0, 24, _HOURS_PER_BAR[self.scale])}
        return list(pairwise(sorted({*edges, self.end})))

    def name_of(self, start: float) -> str:
        """Of a bar."""
        pattern = {Scale.DAY: "%H:%M", Scale.WEEK: "%a %d %b, %H:%M", Scale.TERM: "%a %d %b"}[self.scale]
        return _day(datetime.fromtimestamp(start), pattern)

    def ticks(self) -> list[tuple[float, str]]:
        """Few enough for a phone."""
        if self.scale is Scale.DAY:
            return [(_moment(self.first, hour), f"{hour:02}:00") for hour in range(0, 24, 6)]
        if self.scale is Scale.WEEK:
            return [(_moment(day), f"{day:%a}") for day in self.days]
        days = self.days
        months = [day for day in days[: -len(days) // 8] if day.day == 1]
        marked = months[:: -(-len(months) // 5)] if len(months) > 2 else days[:: -(-len(days) // 4)]
        return [(_moment(day), _day(day, "%d %b")) for day in marked]


def period_of(scale: Scale, day: date, term_starts: list[tuple[int, int]]) -> Period:
    match scale:
        case Scale.DAY:
            return Period(scale, day, day)
        case Scale.WEEK:
            return week_to(day + timedelta(6 - day.weekday()))
        case Scale.TERM:
            starts = [date(year, *start) for year in range(day.year - 1, day.year + 2) for start in term_starts]
            following = min(start for start in starts if start > day)
            return Period(scale, max(start for start in starts if start <= day), following - timedelta(1))


def week_to(day: date) -> Period:
    return Period(Scale.WEEK, day - timedelta(6), day)
