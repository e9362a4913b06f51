"""Gathers the subcommands. Each imports what it needs when it runs, since start-up time is felt on every command."""

import click

from fallow.cli import control, dag, dashboard, lint, listings, logs, machines, pools, share, submit, why
from fallow.command import run_group

_TOPICS = (submit, lint, dag, listings, why, logs, control, share, machines, dashboard, pools)

fallow = click.version_option(package_name="fallow")(
    click.Group(
        "fallow",
        help="Run batch jobs on machines that nobody is using.",
        commands=[command for topic in _TOPICS for command in topic.COMMANDS],
    )
)


def main() -> int:
    return run_group(fallow)
