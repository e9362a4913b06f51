"""What each policy expression comes to now, clause by clause."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from agent.advice.vocabulary import OWNERS, POLICY, attribute_of
from fallow.classad import ClassAd, Expression, is_name, parse, unparse
from fallow.classad.clauses import attribute, clauses, comparison, mentions

_OF_THE_MACHINE = ("START", "IS_OWNER", "RANK")
_OF_A_JOB = tuple(name for name in POLICY if name not in _OF_THE_MACHINE)
_JOINS = {"&&": "all of", "||": "any of", "!": "not"}


class Clause(Struct, frozen=True):
    """Values are written as in the language."""

    expression: str
    value: str
    reads: dict[str, str] = {}
    """The values that a clause without parts is made from."""
    join: str = ""
    parts: tuple["Clause", ...] = ()


class SlotView(Struct, frozen=True):
    name: str
    state: str
    job: str | None
    policy: dict[str, Clause]


class Explanation(Struct, frozen=True):
    machine: SlotView
    owner: dict[str, bool | str]
    """What follows from the owner's choices, which are applied beside the policy."""
    slots: tuple[SlotView, ...]


def explain(machine: ClassAd, slots: Sequence[tuple[ClassAd, ClassAd]]) -> Explanation:
    """While there is no job, the expressions that concern one are shown for the machine."""
    return Explanation(
        _view(machine, None, _OF_THE_MACHINE if slots else _OF_THE_MACHINE + _OF_A_JOB),
        {name: machine[name] for name in OWNERS if name in machine},
        tuple(_view(slot, job, _OF_A_JOB) for slot, job in slots),
    )


def lines(explanation: Explanation) -> Iterator[str]:
    yield from _view_lines(explanation.machine)
    if explanation.owner:
        yield from ("", "The owner's choices, which can only narrow the policy")
        yield from (f"  {name} = {unparse(value)}" for name, value in explanation.owner.items())
    for slot in explanation.slots:
        yield ""
        yield from _view_lines(slot)


def _view(slot: ClassAd, job: ClassAd | None, names: Iterable[str]) -> SlotView:
    def value(expression: Expression) -> str:
        result = expression.evaluate(slot, job, now=slot.get("MyCurrentTime"))
        return unparse(round(result, 6) if isinstance(result, float) else result)

    def clause(expression: Expression) -> Clause:
        text, compared = str(expression).strip(), comparison(expression)
        if compared and compared.operator == "=?=" and compared.parts[1].literal is True and clauses(compared.parts[0]):
            return Clause(text, value(expression), join="is true", parts=(clause(compared.parts[0]),))
        if split := clauses(expression):
            return Clause(text, value(expression), join=_JOINS[split.operator], parts=tuple(map(clause, split.parts)))
        sums = [side for side in (compared.parts if compared else ()) if side.literal is None and not attribute(side)]
        named = [_reference(*mention) for mention in mentions(expression)]
        return Clause(text, value(expression), {part.source: value(part) for part in (*sums, *named)})

    stored = {name: slot.get(attribute_of(name)) for name in names}
    return SlotView(
        str(slot.get("Name")),
        f"{slot.get('State')}/{slot.get('Activity')}",
        None if job is None else f"{job.get('ClusterId')}.{job.get('ProcId')} of {job.get('Owner')}",
        {name: clause(each if isinstance(each, Expression) else parse(unparse(each))) for name, each in stored.items()},
    )


def _reference(scope: str, name: str) -> Expression:
    written = name if is_name(name) else "'" + name.replace("'", "\\'") + "'"
    return parse(f"{scope.upper()}.{written}" if scope else written)


def _view_lines(view: SlotView) -> Iterator[str]:
    yield f"{view.name} is {view.state}" + (f", with job {view.job}" if view.job else "")
    for name, clause in view.policy.items():
        yield f"  {name} is {clause.value}" + (f", as {clause.join}" if clause.join else "")
        for part in clause.parts or ([clause] if clause.reads else []):
            yield from _clause_lines(part, 0)


def _clause_lines(clause: Clause, depth: int) -> Iterator[str]:
    reads = ", ".join(f"{name} = {value}" for name, value in clause.reads.items() if name != clause.expression)
    yield f"    {clause.value:<10}{'  ' * depth}{clause.join or clause.expression}" + (f"   [{reads}]" if reads else "")
    for part in clause.parts:
        yield from _clause_lines(part, depth + 1)
