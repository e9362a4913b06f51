"""Rescue files, which say which nodes an earlier run has done."""

import time

from fallow.dag.graph import Dag
from fallow.dag.properties import PROPERTIES
from fallow.dag.syntax import Words, statements
from fallow.dag.walk import Phase, Walk
from fallow.macros import FileError
from fallow.macros.errors import quoted


def rescue_text(walk: Walk, files: str, now: float) -> str:
    """It has no RETRY lines, so that a count that is changed in the DAG file takes effect."""
    nodes = walk.dag.nodes
    done = [nodes[node].name for node in walk.having(Phase.DONE) if node != walk.dag.final]
    failed = [nodes[node].name for node in walk.having(Phase.FAILED)]
    lines = [
        "# Rescue DAG file, created after running",
        f"#   the {' '.join(files.splitlines())} DAG file",
        time.strftime("# Created %m/%d/%Y %H:%M:%S UTC", time.gmtime(now)),
        "# Rescue DAG version: 2.0.1 (partial)",
        "#",
        f"# Total number of Nodes: {len(nodes)}",
        f"# Nodes premarked DONE: {len(done)}",
        f"# Nodes that failed: {len(failed)}",
        f"#   {','.join([*failed, '<ENDLIST>'])}",
        "",
        *(f"DONE {name}" for name in done),
    ]
    return "\n".join(lines) + "\n"


def apply_rescue(dag: Dag, text: str, name: str) -> list[str]:
    """Mark the nodes, and return warnings."""
    nodes = {node.name: node for place, node in enumerate(dag.nodes) if place != dag.final}
    warnings = []
    for statement in statements(text, name):
        if statement.keyword not in ("DONE", "RETRY"):
            raise FileError(statement.origin, "a rescue file has only DONE and RETRY lines. Put this in the DAG file.")
        node, change = PROPERTIES[statement.keyword](words := Words(statement), "")
        words.finish()
        if node in nodes:
            change(nodes[node])
        else:
            warnings.append(f"{statement.origin}: the DAG no longer has a node {quoted(node)}, so this is ignored.")
    return warnings
