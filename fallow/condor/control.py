"""`condor_rm`, `condor_hold` and `condor_release`."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from fallow.client.naming import selection_of
from fallow.client.pool import find_pool
from fallow.command import tell
from fallow.condor.flags import Command, CommandLine, Flag
from fallow.condor.selecting import CONSTRAINT, constraint_of
from fallow.errors import FallowError
from fallow.wire import api
from fallow.wire.api import Effect, Selection, Verb
from fallow.wire.jobs import State


class _Wording(NamedTuple):
    command: str
    verb: Verb
    done: str
    wrong_state: str


_REMOVE = _Wording("condor_rm", Verb.REMOVE, "marked for removal", "already completed")
_HOLD = _Wording("condor_hold", Verb.HOLD, "held", "already held")
_RELEASE = _Wording("condor_release", Verb.RELEASE, "released", "not held to be released")


def remove() -> int:
    return _main(_REMOVE, Flag("forcex", 1, "accepted: a removed job leaves the queue at once"))


def hold() -> int:
    return _main(_HOLD)


def release() -> int:
    return _main(_RELEASE)


def _main(wording: _Wording, *more: Flag) -> int:
    flags = (Flag("all", 1, "all of your jobs"), CONSTRAINT, Flag("reason", 1, "for the log", ("TEXT",)), *more)
    summary = f"{wording.verb.value.capitalize()} jobs."
    command = Command(wording.command, "[CLUSTER | CLUSTER.PROC | USER]...", summary, flags)
    return command.run(partial(_run, wording), sys.argv[1:])


def _targets(line: CommandLine) -> Iterator[tuple[Selection, str | None]]:
    """Each with the words that follow "All jobs", or None for a single job. A constraint narrows what is named."""
    if constraint := constraint_of(line):
        yield replace(selection_of(line.words), constraint=constraint), f" matching constraint {constraint}"
        return
    for word in line.words:
        selection = selection_of([word])
        if selection.owners:
            yield selection, f' of user "{word}"'
        else:
            yield selection, f" in cluster {selection.jobs[0]}" if selection.jobs[0].whole else None
    if line.has("all"):
        if line.words:
            raise FallowError("-all cannot be used together with jobs or users.")
        yield Selection(), ""


def _run(wording: _Wording, line: CommandLine) -> int:
    if not (targets := list(_targets(line))):
        raise FallowError(f"You did not specify any jobs. `{wording.command} -help` says how.")
    pool, status = find_pool(), 0
    for selection, group in targets:
        action = api.Action(wording.verb, selection, (line.last("reason") or f"via {wording.command}")[:3000])
        effect = pool.ask(api.ACT, action)
        if effect.changed or (group is not None and wording is _HOLD and State.HELD in effect.unchanged):
            subject = f"Job {selection.jobs[0]}" if group is None else f"All jobs{group} have been"
            print(subject, wording.done)
        elif group == "" and wording is _REMOVE:
            tell("condor_rm:0:There are no jobs in the queue")
        else:
            status = 1
            single = group is None and _why_not(wording, str(selection.jobs[0]), effect)
            tell("\n" + (single or f"Couldn't find/{wording.verb.value} all jobs{group}"))
    return status


def _why_not(wording: _Wording, job: str, effect: Effect) -> str:
    if effect.forbidden:
        return f"Permission denied to {wording.verb.value} job {job}"
    if wording is _HOLD and State.FINISHED in effect.unchanged:
        return f"Job {job} {_REMOVE.wrong_state}"
    return f"Job {job} {wording.wrong_state if effect.unchanged else 'not found'}"
