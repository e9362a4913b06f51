"""`fallow share`."""

import click

COMMANDS: tuple[click.Command, ...] = ()
