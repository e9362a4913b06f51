"""`fallow dashboard`."""

import click

COMMANDS: tuple[click.Command, ...] = ()
