"""The ClassAd expression language. The names in `__all__`, `words` and `clauses` are the public interface.

Text becomes tokens (`lexer`), a tree (`parser`, `tree`) and, on first use, closures (`compiler`). The closures look
names up through `scopes` and compute with `operators` and `functions`, within the budget in `limits`.
"""

from fallow.classad.ad import ClassAd
from fallow.classad.expression import Expression, parse
from fallow.classad.lexer import ClassAdSyntaxError, is_name
from fallow.classad.printer import unparse
from fallow.classad.tree import Reference
from fallow.classad.values import ERROR, UNDEFINED, Value, is_true

__all__ = [
    "ERROR",
    "UNDEFINED",
    "ClassAd",
    "ClassAdSyntaxError",
    "Expression",
    "Reference",
    "Value",
    "is_name",
    "is_true",
    "parse",
    "unparse",
]
