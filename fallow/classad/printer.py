"""Turns values and trees back into text, spaced as HTCondor spaces it."""

import math
import time
from collections.abc import Iterable, Mapping

from fallow.classad import tree
from fallow.classad.expression import Expression
from fallow.classad.lexer import is_name
from fallow.classad.limits import Run, weight
from fallow.classad.values import Duration, Instant, Operand, Scope, Special, WrittenList


def unparse(value: object) -> str:
    """A value or an expression as `condor_q -long` prints it."""
    return _LONG.show(value)


def to_string(run: Run, value: Operand) -> str | Special:
    """The language's own conversion, which `string()` and `strcat()` use."""
    if type(value) is str or type(value) is Special:
        return value
    if type(value) is Instant:
        return _instant(value)
    if type(value) is Duration:
        return _duration(value.seconds)
    return _ConversionPrinter(run).show(value)


def to_source(run: Run, value: object) -> str:
    """What the language's `unparse()` gives."""
    return _ConversionPrinter(run).show(value)


class _Printer:
    """The two styles that HTCondor prints in differ in real numbers and strings."""

    def real(self, value: float) -> str:
        text = f"{value:.16G}"
        return text if "." in text or "E" in text else text + ".0"

    def string(self, value: str) -> str:
        return '"' + value.replace('"', '\\"') + '"'

    def show(self, value: object) -> str:
        match value:
            case str():
                return self.string(value)
            case bool():
                return "true" if value else "false"
            case int():
                return f"{value:d}"
            case float() if math.isfinite(value):
                return self.real(value)
            case float():
                return 'real("NaN")' if math.isnan(value) else f'real("{value:G}")'
            case Special():
                return value.value
            case Expression():
                return self.node(value._tree)
            case WrittenList():
                return self.node(value.tree)
            case Instant():
                return f'absTime("{_instant(value)}")'
            case Duration():
                return f'relTime("{_duration(value.seconds)}")'
        return self.collection(value)

    def collection(self, value: object) -> str:
        if isinstance(value, (list, tuple)):
            return _list(map(self.member, value))
        if isinstance(value, Scope):
            return _ad((value._names[key], self.member(member)) for key, member in value._values.items())
        if isinstance(value, Mapping):
            return _ad((name, self.member(member)) for name, member in value.items())
        return "undefined" if value is None else "error"

    def member(self, value: object) -> str:
        # A final backslash would escape the closing quote here, and what follows would be read as part of the string.
        if self is _LONG and isinstance(value, str) and value.endswith("\\"):
            return f"substr({self.string(value + ' ')},0,-1)"
        return self.show(value)

    def node(self, node: tree.Node) -> str:
        parts = list(map(self.node, node.children))
        match node:
            case tree.Literal():
                return self.show(node.value)
            case tree.Named():
                return _named(node, parts)
            case tree.Chain():
                return parts[0] + "".join(f" {op} {part}" for op, part in zip(node.operators, parts[1:], strict=True))
            case tree.Choice():
                cases = zip(parts[:-1:2], parts[1::2], strict=True)
                return "".join(f"{test} ? {result} : " for test, result in cases) + parts[-1]
            case tree.Fallback():
                return f" {node.operator} ".join(parts)
            case tree.Index():
                return f"{parts[0]}[{parts[1]}]"
            case tree.ListOf():
                return _list(parts)
            case tree.AdOf():
                return _ad(zip(node.names, parts, strict=True))
        return f"({parts[0]})"


class _ConversionPrinter(_Printer):
    """Pays as it goes, because a value that was cheap to make can hold one large ad many times over."""

    _ESCAPES = str.maketrans(
        {chr(code): f"\\{code:03o}" for code in (*range(32), 127)}
        | {character: "\\" + letter for character, letter in zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True)}
    )

    def __init__(self, run: Run) -> None:
        self.run = run

    def show(self, value: object) -> str:
        return self.paid(super().show(value))

    def node(self, node: tree.Node) -> str:
        return self.paid(super().node(node))

    def paid(self, text: str) -> str:
        self.run.spend(2 + weight(text))
        return text

    def real(self, value: float) -> str:
        return f"{value:.15E}" if value else f"{value:.1f}"

    def string(self, value: str) -> str:
        return '"' + value.translate(self._ESCAPES) + '"'


_LONG = _Printer()


def _named(node: tree.Named, parts: list[str]) -> str:
    if isinstance(node, tree.Unary):
        return f" {node.name}{parts[0]}"
    name = _name(node.name)
    if isinstance(node, tree.Call):
        return f"{name}({','.join(parts)})"
    if isinstance(node, tree.Select):
        # "1.a" would be read as a malformed number.
        return f"{parts[0]} .{name}" if isinstance(node.children[0], tree.Literal) else f"{parts[0]}.{name}"
    return f".{name}" if isinstance(node, tree.RootName) else name


def _name(name: str) -> str:
    return name if is_name(name) else "'" + name.replace("'", "\\'") + "'"


def _list(members: Iterable[str]) -> str:
    return "{ " + ",".join(members) + " }"


def _ad(attributes: Iterable[tuple[str, str]]) -> str:
    ordered = sorted(attributes, key=lambda pair: (len(pair[0]), pair[0].lower()))
    return "[ " + "; ".join(f"{_name(name)} = {text}" for name, text in ordered) + " ]"


def _instant(value: Instant) -> str:
    hours, minutes = divmod(abs(value.offset) // 60, 60)
    clock = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(value.seconds + value.offset))
    return f"{clock}{'+' if value.offset > 0 else '-'}{hours:02}:{minutes:02}"


def _duration(seconds: float) -> str:
    whole, milliseconds = divmod(round(abs(seconds) * 1000), 1000)
    days, hours, minutes = whole // 86400, whole // 3600 % 24, whole // 60 % 60
    leading = ((86400, f"{days}+"), (3600, f"{hours:02}:"), (60, f"{minutes:02}:"))
    text = "".join(part for unit, part in leading if whole >= unit) + f"{whole % 60:02}"
    return ("-" if seconds < 0 else "") + text + (f".{milliseconds:03}" if milliseconds else "")
