"""What has befallen a job, in words."""

from typing import NamedTuple

from fallow.wire.api import JobView
from manager.decide.lifecycle import Job


class Line(NamedTuple):
    time: float | None
    text: str


def story_of(view: JobView, job: Job) -> list[Line]:
    return [Line(view.submitted, f"Submitted by {view.owner}.")]
