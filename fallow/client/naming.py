"""Jobs as people name them: `12` is a cluster, `12.3` a job, `12.3-7` several, and any other word a user."""

import re
from collections.abc import Iterable

from fallow.errors import FallowError
from fallow.wire.api import JobRange, Selection

_JOBS = re.compile(r"([0-9]{1,15})(?:\.(?:([0-9]{1,15})(?:-([0-9]{1,15}))?)?)?")


def job_range(word: str) -> JobRange:
    if not (found := _JOBS.fullmatch(word.strip())):
        raise FallowError(
            f"{word!r} does not name jobs. Write CLUSTER, CLUSTER.PROC or CLUSTER.FIRST-LAST, as in 12.0-9."
        )
    if found[2] is None:
        return JobRange(int(found[1]))
    if (last := int(found[3] or found[2])) < int(found[2]):
        raise FallowError(f"{word} ends before it starts. Put the lower number first.")
    return JobRange(int(found[1]), int(found[2]), last)


def names_jobs(word: str) -> bool:
    """Whether it is meant to, even if it is miswritten."""
    return bool(re.fullmatch(r"[0-9.\s-]*", word))


def selection_of(words: Iterable[str]) -> Selection:
    jobs, owners = [], []
    for word in words:
        if names_jobs(word):
            jobs.append(job_range(word))
        else:
            owners.append(word)
    return Selection(tuple(jobs), tuple(owners))
