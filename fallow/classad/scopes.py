"""Finds the attribute that a name means, and evaluates it in the ad where it was found.

A bare name is looked for in MY and then in TARGET. An attribute found in TARGET is evaluated with the two swapped.
Inside a nested ad, MY is that ad, and a name is looked for in each ad around it.
"""

from collections.abc import Callable, Mapping
from typing import Final

from fallow.classad.ad import ClassAd
from fallow.classad.expression import NO_AD, Code, Expression
from fallow.classad.limits import MAX_DEPTH, MAX_STEPS, OverLimitError, Run, weight
from fallow.classad.values import ERROR, SCALARS, UNDEFINED, Duration, Instant, Operand, Record, Scope, Value, wrap


def root(scope: Scope) -> Scope:
    while type(scope) is Record and scope.outer is not None:
        scope = scope.outer
    return scope


def _as_value(ad: Scope | None, target: Scope) -> Operand:
    if ad is None:
        return UNDEFINED
    return ad if type(ad) is Record else Record(ad, None, target, sees_target=True)


# Names that stand for a whole ad, unless an attribute has taken them.
AD_NAMES: Final[dict[str, Callable[[Scope, Scope], Operand]]] = {
    **dict.fromkeys(("my", "self"), _as_value),
    **dict.fromkeys(("target", "other"), lambda my, target: _as_value(None if target is NO_AD else target, root(my))),
    **dict.fromkeys(("root", "toplevel"), lambda my, target: _as_value(root(my), target)),
    "parent": lambda my, target: _as_value(my.outer if type(my) is Record else None, target),
}
CLOCK_NAME: Final = "currenttime"


def resolve(stored: object, my: Scope, target: Scope, run: Run) -> Operand:
    """The value of something that `my` holds."""
    if type(stored) is Expression:
        tree = stored._tree
        depth = run.depth
        run.depth = depth + tree.height + 1
        run.steps += tree.size
        if run.depth > MAX_DEPTH or run.steps > MAX_STEPS:
            raise OverLimitError
        value = (stored._code or stored._compile_and_run)(my, target, run)
        run.depth = depth
        return value
    if type(stored) in SCALARS:
        return stored
    if isinstance(stored, (list, tuple)):
        run.spend(len(stored))
        return [member if type(member) in SCALARS else resolve(member, my, target, run) for member in stored]
    if isinstance(stored, Scope):
        return Record(stored, my, target)
    if isinstance(stored, Mapping):
        run.spend(len(stored))
        return Record(ClassAd({str(name): member for name, member in stored.items()}), my, target)
    return _foreign(stored)


def _foreign(stored: object) -> Operand:
    """Subclasses, such as the members of an IntEnum, count as their plain value."""
    if isinstance(stored, str):
        return str.__str__(stored)
    if isinstance(stored, int):
        return wrap(int(stored))
    if isinstance(stored, float):
        return float(stored)
    return UNDEFINED if stored is None else ERROR


def holder(key: str, scope: Scope | None, run: Run) -> Scope | None:
    """The innermost ad, from `scope` outward, that has the attribute."""
    while scope is not None and key not in scope._values:
        run.spend(1)
        scope = scope.outer if type(scope) is Record else None
    return scope


def look_up(key: str, my: Scope, target: Scope, run: Run, *, in_target_too: bool = False) -> Operand:
    """The general rule. The closures below are short cuts through it for the common cases."""
    if (found := holder(key, my, run)) is not None:
        return resolve(found._values[key], found, target, run)
    if key == CLOCK_NAME:
        return run.time()
    if key in AD_NAMES:
        return AD_NAMES[key](my, target)
    if in_target_too and key in target._values and (type(my) is not Record or my.sees_target):
        return resolve(target._values[key], target, root(my), run)
    return UNDEFINED


def bare_name(key: str) -> Code:
    if key == CLOCK_NAME or key in AD_NAMES:
        return lambda my, target, run: look_up(key, my, target, run)

    def load(my: Scope, target: Scope, run: Run) -> Operand:
        stored = my._values.get(key)
        if stored is not None:
            return stored if type(stored) in SCALARS else resolve(stored, my, target, run)
        if type(my) is Record:
            return look_up(key, my, target, run, in_target_too=True)
        stored = target._values.get(key, UNDEFINED)
        return stored if type(stored) in SCALARS else resolve(stored, target, my, run)

    return load


def my_name(key: str) -> Code:
    def load(my: Scope, target: Scope, run: Run) -> Operand:
        stored = my._values.get(key)
        return stored if type(stored) in SCALARS else look_up(key, my, target, run)

    return load


def target_name(key: str) -> Code:
    if key == CLOCK_NAME or key in AD_NAMES:
        return lambda my, target, run: select(AD_NAMES["target"](my, target), key, run)

    def load(my: Scope, target: Scope, run: Run) -> Operand:
        stored = target._values.get(key, UNDEFINED)
        return stored if type(stored) in SCALARS else resolve(stored, target, root(my), run)

    return load


def select(base: Operand, key: str, run: Run) -> Operand:
    """`base.key`. On a list it selects from every member."""
    if type(base) is Record:
        return look_up(key, base, base.target, run)
    if isinstance(base, list):
        run.spend(len(base))
        return [select(member, key, run) for member in base]
    return UNDEFINED if base is UNDEFINED else ERROR


def subscript(base: Operand, index: Operand, run: Run) -> Operand:
    if base is ERROR or index is ERROR:
        return ERROR
    if base is UNDEFINED or index is UNDEFINED:
        return UNDEFINED
    if type(base) is Record and type(index) is str:
        run.spend(len(index))
        return resolve(base._values.get(index.lower(), UNDEFINED), base, base.target, run)
    if isinstance(base, list) and type(index) is int and 0 <= index < len(base):
        return base[index]
    return ERROR


def export(value: Operand, run: Run) -> Value:
    """A result as callers get it: fresh lists, ads with every attribute evaluated, and times as seconds."""
    run.spend(1 if isinstance(value, list) else weight(value))
    if isinstance(value, list):
        return [export(member, run) for member in value]
    if type(value) is Record:
        run.spend(sum(map(weight, value._values)))
        members = (export(resolve(stored, value, value.target, run), run) for stored in value._values.values())
        return ClassAd(dict(zip(value._names.values(), members, strict=True)))
    plain: Value = value.seconds if type(value) in (Instant, Duration) else value
    return plain
