"""What has befallen a job, in words."""

from typing import NamedTuple

from fallow.durations import span
from fallow.wire.api import JobView
from fallow.wire.jobs import COMPLETED, State
from manager.decide.lifecycle import Job


class Line(NamedTuple):
    time: float | None
    text: str


def _on(machine: str) -> str:
    return machine or "the machine that it was submitted from"


def story_of(view: JobView, job: Job) -> list[Line]:
    lines: list[Line] = []
    left, starts = view.submitted, 0
    for turn in job.story:
        if turn.what in ("evicted", "retried"):
            began = max(turn.time - turn.seconds, left)
            verb = "Stopped" if turn.what == "evicted" else "Went back to the queue for another try"
            lines.append(Line(began, f"Started on {_on(turn.machine)}."))
            lines.append(Line(turn.time, f"{verb} after {span(turn.seconds)}. {turn.reason}".strip()))
            left, starts = turn.time, starts + 1
        else:
            lines.append(Line(turn.time, turn.what.capitalize() + (f": {turn.reason}" if turn.reason else ".")))
    if job.last_start is not None and job.last_start >= left and starts < job.starts:
        lines.append(Line(job.last_start, f"Started on {_on(job.machine_name)}."))
        starts += 1
    if view.saved_at:
        lines.append(Line(view.saved_at, "Saved its latest checkpoint."))
    if job.exit and job.state in (State.FINISHED, *COMPLETED):
        delivered = "await delivery" if job.state is State.FINISHED else "were delivered"
        lines.append(Line(job.since, f"It {job.exit}. Its results {delivered}."))
    elif job.state is State.REMOVED and job.reason("removed") is None:
        lines.append(Line(job.since, "Removed."))
    lines.sort(key=lambda line: line.time or 0.0)
    if untold := max(job.starts - starts, 0):
        lines.insert(0, Line(None, f"Of {untold:,} earlier start{'s' * (untold != 1)}, nothing more is kept."))
    return [Line(view.submitted, f"Submitted by {view.owner}."), *lines]
