"""`fallow why`."""

import click
import msgspec
from msgspec.structs import replace

from fallow.cli import words
from fallow.cli.completion import job_numbers
from fallow.client.naming import selection_of
from fallow.client.pool import find_pool
from fallow.command import tell
from fallow.errors import FallowError
from fallow.reasons import as_text, explain
from fallow.wire.jobs import IN_QUEUE
from fallow.wire.why import WHY, Ask, Why


@click.command()
@click.argument("jobs", nargs=-1, shell_complete=job_numbers)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
def why(jobs: tuple[str, ...], as_json: bool) -> None:
    """Say why your jobs are waiting, paused or held, or those named: 12, 12.3, 12.3-7 or a user."""
    selection = selection_of(jobs)
    reasons = find_pool().ask(WHY, Ask(selection if selection.jobs else replace(selection, states=IN_QUEUE)))
    if selection.jobs and not reasons.whys:
        raise FallowError(f"There is no job {' or '.join(jobs)}. `fallow queue` and `fallow history` list yours.")
    if as_json:
        words.print_json(map(_as_data, reasons.whys))
    elif reasons.whys:
        print("\n\n".join(map(as_text, reasons.whys)))
    else:
        tell("No such jobs are in the queue." if jobs else "The queue has no jobs of yours.")
    if reasons.others:
        tell(f"This leaves out {words.jobs(reasons.others)}. Name a cluster or a job to hear about it.")


def _as_data(why: Why) -> dict[str, object]:
    analysis = why.analysis
    return {
        "id": why.job.id,
        "owner": why.job.owner,
        "situation": why.situation.value,
        "jobs": why.jobs,
        "alike": why.alike,
        "reason": explain(why)[0].text,
        "text": [line for text, points in explain(why) for line in (text, *points)],
        **{
            name: msgspec.to_builtins(value)
            for name, value in (
                ("machines", analysis.groups if analysis else ()),
                ("conditions", analysis.conditions if analysis else ()),
                ("remedies", analysis.remedies if analysis else ()),
                ("ahead", why.line),
            )
        },
    }


COMMANDS = (why,)
