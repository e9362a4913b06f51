"""Progress, on standard error."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from fallow.command import tell

_QUIET_TIME = 10.0


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[float, float, str], None]]:
    """On a terminal, a bar that appears at the first call. Elsewhere, a line now and then."""
    if not sys.stderr.isatty():
        last, said = time.monotonic(), ""

        def say(done: float, total: float, text: str) -> None:
            nonlocal last, said
            if text != said and time.monotonic() - last > _QUIET_TIME:
                last, said = time.monotonic(), text
                tell(f"{done / total:.0%} {text}")

        yield say
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = BarColumn(24), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=Console(stderr=True), transient=True)
    task = bar.add_task("")

    def show(done: float, total: float, text: str) -> None:
        bar.update(task, completed=done, total=total, description=text)
        bar.start()

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
