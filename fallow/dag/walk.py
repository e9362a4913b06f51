"""Where every node of a DAG stands, and which step may begin next.

Only `hear` changes where a node stands, so the same events always give the same walk: that is how a run is taken up
after a crash, and how `fallow dag status` sees it. `propose` only suggests the next event.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from enum import Enum
from heapq import heappop, heappush
from typing import NamedTuple

from msgspec import Struct

from fallow.dag import events
from fallow.dag.events import Began, Ended, Event, Status, Step
from fallow.dag.graph import Dag, Edges, Script


class Phase(Enum):
    WAITING = "waiting"
    READY = "ready"
    """For its next step, which a throttle, a halt or DEFER may keep back."""
    PRE = "PRE"
    JOB = "JOB"
    POST = "POST"
    DONE = "done"
    FAILED = "failed"
    FUTILE = "futile"
    """It will not run, because a node above it has failed."""


_RUNNING = {Step.PRE: Phase.PRE, Step.JOB: Phase.JOB, Step.POST: Phase.POST}


class Throttles(NamedTuple):
    """0 is no limit."""

    jobs: int = 0
    idle: int = 0
    pre: int = 0
    post: int = 0


class Standing(Struct, gc=False):
    phase: Phase = Phase.WAITING
    step: Step = Step.JOB
    """The one that it is ready for, is running or ended with."""
    retry: int = 0
    cluster: int | None = None
    size: int = 0
    on_hold: bool = False
    pre_code: int = -1
    job_code: int = 0
    codes: tuple[int, ...] = ()
    code: int = 0
    """Of the latest step that ended."""
    problem: str = ""


_Heap = list[tuple[int, int, int]]
"""The priority negated, the turn, and the node."""


class Walk:
    def __init__(self, dag: Dag, *, always_post: bool = False) -> None:
        self.dag, self.edges = dag, Edges(dag)
        self.nodes = [Standing() for _ in dag.nodes]
        self.counts = Counter({Phase.WAITING: len(dag.nodes)})
        self.status = Status.OK
        self.aborted_by: int | None = None
        self.closing = False
        self.exit: int | None = None
        self.submitting: set[int] = set()
        """The nodes whose jobs may or may not be in the queue yet."""
        self._always_post = always_post
        self._open_parents = [len(link.parents) for link in dag.links]
        self._open_links = [len(places) for places in self.edges.above]
        self._spoilt: set[int] = set()
        self._in_category = Counter[str]()
        self._turn = 0
        self._clear_queues()
        for node, declared in enumerate(dag.nodes):
            if declared.done:
                self._move(node, Phase.DONE)
            elif not self._open_links[node] and node != dag.final:
                self._try(node)
        for node, declared in enumerate(dag.nodes):
            if declared.done:
                self._free_children(node)

    def _clear_queues(self) -> None:
        self._ready: dict[Step, _Heap] = {step: [] for step in Step}
        self._parked: defaultdict[str, _Heap] = defaultdict(list)
        self._deferred: list[tuple[float, int]] = []

    def script(self, node: int) -> Script | None:
        """That of the step that the node is at."""
        step, declared = self.nodes[node].step, self.dag.nodes[node]
        return declared.pre if step is Step.PRE else declared.post if step is Step.POST else None

    def having(self, *phases: Phase) -> Iterator[int]:
        return (node for node, standing in enumerate(self.nodes) if standing.phase in phases)

    @property
    def running(self) -> int:
        return sum(self.counts[phase] for phase in _RUNNING.values())

    @property
    def is_stopped(self) -> bool:
        return self.status not in (Status.OK, Status.NODE_FAILED)

    @property
    def is_stuck(self) -> bool:
        """Whether nothing more will happen: before `Closing`, among the ordinary nodes, and after it, at all."""
        if self.closing:
            return self.dag.final is None or self.nodes[self.dag.final].phase in (Phase.DONE, Phase.FAILED)
        return self.is_stopped or not (self.running or self.counts[Phase.READY])

    @property
    def is_drained(self) -> bool:
        """Whether a halt has taken full effect."""
        owed = self._ready[Step.POST] or any(self.nodes[node].step is Step.POST for _, node in self._deferred)
        return not (self.running or owed or self.closing)

    @property
    def wake_at(self) -> float:
        return self._deferred[0][0] if self._deferred else math.inf

    @property
    def verdict(self) -> int:
        """The exit status of the DAG's job, if it ended now. A FINAL node has the last word."""
        if self.closing and self.dag.final is not None:
            return int(self.nodes[self.dag.final].phase is not Phase.DONE)
        if self.aborted_by is not None and (abort := self.dag.nodes[self.aborted_by].abort_on):
            return abort[1] if abort[1] is not None else abort[0] if 0 <= abort[0] <= 255 else 1
        return {Status.OK: 0, Status.RM: 2}.get(self.status, 1)

    def propose(self, now: float, throttles: Throttles, *, idle: int = 0, halted: bool = False) -> Began | None:
        """The caller must go on to `hear` it. `idle` counts the DAG's jobs that are idle or held."""
        if self.closing:
            throttles, halted = Throttles(), False
        elif self.is_stopped:
            return None
        while self.wake_at <= now:
            self._enqueue(heappop(self._deferred)[1])
        if self._ready[Step.POST] and _is_below(self.counts[Phase.POST], throttles.post):
            return Began(heappop(self._ready[Step.POST])[2], Step.POST)
        if halted:
            return None
        if self._ready[Step.PRE] and _is_below(self.counts[Phase.PRE], throttles.pre):
            return Began(heappop(self._ready[Step.PRE])[2], Step.PRE)
        # One submit at a time, so that the jobs reach the queue in order of priority.
        if self.submitting or not (
            _is_below(self.counts[Phase.JOB], throttles.jobs) and _is_below(idle, throttles.idle)
        ):
            return None
        while self._ready[Step.JOB]:
            entry = heappop(self._ready[Step.JOB])
            category = self.dag.nodes[entry[2]].category
            if _is_below(self._in_category[category], self.dag.limits.get(category, 0)):
                return Began(entry[2], Step.JOB)
            heappush(self._parked[category], entry)
        return None

    def hear(self, event: Event) -> None:
        match event:
            case Began(node, step):
                self._move(node, _RUNNING[step])
                if step is Step.JOB:
                    self.submitting.add(node)
                    self._in_category[self.dag.nodes[node].category] += 1
            case events.Queued(node, cluster, size, on_hold):
                self.submitting.discard(node)
                standing = self.nodes[node]
                standing.cluster, standing.size, standing.on_hold = cluster, size, on_hold
            case Ended():
                self._end_step(event)
            case events.Restarted():
                self._clear_queues()  # a replay fills them, and takes nothing out
                for node in self.having(Phase.READY, Phase.PRE, Phase.POST):
                    if not self.closing or node == self.dag.final:
                        self._await(node, self.nodes[node].step)
            case events.Stopped(status):
                self.status = status
            case events.Closing():
                self._close()
            case events.Finished(exit):
                self.exit = exit

    def _move(self, node: int, phase: Phase) -> None:
        self.counts[self.nodes[node].phase] -= 1
        self.counts[phase] += 1
        self.nodes[node].phase = phase

    def _try(self, node: int) -> None:
        standing = self.nodes[node]
        standing.cluster, standing.size, standing.codes, standing.problem = None, 0, (), ""
        self._await(node, Step.PRE if self.dag.nodes[node].pre else Step.JOB)

    def _await(self, node: int, step: Step) -> None:
        self._move(node, Phase.READY)
        self.nodes[node].step = step
        self._enqueue(node)

    def _enqueue(self, node: int) -> None:
        self._turn += 1
        heappush(self._ready[self.nodes[node].step], (-self.dag.nodes[node].priority, self._turn, node))

    def _end_step(self, event: Ended) -> None:
        node, code = event.node, event.code
        standing, declared, script = self.nodes[node], self.dag.nodes[node], self.script(node)
        standing.code, standing.problem = code, event.problem
        if script and script.defer and script.defer[0] == code:
            self._move(node, Phase.READY)
            heappush(self._deferred, (event.time + script.defer[1], node))
        elif standing.step is Step.PRE:
            standing.pre_code, standing.job_code = code, events.SKIPPED
            if code == declared.pre_skip:
                self._succeed(node)
            elif code == 0 and not self._aborts(node):
                self._await(node, Step.JOB)
            elif self._always_post and declared.post and not self._aborts(node):
                self._await(node, Step.POST)
            else:
                self._conclude(node)
        elif standing.step is Step.JOB:
            standing.job_code, standing.codes = code, event.codes
            self.submitting.discard(node)
            self._in_category[declared.category] -= 1
            if parked := self._parked.get(declared.category):
                heappush(self._ready[Step.JOB], heappop(parked))
            self._await(node, Step.POST) if declared.post else self._conclude(node)
        else:
            self._conclude(node)

    def _aborts(self, node: int) -> bool:
        abort = self.dag.nodes[node].abort_on
        return abort is not None and abort[0] == self.nodes[node].code

    def _conclude(self, node: int) -> None:
        standing, declared = self.nodes[node], self.dag.nodes[node]
        if self._aborts(node) and not self.is_stopped:
            self.status, self.aborted_by = Status.ABORT, node
        hopeless = self.is_stopped or standing.code == declared.unless_exit or standing.job_code == events.NOT_SUBMITTED
        if standing.code == 0 and standing.step is not Step.PRE:
            self._succeed(node)
        elif standing.retry < declared.retries and not hopeless:
            standing.retry += 1
            self._try(node)
        else:
            self._fail(node)

    def _succeed(self, node: int) -> None:
        self._move(node, Phase.DONE)
        self._free_children(node)

    def _free_children(self, node: int) -> None:
        for place in self.edges.below[node]:
            self._open_parents[place] -= 1
            for child in () if self._open_parents[place] else self.dag.links[place].children:
                self._open_links[child] -= 1
                if not self._open_links[child] and self.nodes[child].phase is Phase.WAITING:
                    self._try(child)

    def _fail(self, node: int) -> None:
        self._move(node, Phase.FAILED)
        if self.status is Status.OK:
            self.status = Status.NODE_FAILED
        pending = [node]
        for above in pending:
            for place in self.edges.below[above]:
                for child in () if place in self._spoilt else self.dag.links[place].children:
                    if self.nodes[child].phase is Phase.WAITING:
                        self._move(child, Phase.FUTILE)
                        pending.append(child)
                self._spoilt.add(place)

    def _close(self) -> None:
        self.closing = True
        self._clear_queues()
        self.submitting.clear()
        for node in self.having(*_RUNNING.values()):
            self._move(node, Phase.READY)
        if self.dag.final is not None:
            self._try(self.dag.final)


def _is_below(count: int, limit: int) -> bool:
    return not limit or count < limit
