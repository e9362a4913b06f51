"""`fallow machines`."""

import click

COMMANDS: tuple[click.Command, ...] = ()
