"""How a built-in function is declared, and the checks that run before it is called."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Final

from fallow.classad.expression import Code
from fallow.classad.functions.numbers import to_number
from fallow.classad.limits import MAX_STEPS, Run, weight
from fallow.classad.printer import to_string
from fallow.classad.tree import Node
from fallow.classad.values import ERROR, UNDEFINED, Operand, Scope

_STEPS_PER_CALL: Final = 4


def _words(run: Run, value: Operand) -> Operand:
    if type(value) is not str:
        return None
    # Taking a string apart costs far more than copying it.
    run.spend(len(value))
    return value


# What each letter of a signature accepts. Each gives the argument to pass, or None to refuse it.
_KINDS: Final[dict[str, Callable[[Run, Operand], Operand]]] = {
    "a": lambda run, value: value,
    "s": lambda run, value: value if type(value) is str else None,
    "w": _words,
    "u": lambda run, value: value if value is UNDEFINED else _words(run, value),
    "i": lambda run, value: value if type(value) is int else None,
    "l": lambda run, value: value if isinstance(value, list) else None,
    "t": lambda run, value: text if type(text := to_string(run, value)) is str else None,
    "n": lambda run, value: to_number(value),
}


class Undefined(Enum):
    """What an undefined argument does. HTCondor's functions do not agree."""

    SPREADS = "the result is undefined, unless another argument is an error"
    WINS = "the result is undefined, even if another argument is an error"
    CHECKED = "it is checked against the signature like any other value"


class Function:
    """A function of its arguments' values.

    The signature has a letter for each argument: `a` anything, `s` string, `w` string of words, `u` that or
    undefined, `i` integer, `l` list, `t` anything that converts to text, `n` anything that converts to a number.
    Those after `|` are optional, and `*` repeats the last. With `needs_run`, the evaluation's clock and budget are
    passed first. `volatile_with` holds the numbers of arguments with which it may answer differently each time.
    """

    def __init__(
        self,
        call: Callable[..., Operand],
        signature: str,
        undefined: Undefined = Undefined.CHECKED,
        *,
        needs_run: bool = False,
        volatile_with: tuple[int, ...] = (),
    ) -> None:
        self.call = call
        self.letters = signature.replace("|", "").rstrip("*")
        fewest = len(signature.partition("|")[0])
        self.counts = range(fewest, MAX_STEPS if signature.endswith("*") else len(self.letters) + 1)
        self.undefined = undefined
        self.needs_run = needs_run
        self.volatile_with = volatile_with

    def compile(self, nodes: Sequence[Node], codes: list[Code]) -> Code:
        kinds = [_KINDS[letter] for letter in self.letters.ljust(len(codes), self.letters[-1:] or "a")]
        call, needs_run = self.call, self.needs_run
        checked, wins = self.undefined is Undefined.CHECKED, self.undefined is Undefined.WINS

        def invoke(my: Scope, target: Scope, run: Run) -> Operand:
            values = [code(my, target, run) for code in codes]
            run.spend(_STEPS_PER_CALL + sum(map(weight, values)))
            if not checked and UNDEFINED in values:
                return UNDEFINED if wins or ERROR not in values else ERROR
            try:
                arguments = []
                for kind, value in zip(kinds, values, strict=False):
                    if (argument := kind(run, value)) is None:
                        return ERROR
                    arguments.append(argument)
                result = call(run, *arguments) if needs_run else call(*arguments)
            except (ValueError, OverflowError, OSError):
                # A value of the right type that is out of range: NaN as an integer, a year that the platform lacks.
                return ERROR
            run.spend(weight(result))
            return result

        return invoke


class Form(Function):
    """A function that decides whether, and where, its arguments are evaluated. It makes its own closure."""

    def compile(self, nodes: Sequence[Node], codes: list[Code]) -> Code:
        code: Code = self.call(nodes, codes)
        return code
