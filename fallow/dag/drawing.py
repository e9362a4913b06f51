"""A walk in words: each node's state, the DAG as a tree, and as DOT."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from fallow.dag import events
from fallow.dag.events import Step
from fallow.dag.tally import JobState, Tally
from fallow.dag.walk import Phase, Walk

_DEEPEST = 20
_PARENTS_NAMED = 3
_MOST_ARROWS = 16
"""A PARENT line that would make more gets a junction."""
_COLOURS = {
    "done": "#b7e4b0",
    "failed": "#f4a6a0",
    "held": "#ffd27f",
    "running": "#a8d1f7",
    "idle": "#e3f0fb",
    "futile": "#dddddd",
}


class View(NamedTuple):
    name: str
    state: str
    """waiting, ready, idle, running, held, done, failed or futile."""
    detail: str
    cluster: int | None
    retry: int


def outcome(walk: Walk, node: int) -> str:
    """How the node's latest step ended."""
    standing = walk.nodes[node]
    if standing.problem:
        return standing.problem
    subject = f"job {standing.cluster}" if standing.step is Step.JOB else f"its {standing.step.value} script"
    if standing.code == events.REMOVED:
        return f"{subject} was removed"
    how = f"was ended by signal {-standing.code}" if standing.code < 0 else f"exited with status {standing.code}"
    return f"{subject} {how}"


def view(walk: Walk, node: int, tallies: Mapping[int, Tally]) -> View:
    """`tallies` is by node."""
    standing, declared = walk.nodes[node], walk.dag.nodes[node]
    state, notes = standing.phase.value, []
    if standing.phase in (Phase.PRE, Phase.POST):
        state, notes = "running", [f"its {standing.step.value} script"]
    elif standing.phase is Phase.JOB and (tally := tallies.get(node)):
        order = (JobState.HELD, JobState.RUNNING, JobState.IDLE)
        state = next((each.value for each in order if tally.counts[each]), "running")
        notes = [f"job {standing.cluster}", f"{len(tally.codes):,} of {tally.size:,} ended" * (tally.size > 1)]
        notes.append(tally.hold_reason * (state == "held"))
    elif standing.phase is Phase.JOB:
        state, notes = "idle", ["being submitted"]
    elif standing.phase is Phase.FAILED:
        notes = [outcome(walk, node)]
    elif standing.phase is Phase.FUTILE:
        notes = ["a node above it failed"]
    elif node == walk.dag.final and standing.phase is Phase.WAITING:
        notes = ["the FINAL node"]
    notes.append(f"retry {standing.retry} of {declared.retries}" * bool(standing.retry))
    notes.append(f"sub-DAG {declared.file}" * declared.subdag)
    return View(declared.name, state, "; ".join(filter(None, notes)), standing.cluster, standing.retry)


def tree(walk: Walk) -> Iterator[tuple[int, str, str]]:
    """Each node once, below the last of its parents: the node, the lines to its left, and its other parents.

    An only child stays in its parent's column, so that a long chain does not drift off the screen.
    """
    order = list(walk.edges.descent())
    children: dict[int | None, list[int]] = {}
    for node, parent in order:
        children.setdefault(parent, []).append(node)
    margins: dict[int, str] = {}
    for node, parent in order:
        if parent is None:
            lead, margins[node] = "", ""
        elif len(children[parent]) == 1 or len(margins[parent]) > 3 * _DEEPEST:
            lead, margins[node] = margins[parent] + "↳ ", margins[parent]
        else:
            is_last = node == children[parent][-1]
            lead = margins[parent] + ("└─ " if is_last else "├─ ")
            margins[node] = margins[parent] + ("   " if is_last else "│  ")
        others = list(islice((each for each in walk.edges.parents(node) if each != parent), _PARENTS_NAMED + 1))
        names = ", ".join(walk.dag.nodes[each].name for each in others[:_PARENTS_NAMED])
        yield node, lead, names + " and more" * (len(others) > _PARENTS_NAMED)


def dot(walk: Walk, tallies: Mapping[int, Tally]) -> Iterator[str]:
    """The lines of a Graphviz file."""
    names = [_escaped(node.name) for node in walk.dag.nodes]
    yield "digraph DAG {"
    yield '    node [shape=box style="rounded,filled" fillcolor=white];'
    for node, name in enumerate(names):
        state = view(walk, node, tallies).state
        yield f'    "{name}" [label="{name}\\n{state}" fillcolor="{_COLOURS.get(state, "white")}"];'
    for place, link in enumerate(walk.dag.links):
        parents, children = [names[node] for node in link.parents], [names[node] for node in link.children]
        arrows = [(parents, children)]
        if len(parents) * len(children) > max(_MOST_ARROWS, len(parents) + len(children)):
            junction = f"junction {place}"  # no node's name has a space
            yield f'    "{junction}" [shape=point];'
            arrows = [(parents, [junction]), ([junction], children)]
        for tails, heads in arrows:
            yield from (f'    "{tail}" -> "{head}";' for tail in tails for head in heads)
    yield "}"


def _escaped(name: str) -> str:
    return name.replace("\\", "\\\\").replace('"', '\\"')
