"""Gathers the subcommands. Each imports what it needs when it runs, since start-up time is felt on every command."""

import click

from fallow.cli import control, lint, listings, pools, submit
from fallow.command import run_group

fallow = click.version_option(package_name="fallow")(
    click.Group(
        "fallow",
        help="Run batch jobs on machines that nobody is using.",
        commands=[*submit.COMMANDS, *lint.COMMANDS, *listings.COMMANDS, *control.COMMANDS, *pools.COMMANDS],
    )
)


def main() -> int:
    return run_group(fallow)
