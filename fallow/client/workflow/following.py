"""Reads the nodes log, into which the courier writes what happens to the jobs of every node."""

import os
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from fallow.client import eventlog
from fallow.client.eventlog import Logged
from fallow.client.pool import Pool
from fallow.dag.events import REMOVED
from fallow.dag.tally import JobState, Tally
from fallow.dag.walk import Phase, Walk
from fallow.wire import api
from fallow.wire.jobs import State

_MOVES = {
    eventlog.EXECUTE: JobState.RUNNING,
    eventlog.EVICT: JobState.IDLE,
    eventlog.HOLD: JobState.HELD,
    eventlog.RELEASE: JobState.IDLE,
}


class Follower:
    """Passes over the events of clusters that it has not been told to follow."""

    def __init__(self, path: Path, walk: Walk) -> None:
        self.tallies: dict[int, Tally] = {}
        """By node."""
        self.counts = Counter[JobState]()
        self._path, self._walk = path, walk
        self._file: BinaryIO | None = None
        self._nodes: dict[int, int] = {}
        self._missed: list[Logged] = []
        for node in walk.having(Phase.JOB):
            self.follow(node)

    def follow(self, node: int) -> None:
        if (cluster := (standing := self._walk.nodes[node]).cluster) is not None:
            self._nodes[cluster] = node
            self.tallies[node] = Tally(standing.size, on_hold=standing.on_hold)
            self.counts.update(self.tallies[node].counts)

    def forget(self, node: int) -> Tally:
        del self._nodes[self._walk.nodes[node].cluster or 0]
        self.counts.subtract(self.tallies[node].counts)
        return self.tallies.pop(node)

    def news(self) -> Iterator[tuple[int, Logged]]:
        """Each event with its node, whose tally has taken it in."""
        missed, self._missed = self._missed, []
        for event in chain(self._events(), missed):
            if (node := self._nodes.get(event.cluster)) is None:
                continue
            tally = self.tallies[node]
            if event.proc in tally.codes:
                continue
            self.counts.subtract(tally.counts)
            if exit := event.exit:
                tally.end(event.proc, -exit.number if exit.by_signal else exit.number)
            elif event.code == eventlog.ABORT:
                tally.end(event.proc, REMOVED)
            elif state := _MOVES.get(event.code):
                tally.move(event.proc, state)
            if event.code == eventlog.HOLD:
                tally.hold_reason = event.detail.decode(errors="replace")
            self.counts.update(tally.counts)
            yield node, event

    def audit(self, pool: Pool) -> None:
        """Ask for the ends that the log will never have: it was deleted, or the jobs were fetched elsewhere."""
        clusters = (
            pool.ask(api.SUMMARY, api.Selection(tuple(map(api.JobRange, self._nodes)))).clusters if self._nodes else []
        )
        for cluster in (each.cluster for each in clusters if each.left == each.size and not each.undelivered):
            for job in pool.jobs(api.Query(api.Selection((api.JobRange(cluster),)))):
                self._missed.append(
                    eventlog.ending(cluster, job.proc, None if job.state is State.REMOVED else job.exit)
                )

    def catch_up(self) -> "Follower":
        for _ in self.news():
            pass
        self.close()
        return self

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def _events(self) -> Iterator[Logged]:
        """If somebody deletes or empties the log, the courier starts it afresh."""
        if self._file:
            yield from eventlog.new_events(self._file)
        try:
            facts = os.stat(self._path)
        except FileNotFoundError:
            return
        old = self._file
        if not old or not os.path.samestat(facts, os.fstat(old.fileno())) or facts.st_size < old.tell():
            self.close()
            self._file = self._path.open("rb")
            yield from eventlog.new_events(self._file)
