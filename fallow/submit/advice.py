"""Warnings about a submit file that can be queued, but probably does not say what its writer meant."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from fallow.macros import MacroError, Origin
from fallow.macros.errors import quoted
from fallow.macros.syntax import parse
from fallow.submit import commands
from fallow.submit.commands import BY_NAME, Command
from fallow.submit.misreadings import doubt_about_rows
from fallow.submit.scope import AUTOMATIC
from fallow.submit.template import Definition, Queue, Template
from fallow.submit.values import RETRY_SIZES, nearest
from fallow.submit.variation import Mention, walk

AUTOMATIC_ORIGIN = Origin("an automatic macro", 0)

_MAX_WARNINGS = 100
_PATHS = ("output", "error", "log")
_SMALLEST_PLAUSIBLE = {"request_memory": (16, "MiB"), "request_disk": (128, "KiB")}
_BEHIND_ATTRIBUTE = {each.attribute.lower(): each.name for each in reversed(commands.COMMANDS) if each.field}
_MATCH_TIME = "Fallow does not fill in $$() from the machine yet, so the job gets it as written."


def rewrite(line: str) -> str:
    """How to write a line that is neither a definition nor a queue statement."""
    name, equals, value = line.partition("=")
    if equals and (joined := "_".join(re.split(r"[\s-]+", name.strip()))).lower() in BY_NAME:
        return f"Write {quoted(f'{joined} = {value.strip()}')}."
    first, *rest = re.split(r"[\s:]+", line, maxsplit=1)
    if first.lower() in BY_NAME:
        return f"Write {quoted(f'{first} = ' + ''.join(rest))}."
    if nearest(first, ["queue"]):
        return "Did you mean `queue`?"
    return "Write `name = value`, with no spaces in the name, or start the line with # to make it a comment."


def warnings(template: Template, used: set[str], after_last: Sequence[Definition]) -> list[str]:
    """`used` holds the macros that were looked up while the file was being read."""
    found: dict[str, str] = {}
    for subject, origin, message in _Review(template, used).findings(after_last):
        found.setdefault(subject, f"{origin}: {message}")
        if len(found) == _MAX_WARNINGS:
            break
    return list(found.values())


_Finding = tuple[str, Origin, str]
"""What it is about, so that it is said once; where; and what to say."""


class _Review:
    def __init__(self, template: Template, used: set[str]) -> None:
        self._queues = template.queues
        self._definitions = [definition for queue in template.queues for definition in queue.definitions]
        self._defined = {definition.name.lower() for definition in self._definitions}
        self._defined.update(name.lower() for queue in template.queues for name in queue.variables)
        self._used = set(used)
        self._fragments: set[tuple[str, ...]] = set()
        """For each name that is made by macros, its literal pieces."""
        self._undefined: dict[str, Origin] = {}
        for definition in self._definitions:
            self._note_uses(definition.value, Origin(definition.file, definition.line))
        for queue in template.queues:
            for row in io.BytesIO(queue.rows if b"$" in queue.rows else b""):
                self._note_uses(row.decode(), Origin(queue.file, queue.line))

    def _note_uses(self, text: str, origin: Origin) -> None:
        if "$" not in text:
            return
        with suppress(MacroError):  # reported, with more to go on, when a job is made
            for found in walk(parse(text)):
                if not isinstance(found, Mention):
                    continue
                if isinstance(found.name, str):
                    self._used.add(found.name)
                    if not (found.examined or found.name in self._defined or found.name in AUTOMATIC):
                        self._undefined.setdefault(found.name, origin)
                else:
                    self._fragments.add(tuple(part.strip().lower() for part in found.name if isinstance(part, str)))

    def _is_used(self, name: str) -> bool:
        return name in self._used or any(all(piece in name for piece in pieces) for pieces in self._fragments)

    def findings(self, after_last: Sequence[Definition]) -> Iterator[_Finding]:
        seen: set[str] = set()
        for queue in self._queues:
            for definition in queue.definitions:
                origin = Origin(definition.file, definition.line)
                if origin != AUTOMATIC_ORIGIN:
                    yield from self._definition(definition.name, definition.value, origin, seen)
            yield from self._items(queue)
        for name, origin in islice(self._undefined.items(), _MAX_WARNINGS):
            guess = nearest(name, [*AUTOMATIC, *islice(self._defined, 1000)])
            fix = f"Did you mean $({guess})?" if guess else f"Define it, or write $({name}:) if that is intended."
            yield f"$({name})", origin, f"$({name}) is not defined, so it is empty. {fix}"
        for definition in after_last:
            message = f"`{definition.name}` comes after the last queue statement, so it has no effect. Move it up."
            yield f"late {definition.name}", Origin(definition.file, definition.line), message

    def _definition(self, written: str, value: str, origin: Origin, seen: set[str]) -> Iterator[_Finding]:
        name = written.lower()
        command = commands.find(written)
        if "$$(" in value:
            yield "$$", origin, _MATCH_TIME
        if command and value:
            yield from _command(command, value, origin)
            preferred = next(each for each in command.names if each.lower() in self._defined)
            if preferred.lower() != name and not self._is_used(name):
                yield name, origin, f"`{written}` and `{preferred}` are the same command, and `{preferred}` wins."
        elif not command and name not in seen and not self._is_used(name):
            seen.add(name)
            guess = (name.startswith("request_") and commands.misspelt_request(name)) or nearest(name, BY_NAME)
            fix = f"Did you mean `{BY_NAME[guess].name}`?" if guess else "Remove it, or check its spelling."
            yield name, origin, f"`{written}` is not a command and is not used as a macro, so it has no effect. {fix}"

    def _items(self, queue: Queue) -> Iterator[_Finding]:
        origin = Origin(queue.file, queue.line)
        for variable in queue.variables:
            if (command := commands.find(variable)) and not command.honoured:
                yield from _command(command, "$(item)", origin)
        if queue.rows and not any(commands.find(name) or self._is_used(name.lower()) for name in queue.variables):
            name = queue.variables[0]
            yield f"unused {name}", origin, f"nothing uses the items. Write $({name}) where each one should go."
        if b"$$(" in queue.rows:
            yield "$$", origin, _MATCH_TIME
        if queue.rows and (doubt := doubt_about_rows(queue)):
            yield f"rows {origin}", origin, doubt


def _command(command: Command, value: str, origin: Origin) -> Iterator[_Finding]:
    name = command.name
    if not command.honoured and value.lower() not in command.harmless:
        yield name, origin, f"Fallow does not act on `{name}` yet, so the jobs run as if it were not there."
    if commands.is_attribute(name) and (meant := _BEHIND_ATTRIBUTE.get(command.attribute.lower())):
        yield name, origin, f"+{command.attribute} changes the job's ad, but not how it runs. Use `{meant}`."
    if name == "when_to_transfer_output" and value.lower() == "on_success":
        yield name, origin, "Fallow does not act on ON_SUCCESS yet, so outputs come back from failed jobs too."
    if name in _SMALLEST_PLAUSIBLE and re.fullmatch(r"[0-9]{1,3}(\.[0-9]+)?", value):
        smallest, unit = _SMALLEST_PLAUSIBLE[name]
        if 0 < float(value) <= smallest:
            yield name, origin, f"`{name} = {value}` asks for only {value} {unit}. Add a unit, as in {value}GB."
    if name in _SMALLEST_PLAUSIBLE and (retries := RETRY_SIZES.fullmatch(value)):
        yield name, origin, f"Fallow does not retry with a larger `{name}` yet, so the jobs ask for {retries[1]}."
    if command.textual and value[0] in "\u201c\u201e\u2018":
        yield f"quote {name}", origin, f"`{name}` starts with a curly quote, which is ordinary text. Type a plain one."
    if name in _PATHS and value.startswith(("~/", '"')) and value != '""':
        fix = "Write $ENV(HOME) for your home folder" if value[0] == "~" else "Leave the quotes out, even round spaces"
        yield f"path {name}", origin, f"the {value[0]} in `{name}` is taken as part of the name. {fix}."
    if name == "transfer_output_files" and "*" in value:
        yield f"* {name}", origin, f"patterns in `{name}` are not expanded. Name a folder, or leave the line out."
    if command.textual and name != "shell" and value[0] != '"' and re.search(r"\s#(\s|$)", value):
        yield f"# {name}", origin, f"the # and what follows it are part of `{name}`. A comment needs its own line."
