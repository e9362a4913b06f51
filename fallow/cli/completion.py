"""`fallow completion`, and what Tab offers for a job."""

import contextlib
import os
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

import click

from fallow.command import one_line
from fallow.errors import FallowError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_OFFERED = 30


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete commands and jobs.

    \b
    In ~/.bashrc:                   eval "$(fallow completion bash)"
    In ~/.zshrc, after compinit:    eval "$(fallow completion zsh)"
    In ~/.config/fish/config.fish:  fallow completion fish | source
    """
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "fallow", "_FALLOW_COMPLETE", f"{shell}_source")


def job_numbers(context: click.Context, parameter: click.Parameter, typed: str) -> "list[CompletionItem]":
    """From this machine's records of submits, so that Tab never waits for a pool, and never starts one."""
    from click.shell_completion import CompletionItem

    with contextlib.suppress(FallowError, OSError):
        offers = _offers(typed, ended=context.command.name not in ("queue", "rm", "hold", "release"))
        return [CompletionItem(name, help=about) for name, about in islice(offers, _OFFERED)]
    return []


def _offers(typed: str, ended: bool) -> Iterator[tuple[str, str | None]]:
    from fallow.client import wrapping
    from fallow.client.pool import own_records
    from fallow.submit import Cluster

    records, (cluster, dot, proc) = own_records(), typed.partition(".")
    for number in records.numbers(ended=ended):
        if (str(number) == cluster if dot else str(number).startswith(cluster)) and (record := records.read(number)):
            jobs = Cluster(record.template, number)
            if dot:
                yield from ((f"{number}.{each}", None) for each in _starting_with(proc, jobs.size))
            else:
                name = os.path.basename(jobs.template.file)
                if name == wrapping.MARK:
                    name = " ".join(wrapping.as_given((jobs.spec(0).executable, *jobs.spec(0).arguments)))[:60]
                yield str(number), one_line(str(jobs.ad(0).get("JobBatchName") or name))


def _starting_with(digits: str, size: int) -> Iterator[int]:
    """The numbers below `size` that start with these digits."""
    if not digits:
        yield from range(size)
    elif digits.isdecimal() and len(digits) < 10 and digits == str(start := int(digits)):
        for scale in (10**power for power in range(len(str(size)) if start else 1)):
            yield from range(start * scale, min((start + 1) * scale, size))


COMMANDS = (completion,)
