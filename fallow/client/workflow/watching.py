"""How a DAG stands, as seen from outside its job: by its journal and its nodes log."""

from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from fallow.classad.words import split_words
from fallow.client.pool import find_pool
from fallow.client.workflow import journal
from fallow.client.workflow.following import Follower
from fallow.client.workflow.options import Files, Options
from fallow.client.workflow.submitting import load_dag
from fallow.dag.events import Status
from fallow.dag.tally import Tally
from fallow.dag.walk import Walk
from fallow.errors import FallowError
from fallow.wire import api

_STOPS = {Status.ABORT: "aborted", Status.RM: "removed", Status.HALTED: "halted"}


class Sight(NamedTuple):
    state: str
    """unstarted, running, halting, interrupted, succeeded, failed, aborted, removed or halted."""
    cluster: int | None
    walk: Walk
    tallies: dict[int, Tally]
    rescue: str | None
    """The file that this run has written."""


def file_of(cluster: int) -> tuple[str, str]:
    """The folder in which a DAG's job runs, and its DAG file."""
    for job in find_pool().jobs(api.Query(api.Selection((api.JobRange(cluster),)), ads=True), 1):
        values = job.ad.values if job.ad else {}
        words = split_words(str(values.get("Arguments", "")))
        if files := [file for flag, file in pairwise(words) if flag.lower() == "-dag"]:
            return str(values["Iwd"]), files[0]
    raise FallowError(f"Job {cluster} is not a DAG's own job. Name that job, or the DAG file.")


def look(file: str) -> Sight:
    files = Files(Path.cwd(), (file,))
    is_running = journal.is_being_run(files)
    if (past := journal.replay(files.journal)) is None:
        return Sight("unstarted", None, Walk(load_dag(files, Options((file,)))[0]), {}, None)
    walk, rescue = past.walk, files.rescue(past.head.rescue_to_write)
    if walk.exit is not None:
        state = _STOPS.get(walk.status, "failed" if walk.exit else "succeeded")
    else:
        state = "interrupted" if not is_running else "halting" if files.halt.exists() else "running"
    tallies = Follower(files.nodes_log, walk).catch_up().tallies if walk.running else {}
    return Sight(state, past.head.cluster, walk, tallies, rescue if (files.folder / rescue).exists() else None)
