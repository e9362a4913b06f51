"""Turns a submit file into a template. All that depends on the moment or the machine is settled here, once."""

import os
import platform
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from fallow.config import detected
from fallow.macros import FileError, MacroTable, Origin, Reader, Statement, located
from fallow.macros.errors import quoted
from fallow.submit import advice, items
from fallow.submit.cluster import Cluster
from fallow.submit.commands import BY_NAME
from fallow.submit.queue import STATEMENT, QueueReader
from fallow.submit.template import Definition, Queue, Template

_COMMAND_LINE = "the command line"


class Submission(NamedTuple):
    template: Template
    warnings: list[str]
    """Each starts with its file and line."""


class _Table(MacroTable):
    """Also keeps the definitions made since the last queue statement."""

    def __init__(self) -> None:
        super().__init__()
        self._recent: dict[str, Definition] = {}

    def define(self, name: str, value: str, origin: Origin) -> None:
        if name.lower() == "queue":
            raise FileError(origin, f"`queue` takes no equals sign. Write {quoted(f'queue {value}'.strip())}.")
        if not items.is_text(name + value):
            raise FileError(origin, f"{name + ' = ' + value[:200]!a} is not UTF-8 text. Write it in UTF-8.")
        name = f"MY.{name[1:]}" if name.startswith("+") else name
        super().define(name, value, origin)
        self._recent[name.lower()] = Definition(name, self.lookup(name) or "", *origin)

    def take_recent(self) -> tuple[Definition, ...]:
        recent, self._recent = self._recent, {}
        return tuple(recent.values())


def read_submit(
    path: str,
    *,
    folder: Path,
    environ: Mapping[str, str],
    defines: Sequence[str] = (),
    appends: Sequence[str] = (),
    queue: str | None = None,
    batch_name: str | None = None,
    domain: str | None = None,
) -> Submission:
    """`path` "-" is standard input. `defines` are read before the file, and `appends` before each queue statement.

    Most mistakes in the jobs themselves are found later, by `Cluster.check`.
    """
    folder = folder.absolute()
    file = items.STANDARD_INPUT if path == "-" else path
    if not items.is_text(str(folder / path)):
        raise FileError(Origin(ascii(str(folder / path)), 0), "this path is not UTF-8 text. Rename the file or folder.")
    table = _Table()
    for name, value in _automatic("" if path == "-" else path).items():
        table.define(name, items.literal(value), advice.AUTOMATIC_ORIGIN)
    reader = Reader(table, folder, environ)
    queue_reader = QueueReader(table, folder, environ, reader.warnings)
    appends, queue = _take_queue(appends, queue)
    _read_options(reader, defines)

    queues: list[Queue] = []
    lines = reader.read_text(items.read_standard_input(), file) if path == "-" else reader.read_file(Path(path))
    for statement, text in _queue_statements(lines, queue, file, reader.warnings):
        _read_options(reader, appends)
        if batch_name is not None:
            table.define("batch_name", batch_name, Origin(_COMMAND_LINE, 0))
        with located(statement.origin):
            queues.append(queue_reader.read(text, statement, table.take_recent()))

    template = Template(
        folder=str(folder),
        file=file,
        opsys=detected.opsys(),
        arch=detected.arch(),
        domain=domain or platform.node(),
        seed=int.from_bytes(os.urandom(7)),
        queues=tuple(queues),
    )
    warnings = [*reader.warnings, *advice.warnings(template, reader.names | queue_reader.names, table.take_recent())]
    template = replace(template, environ=_environ_needed(template, environ, warnings))
    return Submission(template, list(dict.fromkeys(warnings)))


def _automatic(submit_file: str) -> dict[str, str]:
    now = time.time()
    year, month, day = time.strftime("%Y %m %d", time.localtime(now)).split()
    detectors = detected.detectors("SUBMIT", {})
    return {
        "SUBMIT_FILE": submit_file,
        "SUBMIT_TIME": str(int(now)),
        "YEAR": year,
        "MONTH": month,
        "DAY": day,
        **{name: "1" if detectors[name]() else "0" for name in ("IsLinux", "IsWindows")},
        **{name: str(detectors[name]()) for name in ("ARCH", "OPSYS", "OPSYSANDVER", "OPSYSMAJORVER", "OPSYSVER")},
    }


def _take_queue(appends: Sequence[str], queue: str | None) -> tuple[list[str], str | None]:
    """`-append "queue 3"` means `-queue 3`."""
    others = []
    for line in appends:
        if not (found := STATEMENT.fullmatch(line.strip())):
            others.append(line)
        elif queue is None:
            queue = found[1]
        else:
            raise FileError(Origin(_COMMAND_LINE, 0), "there are two queue statements here. Give only one.")
    return others, queue


def _read_options(reader: Reader, lines: Sequence[str]) -> None:
    # One at a time, so that a backslash at the end of one does not swallow the next.
    for line in lines:
        for statement in reader.read_text(line, _COMMAND_LINE):
            raise _not_understood(statement)


def _queue_statements(
    lines: Iterator[Statement], queue: str | None, file: str, warnings: list[str]
) -> Iterator[tuple[Statement, str]]:
    seen = False
    for statement in lines:
        found = STATEMENT.fullmatch(statement.text)
        if not found:
            raise _not_understood(statement)
        if queue is not None:
            raise FileError(statement.origin, "the command line has a queue statement too. Remove one of the two.")
        seen = True
        yield statement, found[1]
    if queue is not None:
        yield Statement(queue, Origin(_COMMAND_LINE, 0), iter(())), queue
    elif not seen:
        warnings.append(
            f"{file}: there is no queue statement, so one job is queued. Add the line `queue` at the end; "
            "if it is there, remove the backslash from the end of the line above it."
        )
        yield Statement("", Origin(file, 0), iter(())), ""


def _not_understood(statement: Statement) -> FileError:
    return FileError(statement.origin, f"{quoted(statement.text)} is not understood. {advice.rewrite(statement.text)}")


def _environ_needed(template: Template, environ: Mapping[str, str], warnings: list[str]) -> dict[str, str]:
    """Only what the jobs ask for, because an environment holds secrets and the template goes to the manager."""
    if not any(map(_mentions_environ, template.queues)):
        return {}
    needed: set[str] = set()
    unreadable = {name for name, value in environ.items() if not items.is_text(name + value)}
    usable = {name: "" if name in unreadable else value for name, value in environ.items()}
    cluster = Cluster(replace(template, environ=usable), 1)
    for plan in cluster.plans():
        used, copied = plan.environ_used(), plan.environ_copied()
        if names := used & unreadable:
            raise FileError(plan.scope.origin(), f"the variable {min(names)!a} is not UTF-8 text. Set it in UTF-8.")
        for name in sorted(copied & unreadable):
            warnings.append(f"{plan.scope.origin('getenv')}: getenv leaves out {name!a}, which is not UTF-8 text.")
        needed |= used | (copied - unreadable)
    return {name: value for name, value in usable.items() if name in needed}


def _mentions_environ(queue: Queue) -> bool:
    names = (*queue.variables, *(definition.name for definition in queue.definitions))
    return (
        any(BY_NAME.get(name.lower()) is BY_NAME["getenv"] for name in names)
        or any("$ENV(" in definition.value for definition in queue.definitions)
        or b"$ENV(" in queue.rows
    )
