"""`fallow logs`."""

import click

COMMANDS: tuple[click.Command, ...] = ()
