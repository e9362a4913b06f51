"""`fallow rerun`."""

import click

from fallow.cli import words
from fallow.cli.completion import job_numbers
from fallow.cli.submit import going_on, send, wait_for
from fallow.client import rerunning, wrapping
from fallow.client.advising import Adviser
from fallow.client.naming import job_range
from fallow.client.pool import find_pool, is_passing
from fallow.command import tell
from fallow.submit import Cluster, Submission
from fallow.submit.advice import ALL
from fallow.wire.api import JobRange


@click.command()
@click.argument("jobs", nargs=-1, shell_complete=job_numbers)
@click.option("--failed", is_flag=True, help="Only those that failed, and those that failures left on hold.")
@click.option("--wait", "waits", is_flag=True, help="Wait for the jobs, and exit non-zero unless all succeed.")
def rerun(jobs: tuple[str, ...], failed: bool, waits: bool) -> int:
    """Run jobs that have ended again, as a new cluster.

    Name them as 12, 12.3 or 12.3-7. With only --failed, they are those of your latest cluster with failures.

    They keep their numbers and items. Their programs and inputs are read afresh, but the submit file is not.
    """
    from fallow.cli import attending

    if not jobs and not failed:
        raise click.UsageError("Name the jobs, or give --failed.")
    named, pool = tuple(map(job_range, jobs)), find_pool()
    if not (reruns := rerunning.choose(pool, named, failed=failed) if named else rerunning.latest_failures(pool)):
        tell("None of those jobs has failed." if named else "You have no failed jobs that have not been run again.")
        return 0
    clusters = []
    for each in reruns:
        accepted = send(pool, Adviser(Submission(each.template, [], frozenset({ALL}))), only=each.only)
        clusters.append(Cluster(each.template, accepted.cluster))
        size = words.jobs(each.size)
        print(f"Submitted {size} of cluster {each.cluster} again, as cluster {accepted.cluster}.", flush=True)
        if replaced := rerunning.drop_held(pool, each, accepted.cluster):
            tell(f"They replace {words.jobs(replaced)} on hold, now removed.")
    again = tuple(JobRange(cluster.id) for cluster in clusters)
    if waits and len(clusters) == 1 and clusters[0].template.file == wrapping.MARK:
        with going_on(pool, again):
            return attending.attend(pool, clusters[0])
    if waits:
        return wait_for(pool, again, None)
    for cluster in clusters:
        if is_passing(cluster.spec(0).stdout):
            tell(f"`fallow logs -f {cluster.id}` shows the output.")
    return 0


COMMANDS = (rerun,)
