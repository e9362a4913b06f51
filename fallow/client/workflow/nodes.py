"""Reads a node's submit description, with the macros and attributes that its DAG gives it."""

import os
import re
from collections.abc import Iterator
from itertools import islice

from fallow.classad import unparse
from fallow.client.workflow.options import Files, Options
from fallow.dag.graph import Node
from fallow.dag.walk import Phase, Walk
from fallow.submit import Submission, advice, read_submit
from fallow.submit.advice import Advice
from fallow.submit.items import literal
from fallow.submit.reading import COMMAND_LINE

_MOST_PARENTS = 200


class NodeReader:
    def __init__(self, walk: Walk, files: Files, options: Options, cluster: int, domain: str) -> None:
        self._walk, self._files, self._options, self._cluster, self._domain = walk, files, options, cluster, domain
        self._proofread: set[tuple[object, ...]] = set()
        self.batch_name = options.batch_name or f"{os.path.basename(files.name)}+{cluster}"

    def likeness(self, node: int) -> tuple[object, ...]:
        """What nodes have in common if they would get the same advice."""
        declared = self._walk.dag.nodes[node]
        names = (name for name, _ in (*declared.prepended, *declared.appended))
        return (declared.folder, declared.file, declared.description, *names)

    def read(self, node: int) -> Submission:
        """Its advice is only what has not been given for an earlier node, and is not silenced."""
        declared, dag = self._walk.dag.nodes[node], self._walk.dag
        inline = None if declared.description is None else dag.descriptions[declared.description]
        is_new = not declared.subdag and self.likeness(node) not in self._proofread
        submission = read_submit(
            inline.origin.file if inline else declared.file + ".condor.sub" * declared.subdag,
            text=inline.text if inline else None,
            first_line=inline.origin.line + 1 if inline else 1,
            folder=self._files.folder / declared.folder,
            environ=os.environ,
            defines=[*self._macros(node, proofread=is_new), *map(_definition, declared.prepended)],
            appends=[*map(_definition, declared.appended), *self._attributes(node)],
            domain=self._domain,
            proofread=is_new,
        )
        self._proofread.add(self.likeness(node))
        return submission._replace(advice=list(self._heeded(submission, node)) if is_new else [])

    def _heeded(self, submission: Submission, node: int) -> Iterator[Advice]:
        for each in submission.advice:
            is_ours = each.origin.file == COMMAND_LINE.file
            is_expected = (is_ours and each.rule is advice.UNUSED_MACRO) or each.rule is advice.NO_QUEUE
            if not is_expected and submission.silenced.isdisjoint((each.rule.name, advice.ALL)):
                yield each._replace(origin=self._walk.dag.nodes[node].origin) if is_ours else each

    def _parent_names(self, node: int) -> str:
        parents = list(islice(self._walk.edges.parents(node), _MOST_PARENTS + 1))
        return ",".join(self._walk.dag.nodes[each].name for each in parents) if len(parents) <= _MOST_PARENTS else ""

    def _macros(self, node: int, *, proofread: bool) -> list[str]:
        walk = self._walk
        values = {
            "JOB": walk.dag.nodes[node].name,
            "RETRY": walk.nodes[node].retry,
            "DAGManJobId": self._cluster,
            "DAG_STATUS": walk.status.value,
            "FAILED_COUNT": walk.counts[Phase.FAILED],
            "DAG_PARENT_NAMES": self._parent_names(node),
        }
        if priority := walk.dag.nodes[node].priority + self._options.priority:
            values["priority"] = priority
        lines = [_definition((name, literal(str(value)))) for name, value in values.items()]
        # Looking at a macro counts as a use, so proofreading does not take these for misspelt commands.
        return lines + [f"if defined {name}\nendif" for name in values if proofread]

    def _attributes(self, node: int) -> list[str]:
        values = {
            "MY.DAGManJobId": str(self._cluster),
            "MY.DAGNodeName": unparse(self._walk.dag.nodes[node].name),
            "MY.DAGManNodeRetry": str(self._walk.nodes[node].retry),
            "MY.DAGParentNodeNames": unparse(self._parent_names(node)),
            "batch_name": self.batch_name,
            "dagman_log": str(self._files.nodes_log),
            **({"notification": "never"} if self._options.no_mail else {}),
        }
        return [_definition((name, literal(value))) for name, value in values.items()]


def explain(error: Exception, node: Node) -> str:
    """To the reader of submit files, VARS are a command line."""
    return re.sub(rf"^{COMMAND_LINE.file}(, line \d+)?", lambda _: f"the VARS of {node.name}", str(error))


def _definition(pair: tuple[str, str]) -> str:
    """An empty macro keeps a last backslash from continuing the line."""
    name, value = pair
    return f"{name} = {value}" + "$()" * value.rstrip().endswith("\\")
