"""Draws completed work, waste and the queue over time for each trial's first seed, and turnaround for all its seeds."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from fallow.errors import FallowError
from manager.simulator.report import Figures
from manager.simulator.run import Outcome


def draw(path: Path, trials: Sequence[tuple[Figures, Outcome]]) -> None:
    figure = Figure(figsize=(11, 7), layout="constrained")
    figure.suptitle("Simulated pool")
    completed, wasted, waiting, turnaround = figure.subplots(2, 2).flat
    lengths, width = [band.length for band in trials[0][0].turnaround], 0.8 / len(trials)
    for number, (found, outcome) in enumerate(trials):
        days = [sample.hour / 24 for sample in outcome.samples]
        completed.plot(days, [sample.completed for sample in outcome.samples])
        wasted.plot(days, [sample.wasted + sample.saving for sample in outcome.samples])
        waiting.plot(days, [sample.waiting for sample in outcome.samples], linewidth=1)
        places = [place - 0.4 + (number + 0.5) * width for place in range(len(lengths))]
        turnaround.bar(places, [band.median or 0.0 for band in found.turnaround], width)
    completed.set(title="Completed work", xlabel="day", ylabel="CPU hours")
    wasted.set(title="Waste, with the time for checkpoints", xlabel="day", ylabel="CPU hours")
    waiting.set(title="Jobs waiting", xlabel="day")
    turnaround.set(title="Median time from submit to end", xlabel="length of the job", ylabel="hours")
    turnaround.set_xticks(range(len(lengths)), lengths)
    completed.legend(completed.lines, [found.trial.replace("$", r"\$") for found, _ in trials])
    try:
        figure.savefig(path)
    except OSError as error:
        raise FallowError(f"Cannot write {path}: {error.strerror}.") from error
