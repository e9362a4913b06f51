"""A submitted cluster, and the ClassAd of each of its jobs."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass, field
from operator import attrgetter

from fallow.classad import ClassAd, Expression, parse
from fallow.errors import FallowError
from fallow.submit import Cluster
from fallow.wire.jobs import Activity, State, Usage
from manager.decide.lifecycle import Job
from manager.decide.runtimes import Runtimes

ANY_NAME = "*"
"""Stands for whatever an expression such as `eval(Name)` may read."""
_AVOIDANCE = 3600

# A paused job stays at 2, because several workflow tools take HTCondor's 7 for a failure. So does a job that awaits
# delivery, because they take 4 to mean that its files are there.
_JOB_STATUS = {
    State.IDLE: 1,
    State.RUNNING: 2,
    State.FINISHED: 2,
    State.REMOVED: 3,
    State.SUCCEEDED: 4,
    State.FAILED: 4,
    State.HELD: 5,
}


@dataclass(eq=False)
class QueuedCluster:
    jobs: Cluster
    owner: str
    courier: str
    submitted: float
    disk: int
    tally: Counter[State] = field(default_factory=Counter)
    runtimes: Runtimes = field(default_factory=Runtimes)
    has_worked: bool = False
    fails_by_itself: bool = False
    """One of its jobs has failed quickly, and a second try agreed."""
    shunned: tuple[str, ...] = ()
    """The names of the machines on which it keeps failing, while nobody knows whose fault that is."""
    shunned_at: float = 0.0

    @property
    def id(self) -> int:
        return self.jobs.id

    def ad(self, proc: int, job: Job, running: Usage | None = None) -> ClassAd:
        """What the pool knows replaces whatever the submit file claimed under the same name."""
        try:
            ad = self.jobs.ad(proc)
        except FallowError:  # only a client that skipped its checks gets such a job in; it must not stop others
            ad = ClassAd({"Requirements": False})
        if job.memory:
            ad["RequestMemory"] = job.memory
        if job.platform or job.failed_on or self.shunned:
            self._narrow(ad, job)
        usage = job.total + running if running else job.total
        for name, value in self._facts(proc, job, usage).items():
            if value is not None:
                ad[name] = value
            elif name in ad:
                del ad[name]
        return ad

    def _narrow(self, ad: ClassAd, job: Job) -> None:
        """Add the pool's requirements to the job's own."""
        ad["SubmittedRequirements"], clauses = ad.get("Requirements", False), ["MY.SubmittedRequirements"]
        if job.platform:
            clauses.append("TARGET.CheckpointPlatform =?= MY.LastCheckpointPlatform")
        if avoided := sorted({*job.failed_on, *self.shunned}):
            since = max(job.since if job.failed_on else 0.0, self.shunned_at if self.shunned else 0.0)
            ad.update({"FailedOn": avoided, "AvoidsThemUntil": int(since) + _AVOIDANCE})
            clauses.append("(!member(TARGET.Machine, MY.FailedOn) || time() > MY.AvoidsThemUntil)")
        ad["Requirements"] = parse(" && ".join(clauses))

    def alike(self, proc: int, names: set[str]) -> range:
        """The jobs around this one in which these attributes (in lower case) are sure to be the same."""
        spans = self.jobs.spans
        with suppress(FallowError):
            if "globaljobid" in names or not names.isdisjoint(self.jobs.varying(proc)):
                return range(proc, proc + 1)
        return spans[bisect_right(spans, proc, key=attrgetter("stop"))]

    def _facts(self, proc: int, job: Job, usage: Usage) -> dict[str, bool | int | float | str | None]:
        running = job.state is State.RUNNING
        exit, hold = job.exit, job.hold
        return {
            "MyType": "Job",
            "ClusterId": self.id,
            "ProcId": proc,
            "Owner": self.owner,
            "User": self.owner,
            "GlobalJobId": f"fallow#{self.id}.{proc}#{int(self.submitted)}",
            "QDate": int(self.submitted),
            "TotalSubmitProcs": self.jobs.size,
            "JobStatus": _JOB_STATUS[job.state],
            "EnteredCurrentStatus": int(job.since),
            "PausedForOwner": job.activity is Activity.SUSPENDED,
            "AwaitingDelivery": job.state is State.FINISHED,
            "NumJobMatches": job.attempt,
            "NumJobStarts": job.starts,
            "NumCkpts": job.checkpoints,
            "LastCkptTime": job.saved_at and int(job.saved_at),
            "LastCheckpointPlatform": job.platform or None,
            "TotalSuspensions": job.suspensions,
            "JobStartDate": job.first_start and int(job.first_start),
            "JobCurrentStartDate": job.last_start and int(job.last_start),
            "CompletionDate": int(job.since) if job.state in (State.SUCCEEDED, State.FAILED) else None,
            "RemoteHost": job.slot_name if running else None,
            "LastRemoteHost": None if running else job.slot_name,
            "RemoteWallClockTime": job.total.wall,
            "RemoteUserCpu": usage.user_cpu,
            "RemoteSysCpu": usage.system_cpu,
            "DiskUsage": max(self.disk + (sum(file.size for file in job.saved) >> 10), usage.disk, 1),
            "ImageSize": max(usage.memory, 1),
            "ResidentSetSize": usage.memory or None,
            "MemoryUsage": -(-usage.memory // 1024) or None,
            "HoldReason": hold.reason if hold else None,
            "HoldReasonCode": int(hold.code) if hold else None,
            "HoldReasonSubCode": hold.subcode if hold else None,
            "ExitBySignal": bool(exit and exit.by_signal),
            "ExitCode": exit.number if exit and not exit.by_signal else None,
            "ExitSignal": exit.number if exit and exit.by_signal else None,
        }


def read_by(expression: Expression, *scopes: str) -> set[str]:
    """The names that an expression reads, leaving out those in the scopes given."""
    named = {reference.name for reference in expression.references if reference.scope not in scopes}
    return named | {ANY_NAME} if expression.opaque else named


def reach(ad: ClassAd, roots: Set[str]) -> set[str]:
    """The names given, and those of all the attributes of the ad that their expressions lead to."""
    names, pending = set(roots), list(roots)
    while pending:
        if isinstance(value := ad.get(pending.pop()), Expression):
            found = read_by(value, "target") - names
            names |= found
            pending += found
    return names | set(map(str.lower, ad)) if ANY_NAME in names else names
