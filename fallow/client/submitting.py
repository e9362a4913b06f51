"""A submit, from the command's side: the file is read here, where its folder and its environment are."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from fallow.client.courier.calling import Accepted, Sent, Submit
from fallow.client.pool import Pool
from fallow.command import tell
from fallow.config import load, settings
from fallow.errors import FallowError
from fallow.submit import Template, read_submit


def read(
    path: str,
    *,
    defines: Sequence[str] = (),
    appends: Sequence[str] = (),
    queue: str | None = None,
    batch_name: str | None = None,
) -> Template:
    """Warnings go to standard error."""
    try:
        folder = Path.cwd()
    except FileNotFoundError as error:
        raise FallowError("The current folder has been deleted. Change to one that exists.") from error
    template, warnings = read_submit(
        path,
        folder=folder,
        environ=os.environ,
        defines=defines,
        appends=appends,
        queue=queue,
        batch_name=batch_name,
        domain=load().get(settings.FILESYSTEM_DOMAIN),
    )
    for warning in warnings:
        tell(f"WARNING: {warning}")
    return template


def submit(pool: Pool, template: Template, on_progress: Callable[[Sent], None] = lambda sent: None) -> Accepted:
    return pool.courier.call(Submit(os.urandom(16).hex(), template), on_progress)
