"""What the end of a job's processes means for the job."""

import errno

from agent.runner.keeper.protocol import Excess, Status
from agent.runner.outputs import Collector, Harvest
from agent.runner.sandbox import AttemptFolder, Record
from fallow.command import printable
from fallow.wire.jobs import Exit, Hold, HoldCode, Shortage, Usage
from fallow.wire.machine import Broke, Ended, Exited, Interrupted

_MACHINE_AT_FAULT = frozenset({errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EIO, errno.ETXTBSY})
_ADVICE = {
    errno.ENOEXEC: " A script needs a first line such as #!/bin/sh, and a program must be built for this machine.",
    errno.ENOENT: " If it is a script, the interpreter on its #! line may be what is missing.",
}
_LONGEST_REASON = 4000
_FLOOD = 4 << 20
"""Bytes of output beyond which it is likely to be what filled the disk, and is not returned."""


def hold(reason: str, code: HoldCode, subcode: int) -> Hold:
    return Hold(printable(reason)[:_LONGEST_REASON], code, subcode)


def usage_of(status: Status, record: Record, now: float, harvest: Harvest | None = None) -> Usage:
    return Usage(
        wall=max((status.ended or now) - status.started, 0.0) if status.started else 0.0,
        user_cpu=status.user_cpu,
        system_cpu=status.system_cpu,
        memory=max(status.memory, status.needed if status.excess is Excess.MEMORY else 0),
        disk=status.needed if status.excess in (Excess.DISK, Excess.FREE_DISK) else harvest.disk if harvest else 0,
        bytes_in=0 if record.in_place else sum(file.size for file in (*record.start.inputs, *record.start.saved)),
        bytes_out=sum(file.size for file in harvest.files.values()) if harvest else 0,
    )


def judge(status: Status, record: Record, folder: AttemptFolder, machine: str, eviction: str, killed: bool) -> Ended:
    """Reads the job's files, which can take long."""
    spec, collector, harvest = record.start.spec, Collector(folder, record), Harvest()
    outcome: Exited | Broke | Interrupted
    if status.error is not None:
        outcome = _not_started(status, machine)
    elif status.excess is not None:
        outcome = _took_too_much(status, status.excess, record, machine)
        flooded = status.excess is Excess.DISK and collector.stream_bytes() > _FLOOD
        if isinstance(outcome, Broke) and not record.in_place and not flooded:
            harvest = collector.collect(())
    elif status.exit is None:
        outcome = Interrupted(f"The job's processes on {machine} were lost.", back_off=True)
    elif status.vacated is not None:
        outcome = Interrupted(eviction)
        if spec.save_on_evict and not killed and not record.in_place:
            saved = collector.collect(None)
            harvest = harvest if saved.problem else saved
    else:
        outcome = Exited(exit := Exit(abs(status.exit), by_signal=status.exit < 0))
        harvest = harvest if record.in_place else collector.collect(spec.outputs)
        if harvest.problem:
            problem, number = harvest.problem
            words = f" Its standard error ends: {last} --" if (last := collector.last_words()) else ""
            reason = f"The job {exit} on {machine}.{words} It is held because {problem.rstrip('.')}."
            outcome = Broke(hold(reason, HoldCode.OUTPUT, number), exit)
    usage = usage_of(status, record, status.ended or 0.0, harvest)
    return Ended(record.start.claim.attempt, outcome, bool(status.started), usage, files=tuple(harvest.files.values()))


def _took_too_much(status: Status, excess: Excess, record: Record, machine: str) -> Broke | Interrupted:
    start, needed = record.start, -(-status.needed // 1024)
    stopped = f"The job was stopped on {machine}: it needed at least {needed} MiB of"
    match excess:
        case Excess.MEMORY if not start.asked_for_memory:
            reason = f"{stopped} memory, and may use {status.allowed // 1024} MiB there without asking."
            return Interrupted(reason, needs_memory=needed)
        case Excess.MEMORY:
            reason = f"{stopped} memory, and asked for {status.allowed // 1024} MiB. Raise its request_memory."
            return Broke(hold(reason, HoldCode.OUT_OF_RESOURCES, Shortage.MEMORY))
        case Excess.FREE_DISK:
            return Interrupted(f"{stopped} disk, and the machine was running out.", back_off=True)
        case Excess.DISK:
            asked = f"{-(-start.claim.resources.disk // 1024)} MiB" if start.asked_for_disk else "none"
            reason = f"{stopped} disk, and asked for {asked}. Raise its request_disk."
            return Broke(hold(reason, HoldCode.OUT_OF_RESOURCES, Shortage.DISK))
        case Excess.PROCESSES:
            reason = (
                f"The job was stopped on {machine}: it had {status.needed} processes and threads, and the limit there "
                f"is {status.allowed} (JOB_MAX_PROCESSES). Have it start fewer at a time."
            )
            return Broke(hold(reason, HoldCode.OUT_OF_RESOURCES, 0))


def _not_started(status: Status, machine: str) -> Broke | Interrupted:
    reason = f"The job could not be started on {machine}: {status.error}.{_ADVICE.get(status.errno, '')}"
    why = hold(reason, HoldCode.CANNOT_START, status.errno)
    return Interrupted(why.reason, back_off=True) if status.errno in _MACHINE_AT_FAULT else Broke(why)
