"""Jobs as the rows of a table."""

from collections.abc import Sequence

from msgspec.structs import replace

from fallow.cli import words
from fallow.client.pool import Pool
from fallow.wire.api import ClusterView, JobView, Query, Selection
from fallow.wire.jobs import IN_QUEUE, State

SHOWN = 40


def most_telling(pool: Pool, selection: Selection, limit: int) -> list[JobView]:
    """Idle jobs get what room is left."""
    jobs = list(pool.jobs(Query(replace(selection, states=IN_QUEUE - {State.IDLE})), limit))
    jobs += pool.jobs(Query(replace(selection, states=frozenset({State.IDLE}))), limit - len(jobs))
    return sorted({job.id: job for job in jobs}.values(), key=lambda job: (job.cluster, job.proc))


def last_cells(job: JobView, nodes: tuple[int, int] | None = None) -> tuple[str, str]:
    """`nodes` are a DAG's own figures."""
    command = f"{job.node}: " * bool(job.node) + words.command(job)
    details = nodes and f"{nodes[0]:,} of {nodes[1]:,} nodes done", job.dag and f"in DAG {job.dag}", words.detail(job)
    return command if len(command) <= 40 else command[:37] + "...", ", ".join(each for each in details if each)


def queue_text(jobs: Sequence[JobView], clusters: Sequence[ClusterView]) -> str:
    nodes = {cluster.cluster: cluster.nodes for cluster in clusters}
    rows = (
        (job.id, job.owner, words.state(job), words.span(job.run_time), *last_cells(job, nodes.get(job.cluster)))
        for job in jobs
    )
    table = words.table(("JOB", "OWNER", "STATE", "RAN", "COMMAND", "DETAIL"), rows)
    is_cut = len(jobs) < sum(sum(cluster.tally.values()) for cluster in clusters)
    return f"{table}\n\n{words.total(clusters)}" + f" {len(jobs):,} are shown: use --limit, or name a cluster." * is_cut
