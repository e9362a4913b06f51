"""`fallow dag`."""

import click

COMMANDS: tuple[click.Command, ...] = ()
