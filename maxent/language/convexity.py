"""Which statements leave a convex set of distributions, as far as their form shows."""

from maxent.language.tree import (
    Call,
    Node,
    Number,
    call,
    has_moment,
    is_moment,
    scaled,
    unconditioned,
)

CONVEX, CONCAVE = 1, -1
BENDS = {"Var": CONCAVE, "Std": CONCAVE, "CVaR": CONVEX}  # in p
RISING = {"sqrt": CONCAVE, "log": CONCAVE, "min": CONCAVE, "exp": CONVEX, "max": CONVEX}


def bends(node: Node, way: int) -> bool:
    """Whether it is convex in p, or concave. What has no moments must be a Number."""
    if not isinstance(node, Call):
        return True
    op, parts = node.op, node.args
    if is_moment(node):
        linear = op in ("E", "P") and not has_moment(parts[0])
        return linear or BENDS.get(op) == way
    if op == "+" or RISING.get(op) == way:
        return all(bends(part, way) for part in parts)
    if factored := _factored(node):
        return bends(factored[1], way if factored[0] >= 0 else -way)
    if op == "abs" or (op == "^" and parts[1] == Number(2.0)):
        return way == CONVEX and bends(parts[0], CONVEX) and bends(parts[0], CONCAVE)
    return False


def _factored(node: Call) -> tuple[float, Node] | None:
    """A number, and what it multiplies."""
    first, last = node.args[0], node.args[-1]
    if node.op == "neg":
        return -1.0, first
    if node.op in ("*", "/") and isinstance(last, Number) and last.value:
        return last.value ** (1 if node.op == "*" else -1), first
    return (first.value, last) if node.op == "*" and isinstance(first, Number) else None


def is_convex_set(node: Node, way: int, bound: float) -> bool:
    """Of node ≤ bound if `way` is CONVEX, and of node ≥ bound if it is CONCAVE."""
    if bends(node, way):
        return True
    assert isinstance(node, Call)
    if (factored := _factored(node)) and (factor := factored[0]):
        return is_convex_set(factored[1], way if factor > 0 else -way, bound / factor)
    if node.op == "given":  # times the condition's probability, it bends as it would without one
        return bends(unconditioned(node)[0], way)
    spread = node.op == "/" and getattr(node.args[1], "op", "") in ("Var", "Std")
    return spread and bends(call("+", node.args[0], scaled(-bound, node.args[1])), way)
