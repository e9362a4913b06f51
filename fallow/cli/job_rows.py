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


def last_cells(job: JobView) -> tuple[str, str]:
    command = words.command(job)
    return command if len(command) <= 40 else command[:37] + "...", words.detail(job)


def queue_text(jobs: Sequence[JobView], clusters: Sequence[ClusterView]) -> str:
    rows = ((job.id, job.owner, words.state(job), words.span(job.run_time), *last_cells(job)) for job in jobs)
    table = words.table(("JOB", "OWNER", "STATE", "RAN", "COMMAND", "DETAIL"), rows)
    is_cut = len(jobs) < sum(sum(cluster.tally.values()) for cluster in clusters)
    return f"{table}\n\n{words.total(clusters)}" + f" {len(jobs):,} are shown: use --limit, or name a cluster." * is_cut
