"""An expression as a sum, or as a product, of parts that each have few variables."""

import math
from collections import defaultdict
from collections.abc import Container, Iterable
from functools import reduce
from itertools import product
from typing import Protocol

from maxent.language.tree import LOGICAL, Call, Node, Number, call, minus, names_in, walk

MOST_TERMS = 300_000  # from multiplying out one product
POWERS = (2, 3, 4)  # that are multiplied out

Scope = frozenset[str]
Terms = dict[Scope, Node]


class Space(Protocol):
    """The variables, and one outcome that is typical of those that matter."""

    def __contains__(self, name: object) -> bool: ...

    def is_small(self, scope: Scope) -> bool:
        """Whether a table over these variables costs next to nothing."""

    def typical(self, node: Node) -> float: ...


def scope_of(node: Node, variables: Container[str]) -> Scope:
    return frozenset(name for name in names_in(node) if name in variables)


def total_of(nodes: list[Node]) -> Node:
    return nodes[0] if len(nodes) == 1 else call("+", *nodes)


def _gathered(pairs: Iterable[tuple[Scope, Node]]) -> Terms:
    nodes = defaultdict(list)
    for scope, node in pairs:
        nodes[scope].append(node)
    return {scope: total_of(own) for scope, own in nodes.items()}


def _multiplied(left: Terms, right: Terms) -> Terms:
    pairs = product(left.items(), right.items())
    return _gathered((a | b, call("*", f, g)) for (a, f), (b, g) in pairs)


def centred(terms: Terms, variables: Space) -> Terms:
    """Each less its typical value, and those as one constant; so that no offsets must cancel."""
    if len(terms) < 2:
        return terms
    values = {scope: variables.typical(term) for scope, term in terms.items()}
    values = {scope: value if math.isfinite(value) else 0.0 for scope, value in values.items()}
    moved = {scope: minus(term, values[scope]) for scope, term in terms.items() if scope}
    constant = math.fsum(values.values())
    return moved | ({frozenset(): Number(constant)} if constant else {})


def _is_better_whole(node: Call, variables: Space) -> bool:
    """If its terms would tie all of its few variables anyway, or could be 0 × ∞."""
    scopes = {scope_of(part, variables) for part in node.args} - {frozenset()}
    singular = any(getattr(part, "op", "") == "log" for part in walk(node))
    tied = node.op == "^" or (len(scopes) == 1 and all(map(names_in, node.args)))
    return (tied or (singular and len(scopes) > 1)) and variables.is_small(
        scope_of(node, variables)
    )


def terms_of(node: Node, variables: Space) -> Terms:
    """Terms that add up to the node, one for each set of variables.

    A node stays whole if one of its terms would have all of its variables anyway.
    """
    scope = scope_of(node, variables)
    terms = _taken_apart(node, variables) if isinstance(node, Call) and len(scope) > 1 else {}
    return terms if terms and scope not in terms else {scope: node}


def _taken_apart(node: Call, variables: Space) -> Terms:
    op, first, last = node.op, node.args[0], node.args[-1]
    if op == "+":
        return _gathered(pair for part in node.args for pair in terms_of(part, variables).items())
    if op == "neg":
        return {scope: call(op, term) for scope, term in terms_of(first, variables).items()}
    if op in ("/", "when"):
        split, kept = (first, last) if op == "/" else (last, first)
        shared = scope_of(kept, variables)
        return _gathered(
            (scope | shared, call(op, term, kept) if op == "/" else call(op, kept, term))
            for scope, term in terms_of(split, variables).items()
        )
    if op in ("*", "^") and _is_better_whole(node, variables):
        return {}
    if op == "*":
        parts = [terms_of(first, variables), terms_of(last, variables)]
    elif op == "^" and isinstance(last, Number) and last.value in POWERS:
        parts = [terms_of(first, variables)] * int(last.value)
    else:
        return {}
    if math.prod(map(len, parts)) > MOST_TERMS:
        return {}
    if all(any(part) for part in parts):  # neither is a mere coefficient
        parts = [centred(part, variables) for part in parts]
    return reduce(_multiplied, parts)


def _truth(node: Node) -> Node:
    return node if getattr(node, "op", "") in LOGICAL else call("!=", node, Number(0.0))


def factors_of(node: Node, variables: Space) -> list[Node]:
    """Factors whose product is the node."""
    if not isinstance(node, Call) or len(scope_of(node, variables)) < 2:
        return [node]
    op, first, last = node.op, node.args[0], node.args[-1]
    if op == "exp" or (op == "^" and isinstance(first, Number) and first.value > 0):
        return [call(op, *node.args[:-1], term) for term in terms_of(last, variables).values()]
    if op == "/":
        below = (call("/", Number(1.0), part) for part in factors_of(last, variables))
        return [*factors_of(first, variables), *below]
    if op == "^" and isinstance(last, Number) and last.value in POWERS:
        return [call(op, part, last) for part in factors_of(first, variables)]
    parts = {
        "*": node.args,
        "neg": (Number(-1.0), first),
        "when": (_truth(first), last),
        "and": tuple(map(_truth, node.args)),
    }.get(op)
    return [own for part in parts for own in factors_of(part, variables)] if parts else [node]
