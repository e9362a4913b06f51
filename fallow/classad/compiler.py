"""Turns a tree into closures. Matching runs these in its inner loop, so the usual shapes get closures of their own."""

from collections.abc import Callable
from typing import Any, Final

from fallow.classad import scopes, tree
from fallow.classad.ad import ClassAd
from fallow.classad.expression import Code, Expression
from fallow.classad.functions import compile_call
from fallow.classad.functions.forms import choice
from fallow.classad.limits import Run, weight
from fallow.classad.operators import BINARY, RELATIONS, UNARY, truth
from fallow.classad.values import ERROR, UNDEFINED, Operand, Record, Scope, WrittenList, fold


def compile_tree(node: tree.Node) -> Code:
    return _COMPILERS[type(node)](node)


def _children(node: tree.Node) -> list[Code]:
    return list(map(compile_tree, node.children))


def _constant(value: Operand) -> Code:
    return lambda my, target, run: value


def _root_name(node: tree.RootName) -> Code:
    key = node.key
    return lambda my, target, run: scopes.look_up(key, scopes.root(my), target, run)


def _select(node: tree.Select) -> Code:
    key = node.key
    if node.scope:
        return scopes.my_name(key) if node.scope == "my" else scopes.target_name(key)
    (base,) = _children(node)
    return lambda my, target, run: scopes.select(base(my, target, run), key, run)


def _index(node: tree.Index) -> Code:
    base, index = _children(node)
    return lambda my, target, run: scopes.subscript(base(my, target, run), index(my, target, run), run)


def _unary(node: tree.Unary) -> Code:
    apply, (operand,) = UNARY[node.name], _children(node)
    return lambda my, target, run: apply(operand(my, target, run))


def _chain(node: tree.Chain) -> Code:
    codes, symbol = _children(node), node.operators[0]
    if symbol in ("&&", "||"):
        return _logic(codes, decisive=symbol == "||")
    if len(codes) > 2:
        return _left_to_right(node.operators, codes)
    right = tree.ungrouped(node.children[1])
    if isinstance(right, tree.Literal):
        if type(right.value) is str and symbol in ("==", "!="):
            return _equals_text(symbol, codes[0], right.value)
        if type(right.value) is not str:
            return _with_constant(symbol, codes[0], right.value)
    return _pair(symbol, *codes)


def _logic(codes: list[Code], *, decisive: bool) -> Code:
    neutral = not decisive

    def decide(my: Scope, target: Scope, run: Run) -> Operand:
        result: Operand = neutral
        for code in codes:
            value = code(my, target, run)
            if value is neutral:
                continue
            if value is decisive or (value := truth(value)) is decisive or value is ERROR:
                return value
            if value is UNDEFINED:
                result = UNDEFINED
        return result

    return decide


def _equals_text(symbol: str, code: Code, text: str) -> Code:
    general, folded, length = BINARY[symbol], fold(text), len(text)
    same, different = symbol == "==", symbol != "=="

    def compare(my: Scope, target: Scope, run: Run) -> Operand:
        value = code(my, target, run)
        if type(value) is not str:
            return general(value, text)
        if value == text:
            return same
        if len(value) != length:
            return different
        if length > 64:
            run.spend(weight(text))
        return same if fold(value) == folded else different

    return compare


def _with_constant(symbol: str, code: Code, constant: Operand) -> Code:
    general, kind = BINARY[symbol], type(constant)
    direct = RELATIONS.get(symbol, general) if kind in (int, float, bool) else general

    def apply(my: Scope, target: Scope, run: Run) -> Operand:
        value = code(my, target, run)
        return direct(value, constant) if type(value) is kind else general(value, constant)

    return apply


def _pair(symbol: str, first: Code, second: Code) -> Code:
    general = BINARY[symbol]
    on_integers = RELATIONS.get(symbol, general)

    def apply(my: Scope, target: Scope, run: Run) -> Operand:
        left, right = first(my, target, run), second(my, target, run)
        if type(left) is int and type(right) is int:
            return on_integers(left, right)
        if type(left) is str and type(right) is str:
            run.spend(weight(left))
        return general(left, right)

    return apply


def _left_to_right(symbols: list[str], codes: list[Code]) -> Code:
    # No operator gives a string, so only the first can meet two of them, and _pair charges for that.
    first = _pair(symbols[0], codes[0], codes[1])
    rest = [(BINARY[symbol], code) for symbol, code in zip(symbols[1:], codes[2:], strict=True)]

    def apply(my: Scope, target: Scope, run: Run) -> Operand:
        value = first(my, target, run)
        for operate, code in rest:
            value = operate(value, code(my, target, run))
        return value

    return apply


def _fallback(node: tree.Fallback) -> Code:
    codes = _children(node)

    def first_defined(my: Scope, target: Scope, run: Run) -> Operand:
        for code in codes:
            if (value := code(my, target, run)) is not UNDEFINED:
                return value
        return UNDEFINED

    return first_defined


def _list(node: tree.ListOf) -> Code:
    def written(members: list[Operand]) -> WrittenList:
        value = WrittenList(members)
        value.tree = node
        return value

    literals = [child.value for child in node.children if isinstance(child, tree.Literal)]
    if len(literals) == len(node.children):
        return _constant(written(literals))
    codes = _children(node)
    return lambda my, target, run: written([code(my, target, run) for code in codes])


def _ad(node: tree.AdOf) -> Code:
    # These expressions never leave the evaluation, so they need no source.
    ad = ClassAd({name: Expression("", child) for name, child in zip(node.names, node.children, strict=True)})
    return lambda my, target, run: Record(ad, my, target)


_COMPILERS: Final[dict[type[tree.Node], Callable[[Any], Code]]] = {
    tree.Literal: lambda node: _constant(node.value),
    tree.Name: lambda node: scopes.bare_name(node.key),
    tree.RootName: _root_name,
    tree.Select: _select,
    tree.Index: _index,
    tree.Call: lambda node: compile_call(node, _children(node)),
    tree.Unary: _unary,
    tree.Chain: _chain,
    tree.Choice: lambda node: choice(_children(node)),
    tree.Fallback: _fallback,
    tree.Group: lambda node: compile_tree(tree.ungrouped(node)),
    tree.ListOf: _list,
    tree.AdOf: _ad,
}
