"""`fallow dashboard`."""

import re

import click

from fallow.cli.completion import job_numbers
from fallow.client.pool import find_pool
from fallow.command import one_line, tell
from fallow.wire.api import Nothing


@click.command()
@click.argument("job", required=False, shell_complete=job_numbers)
@click.option("--open", "opens", is_flag=True, help="Also open the link in your browser.")
def dashboard(job: str | None, opens: bool) -> None:
    """Print a link that signs you in to the pool's dashboard, at the page of JOB (12 or 12.3) if you name one."""
    import webbrowser

    from fallow.wire.dashboard import LINK

    if job is not None and not re.fullmatch(r"[0-9]{1,15}(\.[0-9]{1,15})?", job):
        raise click.UsageError("Name a cluster, as in 12, or a job, as in 12.3.")
    pool = find_pool()
    link = pool.ask(LINK, Nothing())
    address = one_line(f"https://{pool.login.address}{link.path}") + (f"&to=/jobs/{job}" if job else "")
    print(address, flush=True)
    tell(f"This link signs you in as {pool.login.user}. It works once, within {link.lasts // 60} minutes.")
    if link.fingerprint:
        tell(f"Your browser will warn of the certificate. The right one's SHA-256 fingerprint is\n{link.fingerprint}")
    if opens and not webbrowser.open(address):
        tell("No browser could be opened here. Paste the link into one.")


COMMANDS = (dashboard,)
