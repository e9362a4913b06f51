"""`fallow rm`, `hold` and `release`."""

import click

from fallow.cli import words
from fallow.cli.completion import job_numbers
from fallow.client.naming import job_range
from fallow.client.pool import find_pool
from fallow.command import tell
from fallow.wire import api
from fallow.wire.api import Selection, Verb


def _command(name: str, verb: Verb, done: str, summary: str) -> click.Command:
    @click.command(name, help=f"{summary} Name them as 12, 12.3 or 12.3-7.")
    @click.argument("jobs", nargs=-1, shell_complete=job_numbers)
    @click.option("--all", "everything", is_flag=True, help="All of your jobs.")
    @click.option("--reason", default=f"via fallow {name}", help="For the log.")
    def command(jobs: tuple[str, ...], everything: bool, reason: str, from_scratch: bool = False) -> int:
        if bool(jobs) == everything:
            raise click.UsageError("Name the jobs, or give --all.")
        selections = {word: Selection((job_range(word),)) for word in jobs} or {"Your jobs": Selection()}
        pool, changed, status = find_pool(), 0, 0
        for word, selection in selections.items():
            effect = pool.ask(api.ACT, api.Action(Verb.RESTART if from_scratch else verb, selection, reason[:3000]))
            changed += effect.changed
            if not effect.changed and not everything:
                states = " or ".join(state.value for state in effect.unchanged)
                why = "belongs to someone else" if effect.forbidden else f"is {states or 'not in the queue'}"
                tell(f"{word} {why}, so it cannot be {done}.")
                status = 1
        if changed or not status:
            print(f"{done.capitalize()} {words.jobs(changed)}.")
        return status

    if verb is Verb.RELEASE:
        help = "Drop their checkpoints, so that they start from the beginning. This applies to idle jobs too."
        command.params.append(click.Option(["--from-scratch"], is_flag=True, help=help))
    return command


COMMANDS = (
    _command("rm", Verb.REMOVE, "removed", "Remove jobs, stopping those that run."),
    _command("hold", Verb.HOLD, "held", "Keep jobs from running, stopping those that do."),
    _command("release", Verb.RELEASE, "released", "Let held jobs run again."),
)
