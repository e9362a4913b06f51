"""Builds the syntax tree, by precedence climbing."""

from typing import Final

from fallow.classad import slips, tree
from fallow.classad.lexer import CONSTANTS, ClassAdSyntaxError, Token, tokenize
from fallow.classad.limits import MAX_LENGTH, MAX_NESTING
from fallow.classad.tree import Node
from fallow.classad.values import LARGEST_INTEGER, SMALLEST_INTEGER

_LOOSEST_FIRST: Final = ("||", "&&", "|", "^", "&", "== != =?= =!=", "< <= > >=", "<< >> >>>", "+ -", "* / %")
_PRECEDENCE: Final = {symbol: level for level, row in enumerate(_LOOSEST_FIRST, 1) for symbol in row.split()}
_CLOSERS: Final = {"(": ")", "[": "]", "{": "}"}
_TOO_DEEP: Final = f"the expression is nested more than {MAX_NESTING} deep. Move parts into attributes of their own."


def build_tree(text: str) -> Node:
    if not text:
        raise ClassAdSyntaxError("the expression is empty.")
    if len(text) > MAX_LENGTH:
        raise ClassAdSyntaxError(f"the expression has {len(text):,} characters, and the limit is {MAX_LENGTH:,}.")
    try:
        root = _Parser(text).whole()
    except RecursionError:
        raise ClassAdSyntaxError(_TOO_DEEP) from None
    if root.height > MAX_NESTING:
        raise ClassAdSyntaxError(_TOO_DEEP)
    return root


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.pending = tokenize(text)[::-1]
        self.depth = 0

    def whole(self) -> Node:
        root = self.expression()
        if self.peek() != "end":
            raise self.unexpected("an operator")
        return root

    def peek(self) -> str:
        return self.pending[-1][0]

    def accept(self, kind: str) -> bool:
        if self.pending[-1][0] != kind:
            return False
        self.pending.pop()
        return True

    def expect(self, kind: str) -> None:
        if not self.accept(kind):
            raise self.unexpected(f"'{kind}'")

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise ClassAdSyntaxError(_TOO_DEEP)

    def expression(self) -> Node:
        self.descend()
        parts = [self.binary(1)]
        while self.accept("?"):
            if self.accept(":"):
                parts[-1] = tree.Fallback("? :", parts[-1], self.expression())
                break
            parts.append(self.expression())
            self.expect(":")
            parts.append(self.binary(1))
        self.depth -= 1
        return tree.Choice(*parts) if len(parts) > 1 else parts[0]

    def binary(self, loosest: int) -> Node:
        node = self.unary()
        while (level := _PRECEDENCE.get(self.peek(), 0)) >= loosest:
            operators, operands = [], [node]
            while _PRECEDENCE.get(self.peek()) == level:
                operators.append(self.pending.pop()[0])
                operands.append(self.binary(level + 1))
            node = tree.Chain(operators, operands)
        return node

    def unary(self, *, with_fallbacks: bool = True) -> Node:
        if self.peek() not in ("-", "+", "!", "~"):
            node = self.postfix(self.primary())
        elif (operator := self.pending.pop()[0]) == "-" and self.peek() == "number":
            node = self.postfix(self.number(-1))
        else:
            self.descend()
            node = tree.Unary(operator, self.unary())
            self.depth -= 1
        if with_fallbacks and self.peek() == "?:":
            options = [node]
            while self.accept("?:"):
                options.append(self.unary(with_fallbacks=False))
            return tree.Fallback("?:", *options)
        return node

    def postfix(self, node: Node) -> Node:
        while True:
            if self.accept("."):
                node = tree.Select(self.name(), node)
            elif self.peek() == "[":
                opener = self.pending.pop()
                node = tree.Index(node, self.expression())
                self.close(opener)
            else:
                return node

    def primary(self) -> Node:
        kind = self.peek()
        if kind in ("name", "quoted"):
            name = self.name()
            return tree.Call(name, *self.items()) if self.peek() == "(" else tree.Name(name)
        if kind == "number":
            return self.number(1)
        if kind == "string":
            return tree.Literal(self.pending.pop()[1][1:-1].replace('\\"', '"'))
        if kind == "constant":
            return tree.Literal(CONSTANTS[self.pending.pop()[1].lower()])
        if kind == "(":
            opener = self.pending.pop()
            group = tree.Group(self.expression())
            self.close(opener)
            return group
        if kind == "{":
            return tree.ListOf(*self.items())
        if kind == "[":
            return self.ad()
        if self.accept("."):
            return tree.RootName(self.name())
        raise self.unexpected("a value")

    def name(self) -> str:
        if self.peek() == "name":
            return self.pending.pop()[1]
        if self.peek() == "quoted":
            return self.pending.pop()[1][1:-1].replace("\\'", "'")
        raise self.unexpected("an attribute name")

    def number(self, sign: int) -> Node:
        _, digits, position = self.pending.pop()
        if not digits.isdigit():
            return tree.Literal(sign * float(digits))
        if digits[0] == "0" and len(digits) > 1:
            raise self.error("an integer starts with 0", position, "It could be read as octal, so drop the zero.")
        if len(digits) > len(str(LARGEST_INTEGER)) or not SMALLEST_INTEGER <= sign * int(digits) <= LARGEST_INTEGER:
            raise self.error("an integer does not fit in 64 bits", position, "Add .0 to make it a real number.")
        return tree.Literal(sign * int(digits))

    def items(self) -> list[Node]:
        opener = self.pending.pop()
        found = []
        if self.peek() not in (_CLOSERS[opener[0]], "end"):
            found.append(self.expression())
            while self.accept(","):
                found.append(self.expression())
        self.close(opener, "',' or ")
        return found

    def ad(self) -> Node:
        opener = self.pending.pop()
        spellings: dict[str, str] = {}
        attributes = {}
        while self.peek() not in ("]", "end"):
            if self.accept(";"):
                continue
            name = self.name()
            self.expect("=")
            attributes[spellings.setdefault(name.lower(), name)] = self.expression()
            if self.peek() != ";":
                break
        self.close(opener, "';' or ")
        return tree.AdOf(attributes)

    def close(self, opener: Token, alternative: str = "") -> None:
        bracket, _, position = opener
        closer = _CLOSERS[bracket]
        if self.peek() == "end":
            raise self.error(f"'{bracket}' is never closed", position, f"Add the missing '{closer}'.")
        if not self.accept(closer):
            raise self.unexpected(f"{alternative}'{closer}'")

    def unexpected(self, wanted: str) -> ClassAdSyntaxError:
        kind, word, position = self.pending[-1]
        if kind == "end":
            return self.error(f"expected {wanted} but the expression ends", position)
        if kind == "stray" and word == '"':
            return self.error("a string is never closed", position, 'Add the missing ".')
        if kind == "stray" and word == "/":
            return self.error("a comment is never closed", position, "Add the missing */.")
        if kind in _CLOSERS.values() and not self.depth:
            return self.error(f"'{word}' closes nothing", position, "Remove it, or add the opening bracket.")
        if kind == "stray":
            word = self.text[position:].split(" ", 1)[0]
        problem = f"expected {wanted} but found {word[:20]!r}"
        return self.error(problem, position, slips.advice(self.text, position))

    def error(self, problem: str, position: int, fix: str = "") -> ClassAdSyntaxError:
        return ClassAdSyntaxError(slips.describe(problem, self.text, position, fix))
