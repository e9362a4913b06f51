"""`condor_q -analyze`: HTCondor's figures on standard output, and the words of `fallow why` on standard error."""

import sys
import textwrap
from collections.abc import Iterator

from fallow.client.pool import Pool
from fallow.command import one_line, tell
from fallow.reasons import as_text
from fallow.wire.api import JobRange, Query, Selection
from fallow.wire.jobs import State
from fallow.wire.why import WHY, Analysis, Ask, Obstacle, Why

_MOST_ONE_BY_ONE = 20
"""With more jobs, the first of each group stands for the rest."""
_UNITS = {"requestmemory": " (mb)", "requestdisk": " (kb)"}
_STATUS = {State.RUNNING: "Job is running.", State.FINISHED: "Job is completed.", State.HELD: "Job is held."}
_UNWILLING = (
    Obstacle.REFUSES,
    Obstacle.CLOSED,
    Obstacle.OWNER,
    Obstacle.SET_ASIDE,
    Obstacle.OFF,
    Obstacle.DRAINING,
    Obstacle.BENCHED,
)
_SUMMARY = {
    "are rejected by your job's requirements": (Obstacle.REQUIREMENTS,),
    "reject your job because of their own requirements": _UNWILLING,
    "match and are already running your jobs": (Obstacle.FULL_OF_OWN,),
    "match but are serving other users": (Obstacle.FULL_OF_OTHERS, Obstacle.RESERVED),
    "match but are currently offline": (Obstacle.ABSENT,),
    "are able to run your job": (Obstacle.RESTING, Obstacle.RISKY, Obstacle.NONE),
}


def analyze(pool: Pool, selection: Selection, *, better: bool) -> int:
    """Print the analysis of the selected jobs, and return the exit status."""
    reasons = pool.ask(WHY, Ask(selection, always_analyse=True))
    whys = list(reasons.whys)
    if len(whys) < reasons.others + sum(why.jobs for why in whys) <= _MOST_ONE_BY_ONE:
        each = (Selection((JobRange(job.cluster, job.proc, job.proc),)) for job in pool.jobs(Query(selection)))
        whys = [why for one in each for why in pool.ask(WHY, Ask(one, always_analyse=True)).whys]
    for why in sorted(whys, key=lambda why: (why.job.cluster, why.job.proc)):
        print(*map(one_line, _report(why, better)), sep="\n")
    sys.stdout.flush()
    for why in reasons.whys:
        tell(as_text(why) + "\n")
    if len(whys) == len(reasons.whys) and reasons.others:
        tell(f"This leaves out {reasons.others:,} of the jobs. Name a cluster or a job to hear about it.")
    return 0


def _report(why: Why, better: bool) -> Iterator[str]:
    job, analysis = why.job, why.analysis
    name, heading = f"{job.cluster}.{job.proc:03}", f"{job.cluster:03}.{job.proc:03}:  "
    unmet = analysis is not None and analysis.count(Obstacle.REQUIREMENTS) == analysis.machines
    if analysis and (better or unmet):
        yield from (f"The Requirements expression for job {name} is", "")
        yield from (*_wrapped(analysis.requirements), "")
    if analysis and better:
        yield from _steps(name, analysis)
    if job.state in _STATUS:
        yield from ("", heading + _STATUS[job.state], "")
    if job.hold:
        yield from (f"Hold reason: {job.hold.reason}", "")
    if job.state is State.IDLE and not job.slot:
        yield "No successful match recorded."
    if analysis:
        yield from ("", f"{heading}Run analysis summary ignoring user priority.  Of {analysis.machines} machines,")
        for words, obstacles in _SUMMARY.items():
            if (count := analysis.count(*obstacles)) or Obstacle.ABSENT not in obstacles:
                yield f"  {count:5} {words}"
        yield ""
    if unmet:
        yield from ("WARNING:  Be advised:", "   No machines matched the jobs's constraints", "")


def _wrapped(requirements: str) -> list[str]:
    """Lines break after `&&` alone."""
    glued = " ".join(part.replace(" ", "\0") for part in requirements.replace("&& ", "&&\n").split("\n"))
    lines = textwrap.wrap(glued, 76, break_long_words=False, break_on_hyphens=False)
    return ["    " + line.replace("\0", " ") for line in lines]


def _steps(name: str, analysis: Analysis) -> Iterator[str]:
    yield from (f"Job {name} defines the following attributes:", "")
    yield from (f"    {each} = {value}{_UNITS.get(each.lower(), '')}" for each, value in analysis.attributes.items())
    yield from ("", f"The Requirements expression for job {name} reduces to these conditions:", "")
    yield from ("         Slots", "Step    Matched  Condition", "-----  --------  ---------")
    for place, condition in enumerate(analysis.conditions):
        step = max(2 * place - 1, 0)  # HTCondor counts each && as a step too
        yield f"{f'[{step}]':5}  {condition.met_by:8}  {condition.clause}"
    yield ""
