"""`condor_qedit` and `condor_prio`: change attributes of jobs in the queue."""

import re
import sys
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from fallow.classad import ClassAdSyntaxError, is_name, parse, unparse
from fallow.client.naming import names_jobs, selection_of
from fallow.client.pool import Pool
from fallow.command import one_line, tell
from fallow.condor.flags import Command, CommandLine, Flag
from fallow.condor.selecting import CONSTRAINT, QUEUE_FLAGS, constraint_of, pool_of
from fallow.errors import FallowError
from fallow.wire import api
from fallow.wire.api import Edit, Effect, JobRange, Selection
from fallow.wire.jobs import IN_QUEUE

_QEDIT = Command(
    "condor_qedit",
    "[CLUSTER | CLUSTER.PROC]... [USER] {NAME VALUE | NAME=VALUE}...",
    "Set attributes of jobs in the queue. A job that is running keeps the slot that it has.",
    (
        CONSTRAINT,
        Flag("owner", 1, "only this user's jobs", ("USER",)),
        Flag("jobids", 1, "only these jobs", ("ID,ID",)),
        Flag("dry-run", 3, "change nothing, and say what would be set"),
        *QUEUE_FLAGS,
    ),
    "What a job runs, and its files, are fixed when it is submitted. "
    "A value is a ClassAd expression, so a string needs quotes that get past the shell. "
    "RequestMemory is in MiB and RequestDisk in KiB:\n\n"
    "  condor_qedit 12 RequestMemory 4096\n"
    "  condor_qedit -constraint 'JobStatus == 5' Project '\"thesis\"'",
)
_PRIO = Command(
    "condor_prio",
    "[+N | -N] [CLUSTER | CLUSTER.PROC | USER]...",
    "Set or adjust the priority of jobs. Of one person's jobs, those with a higher priority start first.",
    (
        Flag("priority", 1, "set it to this", ("N",)),
        Flag("all", 1, "all of your jobs, or everyone's if you are an admin of the pool"),
        *QUEUE_FLAGS,
    ),
    "It has no effect on anybody else's share of the pool: see condor_userprio.",
)
_NO_JOBS = Selection((JobRange(0),))
_UNITS = {"requestmemory": "MiB", "requestdisk": "KiB"}


def qedit() -> int:
    return _QEDIT.run(_qedit, sys.argv[1:])


def prio() -> int:
    return _PRIO.run(_prio, sys.argv[1:])


def _qedit(line: CommandLine) -> int:
    selection, words = _restriction(line)
    if not (pairs := list(_pairs(words))):
        raise FallowError("Name the jobs, and then an attribute and its value, as in `condor_qedit 12 Rank Memory`.")
    pool = pool_of(line)
    for name, value in pairs:  # so that a mistake in a later one leaves the earlier ones unset
        pool.ask(api.EDIT, Edit(_NO_JOBS, name, value))
    read = {reference.name for reference in parse(selection.constraint or "true").references}
    pairs.sort(key=lambda pair: pair[0].lower() in read)
    if any(name.lower() in read for name, _ in pairs[:-1]):
        selection = _pinned(pool, selection)
    for name, value in pairs:
        effect = _count(pool, selection) if line.has("dry-run") else pool.ask(api.EDIT, Edit(selection, name, value))
        if not effect.changed:
            raise FallowError(f'Failed to set attribute "{name}": {_why_not(effect)}.')
        print(f'{"Can " * line.has("dry-run")}Set attribute "{name}" for {effect.changed} matching jobs.')
    return 0


def _restriction(line: CommandLine) -> tuple[Selection, Sequence[str]]:
    """The jobs, and the words that are left. Unlike elsewhere, an owner narrows the jobs that are named."""
    words, ids = list(line.words), " ".join(line.values("jobids")).replace(",", " ").split()
    while words and names_jobs(words[0]):
        ids.append(words.pop(0))
    owners = line.values("owner")
    if words and not (ids or owners or line.has("constraint")):
        owners.append(words.pop(0))
    named = selection_of(ids)
    if not named.jobs:
        return Selection(owners=tuple(owners), constraint=constraint_of(line), states=IN_QUEUE, controlled=True), words
    owned = [f"member(Owner, {unparse(owners)})"] * bool(owners)
    return replace(named, constraint=constraint_of(line, *owned), states=IN_QUEUE), words


def _pairs(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    rest = iter(words)
    for word in rest:
        name, equals, value = (part.strip() for part in word.partition("="))
        if not is_name(name):
            raise FallowError(f'Update aborted, illegal attribute-name specified for attribute "{one_line(name)}".')
        if not (value := value if equals else next(rest, "")):
            raise FallowError(f"An expression is required after attribute {name}.")
        try:
            parse(value)
        except ClassAdSyntaxError as error:
            unit = _UNITS.get(name.lower())
            remedy = f"Give a plain number of {unit}." if unit else "A string needs quotes, as in '\"text\"'."
            raise FallowError(f"Update aborted, illegal value for {name}: {error} {remedy}") from error
        yield name, value


def _pinned(pool: Pool, selection: Selection) -> Selection:
    """The jobs by number, for when one edit changes what the constraint reads and another follows."""
    ranges: list[JobRange] = []
    for job in pool.jobs(api.Query(selection)):
        follows = ranges and (ranges[-1].cluster, ranges[-1].last + 1) == (job.cluster, job.proc)
        ranges.append(JobRange(job.cluster, ranges.pop().first if follows else job.proc, job.proc))
    return Selection(tuple(ranges), states=IN_QUEUE) if ranges else _NO_JOBS


def _count(pool: Pool, selection: Selection) -> Effect:
    allowed = {each.cluster for each in pool.ask(api.SUMMARY, Selection(states=IN_QUEUE, controlled=True)).clusters}
    sizes = {each.cluster: sum(each.tally.values()) for each in pool.ask(api.SUMMARY, selection).clusters}
    changed = sum(size for cluster, size in sizes.items() if cluster in allowed)
    return Effect(changed, {}, sum(sizes.values()) - changed)


def _why_not(effect: Effect) -> str:
    if effect.forbidden:
        return "only a job's owner and the pool's admins may change it"
    return "the jobs have ended" if effect.unchanged else "no job in the queue matches"


def _prio(line: CommandLine) -> int:
    steps = [word for word in line.words if word[:1] in ("+", "-")]
    if len(amounts := [*steps, *line.values("priority")]) != 1:
        raise FallowError("You must specify one new priority, as in `-p 5`, or one adjustment, as in `+2`.")
    if not re.fullmatch(r"[-+]?[0-9]{1,9}", amounts[0]):
        raise FallowError(f"A priority is a whole number of up to nine digits, not {amounts[0]!r}.")
    targets = {word: selection_of([word]) for word in line.words if word not in steps}
    if not (targets := {"any job": Selection(controlled=True)} if line.has("all") else targets):
        raise FallowError("You did not specify any jobs. Name a cluster, a job or a user, or give -a.")
    pool, status = pool_of(line), 0
    for word, selection in targets.items():
        effect = pool.ask(api.EDIT, Edit(selection, "JobPrio", str(int(amounts[0])), relative=bool(steps)))
        if not effect.changed:
            tell(f"Couldn't set the priority of {word}: {_why_not(effect)}.")
            status |= bool(effect.forbidden)  # for jobs that are not there, HTCondor exits 0 too
    return status
