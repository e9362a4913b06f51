"""`fallow queue --watch`: redrawn on a terminal, and elsewhere printed again whenever it has changed."""

import contextlib
import shutil
import sys
import time
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from fallow.cli import job_rows, words
from fallow.client import waiting
from fallow.client.pool import Pool
from fallow.client.remote import UnreachableError
from fallow.wire import api
from fallow.wire.api import JobRange, Selection

_EVERY = 1.0
_ROUND_THE_ROWS = 5
_SILENT = "The manager does not answer."


def watch_queue(pool: Pool, selection: Selection, limit: int | None) -> None:
    seen: set[int] = set()
    with (_redrawing if sys.stdout.isatty() else _printing)() as show:
        for clusters in waiting.watch(pool, selection, _EVERY):
            if clusters is None:
                show(_SILENT, _SILENT)
                continue
            seen.update(cluster.cluster for cluster in clusters)
            if waiting.is_settled(clusters):
                break
            room = max(shutil.get_terminal_size((0, job_rows.SHOWN + _ROUND_THE_ROWS)).lines - _ROUND_THE_ROWS, 1)
            with contextlib.suppress(UnreachableError):
                jobs = job_rows.most_telling(pool, selection, limit or room)
                timeless = job_rows.queue_text([replace(job, run_time=0) for job in jobs], clusters)
                show(job_rows.queue_text(jobs, clusters), timeless)
    if clusters:
        print(job_rows.queue_text(job_rows.most_telling(pool, selection, limit or job_rows.SHOWN), clusters))
    named = tuple(each for each in selection.jobs if each.cluster in seen)
    named += tuple(map(JobRange, sorted(seen.difference(each.cluster for each in named))))
    if named and (ended := pool.ask(api.SUMMARY, Selection(named)).clusters) != clusters:
        print(f"In all, {words.total(ended)}")


@contextlib.contextmanager
def _printing() -> Iterator[Callable[[str, str], None]]:
    last = ""

    def show(text: str, gist: str) -> None:
        nonlocal last
        if last != (last := gist):
            print(time.strftime("%H:%M:%S"), text, "", sep="\n", flush=True)

    yield show


@contextlib.contextmanager
def _redrawing() -> Iterator[Callable[[str, str], None]]:
    from rich.live import Live
    from rich.text import Text

    with Live(auto_refresh=False, transient=True) as live:
        yield lambda text, gist: live.update(Text(text, no_wrap=True, overflow="ellipsis"), refresh=True)
