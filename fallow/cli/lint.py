"""`fallow lint`."""

from functools import partial

import click

from fallow.cli.submit import file_options, read_file


@click.command()
@click.argument("file", required=False, type=click.Path(readable=False))
@file_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--rules", is_flag=True, help="List the rules instead.")
def lint(
    file: str | None,
    definitions: tuple[str, ...],
    appends: tuple[str, ...],
    silence: tuple[str, ...],
    as_json: bool,
    rules: bool,
) -> int:
    """Give advice on a submit file, and queue nothing.

    Exits 1 if there is advice, and 2 if a submit would be refused.
    """
    from fallow.client import linting

    if rules:
        return linting.list_rules(as_json=as_json)
    if file is None:
        raise click.UsageError("Name a submit file, or - for standard input.")
    return linting.lint(partial(read_file, file, definitions, appends), silence, as_json=as_json)


COMMANDS = (lint,)
