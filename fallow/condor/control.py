"""`condor_rm`, `condor_hold` and `condor_release`, and what every command that acts on jobs does alike."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from fallow.client.naming import selection_of
from fallow.client.pool import Pool
from fallow.command import one_line, tell
from fallow.condor.flags import Command, CommandLine, Flag
from fallow.condor.selecting import CONSTRAINT, QUEUE_FLAGS, jobs_of, pool_of
from fallow.errors import FallowError
from fallow.wire import api
from fallow.wire.api import Effect, Selection, Verb
from fallow.wire.jobs import IN_QUEUE, State


class Wording(NamedTuple):
    command: str
    verb: str
    done: str
    wrong_state: str


OPERANDS = "[CLUSTER | CLUSTER.PROC | USER]..."
FLAGS = (
    Flag("all", 1, "all of your jobs, or everyone's if you are an admin of the pool"),
    CONSTRAINT,
    Flag("totals", 1, "also count the jobs by what became of them"),
    *QUEUE_FLAGS,
)
_REASON = Flag("reason", 1, "why, for the job's log", ("TEXT",))
_STATUS = "Exits 1 if a job, cluster or user that was named had no job to act on."

_REMOVE = Wording("condor_rm", "remove", "marked for removal", "already completed")
_FORCE = _REMOVE._replace(
    done="removed locally (remote state unknown)", wrong_state="not in `X' state to be forcibly removed"
)
_HOLD = Wording("condor_hold", "hold", "held", "already held")
_RELEASE = Wording("condor_release", "release", "released", "not held to be released")

_REMOVE_COMMAND = Command(
    _REMOVE.command,
    OPERANDS,
    "Remove jobs from the queue, and end those that are running.",
    (
        *FLAGS,
        _REASON,
        Flag("forcex", 1, "remove nothing, and succeed if the jobs named were removed before"),
    ),
    _STATUS,
)
_HOLD_COMMAND = Command(
    _HOLD.command,
    OPERANDS,
    "Hold jobs: they leave their machines, and stay in the queue until they are released.",
    (*FLAGS, _REASON, Flag("subcode", 1, "the jobs' HoldReasonSubCode", ("N",))),
    _STATUS,
)
_RELEASE_COMMAND = Command(_RELEASE.command, OPERANDS, "Let held jobs run again.", (*FLAGS, _REASON), _STATUS)


def remove() -> int:
    return _REMOVE_COMMAND.run(partial(_run, _REMOVE, Verb.REMOVE), sys.argv[1:])


def hold() -> int:
    return _HOLD_COMMAND.run(partial(_run, _HOLD, Verb.HOLD), sys.argv[1:])


def release() -> int:
    return _RELEASE_COMMAND.run(partial(_run, _RELEASE, Verb.RELEASE), sys.argv[1:])


def _run(wording: Wording, verb: Verb, line: CommandLine) -> int:
    if line.has("forcex"):
        return act_on_jobs(_FORCE, line, _removed_before)
    reason, subcode = (line.last("reason") or f"via {wording.command}")[:3000], line.count("subcode") or 0
    if subcode >= 2**31:
        raise FallowError(f"-subcode can be at most {2**31 - 1}.")
    return act_on_jobs(wording, line, lambda pool, jobs: pool.ask(api.ACT, api.Action(verb, jobs, reason, subcode)))


def _removed_before(pool: Pool, selection: Selection) -> Effect:
    """A removed job leaves at once, so there is nothing to force. Parsl forces it anyway, and checks the status."""
    clusters = pool.ask(api.SUMMARY, selection).clusters if selection.jobs else []
    tally = sum((Counter(cluster.tally) for cluster in clusters), Counter[State]())
    return Effect(tally[State.REMOVED], {state: tally[state] for state in IN_QUEUE if tally[state]}, 0)


def act_on_jobs(wording: Wording, line: CommandLine, act: Callable[[Pool, Selection], Effect]) -> int:
    """For a command that has `FLAGS`: act on each thing that it names, say what happened, and give the exit status."""
    if not (targets := list(_targets(line))):
        raise FallowError(f"You did not specify any jobs. `{wording.command} -help` says how.")
    pool, status = pool_of(line), 0
    for selection, group in targets:
        effect = act(pool, selection)
        if line.has("totals"):
            print(_totals(effect, single=group is None))
        if effect.changed or (group is not None and wording is _HOLD and State.HELD in effect.unchanged):
            subject = f"Job {selection.jobs[0]}" if group is None else f"All jobs{group} have been"
            print(one_line(subject), wording.done)
        elif group == "" and wording is _REMOVE:
            tell("condor_rm:0:There are no jobs in the queue")
        else:
            status = 1
            single = group is None and _why_not(wording, str(selection.jobs[0]), effect)
            tell("\n" + (single or f"Couldn't find/{wording.verb} all jobs{group}"))
    return status


def _targets(line: CommandLine) -> Iterator[tuple[Selection, str | None]]:
    """Each with the words that follow "All jobs", or None for a single job. A constraint narrows what is named."""
    if line.has("all") and line.words:
        raise FallowError("-all cannot be used together with jobs or users.")
    if constraint := (named := jobs_of(line)).constraint:
        yield named, f" matching constraint {constraint}"
        return
    for word in dict.fromkeys(line.words):
        selection = selection_of([word])
        if selection.owners:
            yield selection, f' of user "{word}"'
        else:
            yield selection, f" in cluster {selection.jobs[0]}" if selection.jobs[0].whole else None
    if line.has("all"):
        yield named, ""


def _totals(effect: Effect, *, single: bool) -> str:
    """Of several jobs, HTCondor looks only at those in a state that suits."""
    unsuited = sum(effect.unchanged.values()) if single else 0
    missing = int(single and not (effect.changed or unsuited or effect.forbidden))
    return (
        f"{effect.changed} Succeeded, 0 Failed, {missing} Not Found, {unsuited} Bad Status, 0 Already Done, "
        f"{effect.forbidden} Permission Denied"
    )


def _why_not(wording: Wording, job: str, effect: Effect) -> str:
    if effect.forbidden:
        return f"Permission denied to {wording.verb} job {job}"
    if wording is _HOLD and State.FINISHED in effect.unchanged:
        return f"Job {job} {_REMOVE.wrong_state}"
    return f"Job {job} {wording.wrong_state if effect.unchanged else 'not found'}"
