"""A DAG as it was read. The journal of its run stores it, so fields may only be added, with defaults."""

from collections.abc import Iterator

from msgspec import Struct

from fallow.macros import FileError, Origin

_CYCLE_SHOWN = 12


class Script(Struct, frozen=True, omit_defaults=True):
    program: str
    arguments: tuple[str, ...] = ()
    defer: tuple[int, int] | None = None
    """The status by which it asks to be run again, and after how many seconds."""
    debug: tuple[str, str] | None = None
    """The file that takes its output, and STDOUT, STDERR or ALL."""


class Description(Struct, frozen=True):
    """A submit description that is written in the DAG file."""

    text: str
    origin: Origin
    """Of the line before its first."""


class Node(Struct, omit_defaults=True):
    name: str
    """With the names of its splices in front, as in `left+fit`."""
    file: str
    """The submit file or, for a sub-DAG, the DAG file. It starts from `folder`."""
    origin: Origin
    folder: str = ""
    description: int | None = None
    """Stands in for the file: a place in `Dag.descriptions`."""
    subdag: bool = False
    noop: bool = False
    done: bool = False
    prepended: tuple[tuple[str, str], ...] = ()
    appended: tuple[tuple[str, str], ...] = ()
    pre: Script | None = None
    post: Script | None = None
    hold: Script | None = None
    pre_skip: int | None = None
    retries: int = 0
    unless_exit: int | None = None
    abort_on: tuple[int, int | None] | None = None
    """The node's status that aborts the DAG, and the DAG's own then, if it is another."""
    priority: int = 0
    category: str = ""


class Link(Struct, frozen=True, array_like=True):
    """One PARENT line. It is kept whole, so n parents of m children cost n + m."""

    parents: tuple[int, ...]
    children: tuple[int, ...]
    origin: Origin


class Dot(Struct, frozen=True):
    path: str
    update: bool = False


class StatusFile(Struct, frozen=True):
    path: str
    interval: int = 60
    always: bool = False
    """It is written again even if nothing has changed."""


class Dag(Struct, omit_defaults=True):
    nodes: list[Node] = []
    links: list[Link] = []
    descriptions: list[Description] = []
    limits: dict[str, int] = {}
    """MAXJOBS, by category."""
    final: int | None = None
    dot: Dot | None = None
    status_file: StatusFile | None = None
    config: str | None = None
    attributes: list[str] = []
    """`name = value`, for the ad of the DAG's own job."""
    getenv: list[str] = []
    environment: dict[str, str] = {}


class Edges:
    """For each node, the places in `Dag.links` of the links above it and below it."""

    def __init__(self, dag: Dag) -> None:
        self._dag = dag
        self.above: list[list[int]] = [[] for _ in dag.nodes]
        self.below: list[list[int]] = [[] for _ in dag.nodes]
        for place, link in enumerate(dag.links):
            for parent in link.parents:
                self.below[parent].append(place)
            for child in link.children:
                self.above[child].append(place)

    def parents(self, node: int) -> Iterator[int]:
        seen = set()
        for place in self.above[node]:
            for parent in self._dag.links[place].parents:
                if parent not in seen:
                    seen.add(parent)
                    yield parent

    def descent(self) -> Iterator[tuple[int, int | None]]:
        """Depth first, each node after all its parents, with the last of them. It stops short of a cycle."""
        links = self._dag.links
        open_parents = [len(link.parents) for link in links]
        open_links = [len(places) for places in self.above]
        stack: list[tuple[int, int | None]] = [(node, None) for node, count in enumerate(open_links) if not count]
        stack.reverse()
        while stack:
            node, parent = stack.pop()
            yield node, parent
            freed = []
            for place in self.below[node]:
                open_parents[place] -= 1
                for child in () if open_parents[place] else links[place].children:
                    open_links[child] -= 1
                    if not open_links[child]:
                        freed.append(child)
            stack += ((child, node) for child in sorted(freed, reverse=True))


def refuse_cycles(dag: Dag) -> None:
    edges = Edges(dag)
    stuck = set(range(len(dag.nodes))).difference(node for node, _ in edges.descent())
    if not stuck:
        return
    # Every stuck node has a stuck parent, so going upwards must come round.
    culprits = [next((parent for parent in link.parents if parent in stuck), None) for link in dag.links]
    node, path = min(stuck), dict[int, int]()
    while node not in path:
        place, parent = next((at, above) for at in edges.above[node] if (above := culprits[at]) is not None)
        path[node], node = place, parent
    cycle = list(path)[list(path).index(node) :][::-1]
    closing = max(range(len(cycle)), key=lambda at: path[cycle[at]])
    names = [dag.nodes[each].name for each in (*cycle[closing:], *cycle[: closing + 1])]
    if len(names) > _CYCLE_SHOWN:
        names[_CYCLE_SHOWN - 4 : -3] = [f"({len(names) - _CYCLE_SHOWN + 1:,} more)"]
    raise FileError(
        dag.links[path[cycle[closing]]].origin,
        f"this closes a cycle: {' -> '.join(names)}. No node in it could ever start. Remove one of its dependencies.",
    )
