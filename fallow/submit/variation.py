"""Works out how a command's text differs among the jobs of a queue statement, without expanding it for each.

Expansion is deterministic, so a command that touches nothing of its job's own when expanded for the first job is the
same for all. For the rest, reading the macros says what they could touch for any job.
"""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from fallow.macros import MacroError
from fallow.macros.syntax import NAME, Call, Parts, Reference, parse
from fallow.submit.scope import COUNTERS, Allowance, Expansion, Scope
from fallow.submit.values import UNREPEATABLE, UNREPEATABLE_ADVICE

_MAX_BLANKS = 32
_TEXT_FUNCTION = re.compile(r"F\w*|ENV|BASENAME|DIRNAME")


class Level(IntEnum):
    STATEMENT = 0
    ROW = 1
    JOB = 2


class Mention(NamedTuple):
    name: "str | Parts"
    """In lower case or, if macros make the name, its parts."""
    examined: bool
    """Whether the value is looked into, by a function or a default, and not only copied."""
    evaluated: bool
    """Whether it may be evaluated as an expression."""


def walk(parts: Parts, examined: bool = False, evaluated: bool = False) -> Iterator[Mention | Call]:
    """Every function that these parts could call, and every macro that they could look up."""
    for part in parts:
        if isinstance(part, str):
            if evaluated and UNREPEATABLE.search(part):
                raise MacroError(UNREPEATABLE_ADVICE)
        elif isinstance(part, Reference):
            yield Mention(part.name, examined or part.default is not None, evaluated)
            if not isinstance(part.name, str):
                yield from walk(part.name, True)
            yield from walk(part.default or (), examined, evaluated)
        else:
            yield part
            yield from _walk_arguments(part, evaluated)


def _walk_arguments(call: Call, evaluated: bool) -> Iterator[Mention | Call]:
    takes_text = _TEXT_FUNCTION.fullmatch(call.function) is not None
    for argument in call.arguments:
        yield from walk(argument, True, evaluated or not takes_text)
        literals = [piece.strip() for piece in argument if isinstance(piece, str)]
        if call.function == "ENV" or not all(NAME.fullmatch(text) for text in literals if text):
            continue
        if len(literals) == len(argument):
            yield Mention("".join(literals).lower(), True, evaluated or not takes_text)
        elif not takes_text:
            yield Mention(argument, True, True)


class Text(NamedTuple):
    """What is known about one command's text throughout a statement."""

    first: str
    """For the first job."""
    varies: Level = Level.STATEMENT
    form: str | None = None
    """If it is made by plain substitution: a format string that takes a job's live values."""
    reads_items: bool = False
    """Whether it may hold items that differ between rows."""
    computed: bool = False
    """Whether something that varies may be evaluated, drawn at random, or used as a name."""
    hides_environ: bool = False
    """Whether only expanding it for each job can tell which variables it reads through $ENV()."""


class Survey:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        live = scope.live(0)
        by_row = Level.ROW if scope.rows.count > 1 else Level.STATEMENT
        by_step = Level.JOB if scope.queue.count > 1 else Level.STATEMENT
        self._by_job = max(by_row, by_step)
        levels = [self._by_job, self._by_job, by_step, by_row, by_row, *[by_row] * len(scope.queue.variables)]
        self._levels = {name: levels[slot] for name, slot in scope.slots.items() if levels[slot]}
        self._live = live
        self._first = Expansion(scope, 0, live)
        # No text holds a NUL, so in an expansion with these values the NULs show where the blanks go.
        self._marked = Expansion(scope, 0, [f"\0{n}\0" if levels[n] else value for n, value in enumerate(live)])
        self._allowance = Allowance()

    def text(self, name: str) -> Text:
        if name not in self._scope.slots and "$" not in (written := self._scope.written(name) or ""):
            return Text(written)
        expander = self._first.expander(name)
        first = expander.value(name) or ""
        random = any(function.startswith("RANDOM") for function in expander.functions)
        varying = not self._levels.keys().isdisjoint(expander.names) or (random and self._by_job)
        if not varying:
            if expander.functions:
                self._trace(name)  # for its refusal of time() and random()
            return Text(first)
        text, plain = self._trace(name)
        return text._replace(first=first, form=self._form(name) if plain else None)

    def _trace(self, start: str) -> tuple[Text, bool]:
        """What any job could make of a macro, and whether that is plain substitution."""
        varies = Level.STATEMENT
        examined = reads_items = computed = hides_environ = False
        for found in self._reach(start):
            if isinstance(found, Call):
                if found.function == "ENV":
                    hides_environ |= not self._note_variable(found)
                elif found.function.startswith("RANDOM"):
                    varies, computed = self._by_job, True
            elif not isinstance(found.name, str) or (self._is_item(found.name) and self._scope.rows.hold_macros):
                varies, computed, hides_environ = self._by_job, True, True
                reads_items = self._scope.rows.count > 1
            elif found.name in self._levels:
                varies = max(varies, self._levels[found.name])
                reads_items |= self._is_item(found.name)
                examined |= found.examined
                computed |= found.evaluated
        computed |= examined and hides_environ
        return Text("", varies, None, reads_items, computed, hides_environ), not (examined or computed)

    def _is_item(self, name: str) -> bool:
        return name in self._levels and self._scope.slots[name] >= len(COUNTERS)

    def _note_variable(self, call: Call) -> bool:
        """Record the variable that $ENV() reads, if its name is written out."""
        match call.arguments[0]:
            case (str(text), *rest) if ":" in text or not rest:
                self._scope.getenv(text.partition(":")[0].strip())
                return True
        return False

    def _reach(self, start: str) -> Iterator[Mention | Call]:
        first = Mention(start, False, False)
        yield first
        seen, pending = {first}, [first]
        while pending:
            name, examined, evaluated = pending.pop()
            if not isinstance(name, str) or name in self._levels:
                continue
            slot = self._scope.slots.get(name)
            text = (self._scope.written(name) or "") if slot is None else str(self._live[slot])
            self._allowance.spend(text)
            for found in walk(parse(text), examined, evaluated):
                yield found
                if isinstance(found, Mention) and found not in seen:
                    seen.add(found)
                    pending.append(found)

    def _form(self, name: str) -> str | None:
        pieces = (self._marked.expander(name).value(name) or "").split("\0")
        if len(pieces) > 2 * _MAX_BLANKS + 1:
            return None  # A format string has no limit on what it makes; the expander has.
        return "".join(
            f"{{{piece}}}" if place % 2 else piece.replace("{", "{{").replace("}", "}}")
            for place, piece in enumerate(pieces)
        )
