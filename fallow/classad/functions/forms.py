"""Functions that take expressions and not values. Each is given its arguments' trees and closures, and makes one."""

from collections.abc import Sequence

from fallow.classad import scopes, tree
from fallow.classad.expression import Code, Expression, parse
from fallow.classad.functions.patterns import matches_member
from fallow.classad.lexer import ClassAdSyntaxError
from fallow.classad.limits import Run
from fallow.classad.operators import truth
from fallow.classad.printer import to_source, to_string
from fallow.classad.tree import Node
from fallow.classad.values import ERROR, UNDEFINED, Operand, Record, Scope, is_true

_STEPS_PER_PARSED_CHARACTER = 4


def choice(codes: list[Code]) -> Code:
    """For `ifThenElse` and `? :`. The codes are pairs of a test and its result, and then the alternative."""
    cases, otherwise = list(zip(codes[:-1:2], codes[1::2], strict=True)), codes[-1]

    def choose(my: Scope, target: Scope, run: Run) -> Operand:
        for test, result in cases:
            condition = truth(test(my, target, run))
            if condition is not False:
                return result(my, target, run) if condition is True else condition
        return otherwise(my, target, run)

    return choose


def evaluate_text(nodes: Sequence[Node], codes: list[Code]) -> Code:
    def evaluate(my: Scope, target: Scope, run: Run) -> Operand:
        value = codes[0](my, target, run)
        try:
            text = to_string(run, value)
            if not isinstance(text, str):
                return ERROR
            run.spend(_STEPS_PER_PARSED_CHARACTER * len(text))
            expression = parse(text)
        except (ClassAdSyntaxError, ValueError, OverflowError, OSError):
            run.spend(100)
            return ERROR
        return scopes.resolve(expression, my, target, run)

    return evaluate


def _is_attribute(node: Node) -> bool:
    return isinstance(node, tree.Name) or (isinstance(node, tree.Select) and bool(node.scope))


def _stored(node: Node, my: Scope, target: Scope, run: Run) -> object:
    """What the attribute that `node` names holds, unevaluated. None if there is none."""
    if not isinstance(node, tree.Named) or not _is_attribute(node):
        return None
    scope = node.scope if isinstance(node, tree.Select) else ""
    if scope != "target" and (found := scopes.holder(node.key, my, run)) is not None:
        return found._values[node.key]
    return None if scope == "my" else target._values.get(node.key)


def unparse_attribute(nodes: Sequence[Node], codes: list[Code]) -> Code:
    def unparse(my: Scope, target: Scope, run: Run) -> Operand:
        node = nodes[0]
        if not _is_attribute(node):
            return ERROR
        stored = my._values.get(node.key) if isinstance(node, tree.Name) else _stored(node, my, target, run)
        return "" if stored is None else to_source(run, stored)

    return unparse


def unresolved(nodes: Sequence[Node], codes: list[Code]) -> Code:
    def evaluate(my: Scope, target: Scope, run: Run) -> Operand:
        if not _is_attribute(nodes[0]):
            return ERROR
        stored = _stored(nodes[0], my, target, run)
        if stored is None:
            return UNDEFINED
        names = _outside_names(stored, my, run)
        if len(codes) == 1:
            return ",".join(names)
        pattern = codes[1](my, target, run)
        try:
            return matches_member(run, pattern, names, "i") if type(pattern) is str else ERROR
        except ValueError:
            return ERROR

    return evaluate


def _outside_names(stored: object, my: Scope, run: Run) -> list[str]:
    """The names that an expression needs and `my` lacks, following the attributes that it has."""
    pending = [stored._tree] if isinstance(stored, Expression) else []
    followed: set[str] = set()
    outside: dict[str, str] = {}
    while pending:
        node = pending.pop()
        run.spend(2)
        if not isinstance(node, tree.Named) or not _is_attribute(node):
            pending.extend(node.children)
        elif (isinstance(node, tree.Select) and node.scope == "target") or node.key not in my._values:
            run.spend(len(node.name))
            outside[node.key] = node.name
        elif node.key not in followed and isinstance(inner := my._values[node.key], Expression):
            followed.add(node.key)
            pending.append(inner._tree)
    return [outside[key] for key in sorted(outside) if key != scopes.CLOCK_NAME]


def evaluate_in_each(nodes: Sequence[Node], codes: list[Code]) -> Code:
    def evaluate(my: Scope, target: Scope, run: Run) -> Operand:
        ads = codes[1](my, target, run)
        if not isinstance(ads, list):
            return UNDEFINED if ads is UNDEFINED else ERROR
        # An attribute stands for its expression, which is how `countMatches(RequireGPUs, …)` works.
        stored = _stored(nodes[0], my, target, run)
        run.spend(len(ads) * (nodes[0].size + 2))
        results = []
        for ad in ads:
            if type(ad) is not Record:
                results.append(UNDEFINED if ad is UNDEFINED else ERROR)
                continue
            inside = Record(ad, ad.outer, ad.target, sees_target=True)
            if stored is None:
                results.append(codes[0](inside, ad.target, run))
            else:
                results.append(scopes.resolve(stored, inside, ad.target, run))
        return results

    return evaluate


def count_matches(nodes: Sequence[Node], codes: list[Code]) -> Code:
    each = evaluate_in_each(nodes, codes)

    def count(my: Scope, target: Scope, run: Run) -> Operand:
        results = each(my, target, run)
        if isinstance(results, list):
            return sum(map(is_true, results))
        return 0 if results is UNDEFINED else ERROR

    return count
