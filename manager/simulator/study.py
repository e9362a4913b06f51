"""Runs each trial on each scenario, on all cores, and shows how they went."""

import contextlib
import multiprocessing
import signal
from itertools import islice, product
from pathlib import Path

import msgspec

from fallow.cli import words
from fallow.command import tell
from fallow.config import settings
from manager import admin
from manager.simulator import history, report
from manager.simulator.guest import Checkpoints
from manager.simulator.run import Trial, configuration, machine_settings, play
from manager.simulator.scenario import DAY, Scenario
from manager.store import Store

_BLIND, _NO_HOLDS = {settings.PLACEMENT_PATIENCE.name: "0"}, {settings.HOPELESS_EVICTIONS.name: "0"}
_COMPARED = (
    Trial("blind", overrides=_BLIND | _NO_HOLDS),
    Trial("blind, holds", overrides=_BLIND),
    Trial("placed", overrides=_NO_HOLDS),
    Trial("placed, holds"),
    Trial("checkpoints", checkpoints=Checkpoints()),
)


def trials_of(configs: tuple[Path, ...], *, compare: bool, checkpoints: bool) -> list[Trial]:
    trials = []
    each_file: list[tuple[Path, ...]] = [(path,) for path in configs]
    for files, variant in product(
        each_file or [()], _COMPARED[: -1 if checkpoints else None] if compare else [Trial("")]
    ):
        name = " ".join([*(path.name for path in files), variant.name]).strip() or "as configured"
        trials.append(Trial(name, files, variant.overrides, Checkpoints() if checkpoints else variant.checkpoints))
    return trials


def check(trials: list[Trial], scenario: Scenario) -> None:
    """Mistakes in the settings stop the study, and what is doubtful is told once."""
    policies = {host.policy for host in scenario.hosts}
    notices = [notice for trial, text in product(trials, policies) for notice in machine_settings(trial, text)[1]]
    for notice in dict.fromkeys(notices):
        tell(f"WARNING: {notice}")


def recorded(weeks: int) -> Scenario:
    folder = admin.require_pool(configuration(Trial(""), "MANAGER").get(settings.SPOOL))
    with contextlib.closing(Store(folder)) as store:
        return history.replay(store, weeks)


def conduct(trials: list[Trial], scenarios: list[Scenario], plot: Path | None, *, as_json: bool) -> None:
    check(trials, scenarios[0])
    runs = [(scenario, trial) for trial, scenario in product(trials, scenarios)]
    days, times = (scenarios[0].ends - scenarios[0].opens) / DAY, f", {len(runs)} times" * (len(runs) > 1)
    tell(f"Simulating {len(scenarios[0].hosts):,} machines for {days:.0f} days{times}.")
    cores = min(multiprocessing.cpu_count(), len(runs))
    with multiprocessing.Pool(cores, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as workers:
        played = iter(workers.starmap(play, runs, chunksize=1))
        outcomes = [list(islice(played, len(scenarios))) for _ in trials]
    figures = [report.figures(trial.name, each) for trial, each in zip(trials, outcomes, strict=True)]
    if as_json:
        words.print_json(msgspec.to_builtins(figures))
    else:
        words.print_table(*report.table(figures))
    if plot:
        from manager.simulator.plot import draw

        draw(plot, [(found, each[0]) for found, each in zip(figures, outcomes, strict=True)])
