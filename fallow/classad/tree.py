"""The syntax tree. Runs of operators are flat, so a long `a || b || …` is wide and not deep."""

from typing import NamedTuple

from fallow.classad.values import Value


class Reference(NamedTuple):
    """An attribute that an expression may read."""

    scope: str  # "my", "target", or "" for a bare name, which is looked for in both
    name: str  # in lower case


class Node:
    __slots__ = ("children", "height", "size")

    def __init__(self, *children: "Node") -> None:
        self.children = children
        self.height: int = 1
        self.size: int = 1
        for child in children:
            self.size += child.size
            if child.height >= self.height:
                self.height = child.height + 1


class Literal(Node):
    __slots__ = ("value",)

    def __init__(self, value: Value) -> None:
        super().__init__()
        self.value = value


class Named(Node):
    __slots__ = ("key", "name")

    def __init__(self, name: str, *children: Node) -> None:
        super().__init__(*children)
        self.name = name
        self.key = name.lower()


class Name(Named):
    """`name`"""

    __slots__ = ()


class RootName(Named):
    """`.name`"""

    __slots__ = ()


class Select(Named):
    """`child.name`"""

    __slots__ = ()

    @property
    def scope(self) -> str:
        """Which ad a `MY.` or `TARGET.` prefix names; empty for any other selection."""
        base = self.children[0]
        return base.key if isinstance(base, Name) and base.key in ("my", "target") else ""


class Call(Named):
    """`name(children)`"""

    __slots__ = ()


class Unary(Named):
    """An operator, which is the name, before one child."""

    __slots__ = ()


class Chain(Node):
    """Children with operators of one precedence between them, applied from the left."""

    __slots__ = ("operators",)

    def __init__(self, operators: list[str], children: list[Node]) -> None:
        super().__init__(*children)
        self.operators = operators


class Choice(Node):
    """`test ? result : test ? result : otherwise`, with the children in that order."""

    __slots__ = ()


class Fallback(Node):
    """`child ?: child ?: …`. Written `? :` it means the same but binds loosely, like a Choice."""

    __slots__ = ("operator",)

    def __init__(self, operator: str, *children: Node) -> None:
        super().__init__(*children)
        self.operator = operator


class Index(Node):
    """`child[child]`"""

    __slots__ = ()


class Group(Node):
    """`(child)`, kept so that an expression prints as it was written."""

    __slots__ = ()


class ListOf(Node):
    """`{children}`"""

    __slots__ = ()


class AdOf(Node):
    """`[name = child; …]`"""

    __slots__ = ("names",)

    def __init__(self, attributes: dict[str, Node]) -> None:
        super().__init__(*attributes.values())
        self.names = tuple(attributes)


def ungrouped(node: Node) -> Node:
    while isinstance(node, Group):
        node = node.children[0]
    return node
