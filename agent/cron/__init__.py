"""STARTD_CRON: the admin's scripts, whose output is added to the machine ad."""

import asyncio
import contextlib
import logging
from collections.abc import Callable

from agent.advice.vocabulary import LIVE
from agent.cron.runner import Runner
from agent.cron.script import scripts
from agent.description import describe
from agent.health import Finding, Level
from fallow.classad import ClassAd
from fallow.classad.clauses import BUILT_IN_NAMES
from fallow.command import one_line
from fallow.config import Config, load

log = logging.getLogger(__name__)

_PAUSE = 0.25
"""Seconds between calls of `on_change`, however fast scripts print."""


class Cron:
    """Lives on the event loop, and calls `on_change` there when `attributes` has changed."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self.attributes = ClassAd()
        """Never one of the agent's own, or of the policy. Where scripts print the same name, the last listed wins."""
        self._on_change = on_change
        self._runners: dict[str, Runner] = {}
        self._troubles: dict[str, str] = {}
        self._is_due = False
        self._next = 0.0

    def configure(self, config: Config) -> None:
        """A script whose settings are the same carries on. A mistake raises FallowError and changes nothing."""
        wanted, loop = scripts(config), asyncio.get_running_loop()
        reserved = _reserved() if wanted else frozenset()

        def on_result() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._collect_soon)

        before, self._runners = self._runners, {}
        for script in wanted:
            runner = before.pop(key := script.name.lower(), None)
            if runner is None or runner.script != script or script.rerun:
                if runner:
                    runner.stop()
                runner = Runner(script, reserved, on_result, runner)
            self._runners[key] = runner
        for runner in before.values():
            runner.stop()
        self._collect_soon()

    def checkup(self) -> list[Finding]:
        return [_finding(runner) for runner in self._runners.values()]

    def close(self) -> None:
        for runner in self._runners.values():
            runner.stop()
        self._runners, self.attributes = {}, ClassAd()

    def _collect_soon(self) -> None:
        if not self._is_due:
            self._is_due = True
            asyncio.get_running_loop().call_at(self._next, self._collect)

    def _collect(self) -> None:
        self._is_due, self._next = False, asyncio.get_running_loop().time() + _PAUSE
        attributes, troubles = ClassAd(), {}
        for key, runner in self._runners.items():
            if result := runner.result:
                for batch in result.batches.values():
                    attributes.update(batch)
                troubles[key] = result.trouble
                if result.trouble and not self._troubles.get(key):
                    log.warning("The script %s %s", runner.script.name, one_line(result.trouble))
        self._troubles = troubles
        if _typed(attributes) != _typed(self.attributes):
            self.attributes = attributes
            self._on_change()


def _typed(ad: ClassAd) -> dict[str, tuple[type, object]]:
    """To Python, 1 and True are equal."""
    return {name: (type(value), value) for name, value in ad.items()}


def _reserved() -> frozenset[str]:
    """What an agent has without any STARTD_ATTRS. Those a script may replace, so they can serve as its defaults."""
    own = describe(load("STARTD", {"FALLOW_CONFIG": "ONLY_ENV"})).ad
    return frozenset(name.lower() for name in (*own, *LIVE, *BUILT_IN_NAMES))


def _finding(runner: Runner) -> Finding:
    script, result = runner.script, runner.result
    if result is None:
        return Finding("scripts", Level.OK, f"The script {script.name} has not finished its first run.")
    if result.trouble:
        remedy = f"Run {script.executable} by hand. It should print lines of `Name = value`, and exit with status 0."
        return Finding("scripts", Level.WARNING, one_line(f"The script {script.name} {result.trouble}"), remedy)
    names = sorted({name for batch in result.batches.values() for name in batch})
    return Finding("scripts", Level.OK, f"The script {script.name} sets {', '.join(names[:8]) or 'nothing'}.")
