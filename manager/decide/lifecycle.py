"""A job's life: each function takes a job and what befell it, and returns the job afterwards with its log events."""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from fallow.wire import events
from fallow.wire.events import Event
from fallow.wire.files import FileRef
from fallow.wire.jobs import Activity, Exit, Hold, HoldCode, Resources, Shortage, State, Usage
from fallow.wire.machine import Broke, Ended, Exited, Interrupted, Progress

_MOST_MISHAPS = 10


class Step(Enum):
    PLACE = "placed"
    INTERRUPT = "evicted or lost"
    EXIT = "exits"
    HOLD = "held"
    RELEASE = "released"
    REMOVE = "removed"
    DELIVER_SUCCESS = "delivered, status 0"
    DELIVER_FAILURE = "delivered, any other end"
    FAIL_DELIVERY = "cannot be delivered"
    RETRY_DELIVERY = "released, with results"


TRANSITIONS = {
    (State.IDLE, Step.PLACE): State.RUNNING,
    (State.IDLE, Step.HOLD): State.HELD,
    (State.IDLE, Step.REMOVE): State.REMOVED,
    (State.RUNNING, Step.INTERRUPT): State.IDLE,
    (State.RUNNING, Step.EXIT): State.FINISHED,
    (State.RUNNING, Step.HOLD): State.HELD,
    (State.RUNNING, Step.REMOVE): State.REMOVED,
    (State.HELD, Step.RELEASE): State.IDLE,
    (State.HELD, Step.RETRY_DELIVERY): State.FINISHED,
    (State.HELD, Step.REMOVE): State.REMOVED,
    (State.FINISHED, Step.DELIVER_SUCCESS): State.SUCCEEDED,
    (State.FINISHED, Step.DELIVER_FAILURE): State.FAILED,
    (State.FINISHED, Step.FAIL_DELIVERY): State.HELD,
    (State.FINISHED, Step.REMOVE): State.REMOVED,
}


class Job(Struct, frozen=True, omit_defaults=True):
    """All that can change about a job. It is stored, so its fields are never renamed."""

    state: State
    since: float
    attempt: int = 0
    """The number of the latest attempt."""
    machine: str | None = None
    """The one machine whose word on that attempt still counts."""
    slot: int = 0
    slot_name: str | None = None
    resources: Resources = Resources()
    activity: Activity | None = None
    """None until the attempt's program has started, and after it has ended."""
    starts: int = 0
    first_start: float | None = None
    last_start: float | None = None
    suspensions: int = 0
    total: Usage = Usage()
    hold: Hold | None = None
    exit: Exit | None = None
    saved: tuple[FileRef, ...] = ()
    saved_by: int = 0
    results: events.Terminated | None = None
    """Kept while a failed delivery holds the job."""
    mishaps: int = 0
    """Attempts that ran and came to nothing, though nobody evicted them."""
    memory: int = 0
    """The MiB that the pool asks for on behalf of a job that asked for none and outgrew its share."""

    @property
    def is_waiting(self) -> bool:
        """A job that was held and released waits until its earlier attempt has gone, and has said what it saved."""
        return self.state is State.IDLE and self.machine is None


class Change(NamedTuple):
    job: Job
    events: tuple[Event, ...] = ()


def allows(job: Job, step: Step) -> bool:
    return (job.state, step) in TRANSITIONS


def _take(job: Job, step: Step, now: float, **fields: object) -> Job:
    return replace(job, state=TRANSITIONS[job.state, step], since=now, activity=None, **fields)


def submit(now: float, *, held: bool) -> Change:
    if not held:
        return Change(Job(State.IDLE, now), (events.Submitted(now),))
    why = Hold("submitted on hold at user's request", HoldCode.SUBMITTED_ON_HOLD)
    return Change(Job(State.HELD, now, hold=why), (events.Submitted(now),))


def place(job: Job, machine: str, slot: int, slot_name: str, resources: Resources, now: float) -> Change:
    where = {"machine": machine, "slot": slot, "slot_name": slot_name, "resources": resources}
    return Change(_take(job, Step.PLACE, now, attempt=job.attempt + 1, exit=None, **where))


def _start(job: Job, when: float) -> Change:
    if job.activity is not None:
        return Change(job)
    when = max(when, job.since)
    started = replace(
        job, activity=Activity.BUSY, starts=job.starts + 1, first_start=job.first_start or when, last_start=when
    )
    return Change(started, (events.Executing(when, job.slot_name or "", job.resources),))


def progress(job: Job, report: Progress, now: float) -> Change:
    job, happened = _start(job, now - report.usage.wall)
    if report.activity is job.activity:
        return Change(job, happened)
    if report.activity is Activity.SUSPENDED:
        job = replace(job, suspensions=job.suspensions + 1)
        happened += (events.Suspended(now, report.processes),)
    elif job.activity is Activity.SUSPENDED and report.activity is not Activity.KILLING:
        happened += (events.Resumed(now),)
    return Change(replace(job, activity=report.activity), happened)


def end(job: Job, report: Ended, now: float, most_memory: Callable[[], int]) -> Change:
    """The attempt that `job.machine` was given is over. `most_memory` finds the most MiB that the job could get."""
    if job.state is not State.RUNNING:  # it was held meanwhile: all that still matters is what it saved
        return Change(replace(_keep_saved(job, report), machine=None))
    when = max(now - report.ago, job.since)
    job, happened = _start(job, when - report.usage.wall) if report.started else Change(job)
    evicted = _evicted(
        job, report.outcome.reason if isinstance(report.outcome, Interrupted) else "", report.usage, when
    )
    job = replace(job, machine=None, total=job.total + report.usage)
    match report.outcome:
        case Exited(exit):
            terminated = events.Terminated(when, exit, report.usage, job.total, job.resources, report.files)
            return Change(_take(job, Step.EXIT, when, exit=exit, saved=()), (*happened, terminated))
        case Broke(why, exit):
            held = events.Held(when, why, report.files)
            return Change(_take(job, Step.HOLD, when, hold=why, exit=exit), (*happened, *evicted, held))
        case Interrupted(reason, needs_memory=needed) if needed:
            if needed <= (most := most_memory()):
                return Change(_take(job, Step.INTERRUPT, when, memory=min(2 * needed, most)), (*happened, *evicted))
            reason = f"{reason[:3000]} No machine that it can run on offers more than {most} MiB."
            why = Hold(reason, HoldCode.OUT_OF_RESOURCES, Shortage.MEMORY)
            return Change(_take(job, Step.HOLD, when, hold=why), (*happened, *evicted, events.Held(when, why)))
        case Interrupted(reason, back_off=True) if report.started and job.mishaps + 1 >= _MOST_MISHAPS:
            why = Hold(f"{_MOST_MISHAPS} attempts came to nothing. The last: {reason[:3000]}", HoldCode.OUTPUT)
            return Change(
                _take(job, Step.HOLD, when, hold=why, mishaps=0), (*happened, *evicted, events.Held(when, why))
            )
        case Interrupted(back_off=back_off):
            job = replace(job, mishaps=job.mishaps + (back_off and report.started))
            return Change(_take(_keep_saved(job, report), Step.INTERRUPT, when), (*happened, *evicted))


def _keep_saved(job: Job, report: Ended) -> Job:
    if isinstance(report.outcome, Interrupted) and report.files:
        return replace(job, saved=report.files, saved_by=job.attempt)
    return job


def _evicted(job: Job, reason: str, usage: Usage, now: float) -> tuple[Event, ...]:
    """A job whose program never started was not evicted, as far as its log goes."""
    return () if job.activity is None else (events.Evicted(now, reason, usage, job.resources),)


def hold(job: Job, why: Hold, usage: Usage, now: float) -> Change:
    happened = (*_evicted(job, "", usage, now), events.Held(now, why))
    return Change(_take(job, Step.HOLD, now, hold=why, total=job.total + usage), happened)


def release(job: Job, reason: str, now: float) -> Change:
    released = events.Released(now, reason)
    if job.results is not None:
        return Change(_take(job, Step.RETRY_DELIVERY, now, hold=None, results=None), (released, job.results))
    return Change(_take(job, Step.RELEASE, now, hold=None), (released,))


def remove(job: Job, reason: str, usage: Usage, now: float) -> Change:
    happened = (*_evicted(job, "", usage, now), events.Removed(now, reason))
    emptied = {"machine": None, "hold": None, "saved": (), "results": None}
    return Change(_take(job, Step.REMOVE, now, total=job.total + usage, **emptied), happened)


def deliver(job: Job, results: events.Terminated) -> Change:
    return Change(_take(job, Step.DELIVER_SUCCESS if results.exit.succeeded else Step.DELIVER_FAILURE, job.since))


def fail_delivery(job: Job, results: events.Terminated, reason: str, now: float) -> Change:
    why = Hold(reason, HoldCode.OUTPUT)
    return Change(_take(job, Step.FAIL_DELIVERY, now, hold=why, results=results), (events.Held(now, why),))
