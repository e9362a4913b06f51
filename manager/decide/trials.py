"""Guards against a bad sweep: one job runs on trial before the others, or they are held once too many have failed."""

from msgspec.structs import replace

from fallow.wire import events
from fallow.wire.jobs import Hold, HoldCode, State, SystemHold
from manager.decide import lifecycle
from manager.decide.lifecycle import Change, Job

_CODES = HoldCode.SYSTEM_POLICY, SystemHold.TRIAL


def begin(trial: str, now: float) -> tuple[Change, Change]:
    """The trial job, which has this id, and the others."""
    job, submitted = lifecycle.submit(now, held=False)
    why = Hold(f"Waiting for the trial job {trial} to succeed.", *_CODES)
    return Change(replace(job, trial=True), submitted), Change(Job(State.HELD, now, hold=why), submitted)


def awaits(job: Job) -> bool:
    return job.hold is not None and (job.hold.code, job.hold.subcode) == _CODES


def is_over(trial: Job) -> bool:
    """A trial job that is held may yet be released."""
    return trial.state in (State.FINISHED, State.REMOVED)


def follow(job: Job, name: str, trial: Job) -> Change:
    exit = trial.exit if trial.state is State.FINISHED else None
    if exit and exit.succeeded:
        return lifecycle.release(job, f"The trial job {name} succeeded.", trial.since)
    reason = f"The trial job {name} {exit or 'was removed'}. Mend it and submit again, or release the others."
    why = Hold(reason, *_CODES)
    return Change(replace(job, hold=why), (events.Held(trial.since, why),) if exit and why != job.hold else ())


def too_many(failures: int, name: str, last: Job) -> Hold:
    how = f"was held: {last.hold.reason[:1000]}" if last.hold else f"{last.exit}."
    count = "A job of this cluster has" if failures == 1 else f"{failures:,} jobs of this cluster have"
    reason = f"{count} failed, so max_failures holds the rest. {name} {how} Mend it and submit again, or release them."
    return Hold(reason, HoldCode.SYSTEM_POLICY, SystemHold.TOO_MANY_FAILURES)
