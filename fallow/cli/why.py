"""`fallow why`."""

import click

COMMANDS: tuple[click.Command, ...] = ()
