"""All that the manager knows, rebuilt from its store at each start. It is given the time and has no sockets."""

from collections import Counter
from dataclasses import dataclass

from fallow.moment import Moment
from fallow.wire.api import Action, Effect, JobRange, Verb
from fallow.wire.jobs import IN_QUEUE, Hold, HoldCode, State
from manager.decide import lifecycle
from manager.decide.clusters import QueuedCluster
from manager.decide.lifecycle import Step
from manager.deliveries import Deliveries
from manager.dispatch import Dispatch
from manager.outlooks import Outlooks
from manager.queue import Queue
from manager.store import Store
from manager.store.jobs import Run
from manager.submissions import Submissions
from manager.views import Steps, Views

_STEPS = {Verb.REMOVE: Step.REMOVE, Verb.HOLD: Step.HOLD, Verb.RELEASE: Step.RELEASE}


@dataclass(frozen=True)
class Rules:
    lease: float
    sweep_interval: float
    most_jobs: int


class Pool:
    def __init__(self, store: Store, rules: Rules, now: Moment) -> None:
        self._store, self._rules, self._swept = store, rules, now.steady
        self.queue = Queue(store)
        self.dispatch = Dispatch(store, self.queue, rules.lease, now)
        self.deliveries = Deliveries(store, self.queue, now)
        self.submissions = Submissions(store, self.queue, rules.most_jobs)
        self.views = Views(store, self.queue, self.dispatch, self.deliveries)
        self.outlooks = Outlooks(store, self.dispatch.fleet)

    def tick(self, now: Moment) -> None:
        self.outlooks.note_machines(now)
        self.dispatch.tick(now)
        if now.steady - self._swept >= self._rules.sweep_interval:
            self._swept = now.steady
            self.dispatch.fleet.sweep(now)
            self.queue.waiting.sweep()
            self.submissions.expire(now.wall)

    @property
    def has_work(self) -> bool:
        """Whether anything would happen without a person's doing. Held jobs wait for one."""
        moving = IN_QUEUE - {State.HELD}
        return any(cluster.tally[state] for cluster in self.queue.open.values() for state in moving) or (
            self._store.events.any()
        )

    def targets(self, user: str, action: Action, now: Moment) -> Steps[list[JobRange]]:
        """The jobs that an action is aimed at. Only a constraint makes this a search."""
        search = self.views.search(user, action.selection)
        found: list[JobRange] = []
        for number, ranges in search.named().items():
            if (cluster := self.queue.open.get(number)) is None:
                continue
            if action.selection.constraint is None:
                found += (JobRange(number, first, last) for first, last in ranges)
                continue
            for run in search.runs(cluster, ranges, now.wall):
                if run and found and (found[-1].cluster, found[-1].last + 1) == (number, run.first):
                    found[-1] = JobRange(number, found[-1].first, run.last)
                elif run:
                    found.append(JobRange(number, run.first, run.last))
                yield
        return found

    def act(self, user: str, action: Action, targets: list[JobRange], now: Moment) -> Effect:
        changed = forbidden = 0
        unchanged: Counter[State] = Counter()
        for target in targets:
            if (cluster := self.queue.open.get(target.cluster)) is None:
                continue
            for run in list(self._store.jobs.runs(cluster.id, target.first, target.last, IN_QUEUE)):
                if cluster.owner != user:
                    forbidden += run.size
                elif lifecycle.allows(run.job, _STEPS[action.verb]) and (
                    run.job.state is not State.FINISHED or self.deliveries.withdraw(cluster, run.first)
                ):
                    self._act_on(cluster, run, action, now.wall)
                    changed += run.size
                else:
                    unchanged[run.job.state] += run.size
        return Effect(changed, dict(unchanged), forbidden)

    def _act_on(self, cluster: QueuedCluster, run: Run, action: Action, now: float) -> None:
        job, reason = run.job, f"{action.reason[:3000]} (by user {cluster.owner})"
        usage = self.dispatch.stop(cluster.id, run.first, job, now, may_save=action.verb is not Verb.REMOVE)
        match action.verb:
            case Verb.HOLD:
                change = lifecycle.hold(job, Hold(reason, HoldCode.USER), usage, now)
            case Verb.RELEASE:
                change = lifecycle.release(job, reason, now)
            case Verb.REMOVE:
                change = lifecycle.remove(job, reason, usage, now)
        self.queue.apply(cluster, run, change)
