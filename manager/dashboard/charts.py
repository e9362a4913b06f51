"""From samples to charts. Places are percentages, so a chart fills any width while its text keeps its size."""

import math
from collections.abc import Callable
from typing import NamedTuple

from manager.dashboard.periods import Period
from manager.store.samples import QUARTER, Sample, SampleTable
from manager.views import Steps

HOUR, KWH = 3600, 3_600_000
_BAR_WIDTH = 0.86


class Series(NamedTuple):
    key: str
    """Names its fill."""
    label: str
    value: Callable[[Sample], float]


class Subject(NamedTuple):
    key: str
    title: str
    unit: str
    series: tuple[Series, ...]


UTILISATION = Subject(
    "utilisation",
    "Utilisation",
    "Average CPUs",
    (
        Series("working", "Running jobs", lambda sample: sample.working / sample.seconds),
        Series("free", "Free", lambda sample: sample.free / sample.seconds),
        Series("owned", "With owners", lambda sample: sample.owned / sample.seconds),
        Series("out", "Out of service", lambda sample: sample.out / sample.seconds),
    ),
)
WASTE = Subject(
    "waste",
    "Useful and wasted work",
    "CPU hours",
    (
        Series("working", "Useful", lambda sample: sample.useful / HOUR),
        Series("wasted", "Wasted", lambda sample: sample.wasted / HOUR),
    ),
)
ENERGY = Subject(
    "energy",
    "Energy",
    "Estimated kWh",
    (
        Series("energy", "Useful", lambda sample: sample.useful_energy / KWH),
        Series("wasted", "Wasted", lambda sample: sample.wasted_energy / KWH),
    ),
)
WAITING = Subject(
    "waiting",
    "The queue",
    "Average jobs waiting",
    (Series("waiting", "Waiting", lambda sample: sample.waiting / sample.seconds),),
)
SUBJECTS = (UTILISATION, WASTE, ENERGY, WAITING)


class Record(NamedTuple):
    """What is known of a period."""

    period: Period
    bars: list[tuple[float, float, Sample]]
    """From the first sample ever to the present."""
    total: Sample
    missing: float
    """The seconds in which the manager was not running, if they are more than a restart takes."""

    @property
    def utilisation(self) -> float | None:
        """Of the CPU time that owners left."""
        offered = self.total.working + self.total.free
        return self.total.working / offered if offered else None

    @property
    def waste(self) -> float | None:
        used = max(self.total.useful, 0.0) + self.total.wasted
        return self.total.wasted / used if used else None


def read_record(samples: SampleTable, period: Period, now: float) -> Steps[Record]:
    earliest, bars, missing = samples.earliest(), [], 0.0
    for start, end in period.bars():
        if earliest is not None and end > earliest and start <= now:
            sample = samples.between(start, end)
            unwatched = min(end, now) - max(start, earliest) - sample.seconds
            missing += unwatched if unwatched > QUARTER else 0.0
            if sample.seconds or unwatched > QUARTER:
                bars.append((start, end, sample))
            yield
    return Record(period, bars, Sample(*map(sum, zip(*(sample for *_, sample in bars), strict=True))), missing)


class Block(NamedTuple):
    key: str
    top: float
    height: float


class Bar(NamedTuple):
    name: str
    left: float
    width: float
    values: list[float] | None
    """None for a gap."""
    blocks: list[Block]


class Chart(NamedTuple):
    subject: Subject
    step: str
    bars: list[Bar]
    levels: list[tuple[float, float]]
    """The place and the value of each line across."""
    ticks: list[tuple[float, str]]

    @property
    def has_gaps(self) -> bool:
        return any(bar.values is None for bar in self.bars)


def _levels(highest: float) -> list[float]:
    """Round numbers from 0 to just above the highest value."""
    rough = (highest if highest > 1e-6 else 1.0) / 5
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.999)
    return [step * number for number in range(math.ceil(rough * 5 / step - 0.001) + 1)]


def draw(subject: Subject, record: Record) -> Chart:
    period = record.period
    origin, scale = period.start, 100 / (period.end - period.start)
    heights = [
        [max(series.value(sample), 0.0) for series in subject.series] if sample.seconds else None
        for *_, sample in record.bars
    ]
    levels = _levels(max((sum(values) for values in heights if values), default=0.0))
    bars = []
    for (start, end, _), values in zip(record.bars, heights, strict=True):
        blocks, top = [], 100.0
        for series, value in zip(subject.series, values or (), strict=False):
            if height := value / levels[-1] * 100:
                blocks.append(Block(series.key, top := top - height, height))
        width = (end - start) * scale
        margin = width * (1 - _BAR_WIDTH) / 2 if values else 0.0
        bars.append(Bar(period.name_of(start), (start - origin) * scale + margin, width - 2 * margin, values, blocks))
    across = [(100 - level / levels[-1] * 100, level) for level in levels]
    return Chart(subject, period.step, bars, across, [((at - origin) * scale, text) for at, text in period.ticks()])
