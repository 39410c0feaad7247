"""Where a function of moments has a pole: at the zeros of divisors that can change sign."""

from collections.abc import Iterator

from maxent.language.tree import (
    Call,
    Node,
    Number,
    call,
    conditioned,
    has_moment,
    is_moment,
    unconditioned,
)

NEVER_NEGATIVE = ("P", "Var", "Std", "Kurt", "sqrt", "exp")


def _keeps_its_sign(node: Node) -> bool:
    if not isinstance(node, Call):
        return True
    op = unconditioned(node)[0].op if is_moment(node) else node.op
    return op in NEVER_NEGATIVE or (op in ("*", "/", "^") and all(map(_keeps_its_sign, node.args)))


def divisor_of(node: Node) -> Node | None:
    """What this one operation divides by."""
    if not isinstance(node, Call):
        return None
    if node.op == "^" and getattr(node.args[1], "value", 0) < 0:
        return node.args[0]
    return node.args[1] if node.op == "/" else None


def divisors(node: Node) -> Iterator[Node]:
    """Those that can pass through zero."""
    if isinstance(node, Call) and has_moment(node) and not is_moment(node):
        if (below := divisor_of(node)) and not _keeps_its_sign(below):
            yield below
        for part in node.args:
            yield from divisors(part)


def size(node: Node) -> Node:
    """What it would come to if nothing in it cancelled, so that its rounding is a share of that."""
    if not isinstance(node, Call):
        return call("abs", node)
    if not is_moment(node):
        exact = node.op in ("+", "*", "neg")
        return call("abs", call(node.op, *map(size, node.args)) if exact else node)
    moment, condition = unconditioned(node)
    if moment.op in ("Corr", "Skew"):
        return Number(1.0)
    if moment.op == "Cov":
        return call("*", *(conditioned(call("Std", f), condition) for f in moment.args))
    if moment.op != "E":
        return call("abs", node)
    return call("sqrt", conditioned(call("E", call("*", *moment.args * 2)), condition))
