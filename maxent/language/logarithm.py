"""log h as a tree of its own, so that no product, power, sum or exponential underflows first."""

from collections.abc import Callable

import numpy as np

from maxent.arrays import Array
from maxent.errors import ProblemError
from maxent.language.tree import Call, Given, Name, Node, Number, call

SUBNORMAL = -745.2, -700.0  # logarithms of the numbers that are about to underflow
NEGLIGIBLE = 1e-14  # of the mass


def logarithm(node: Node, never_negative: Callable[[Node], bool], *, lone: bool) -> Node:
    """log |node|."""

    def log(node: Node) -> Node:
        op, parts = (node.op, node.args) if isinstance(node, Call) else ("", ())
        if op == "exp":
            return parts[0]
        if op in ("*", "/"):
            second = log(parts[1])
            return call("+", log(parts[0]), second if op == "*" else call("neg", second))
        if op in ("abs", "neg", "sqrt"):
            return call("*", Number(0.5), log(parts[0])) if op == "sqrt" else log(parts[0])
        if op == "^" and any(isinstance(part, Number) and part.value for part in parts):
            return call("*", parts[1], log(parts[0]))
        if op in ("+", "min", "max") and all(map(never_negative, parts)):
            return call("logaddexp" if op == "+" else op, *map(log, parts))
        if op == "when":
            holds = call("log", call("!=", parts[0], Number(0.0)))
            return call("+", holds, call("when", parts[0], log(parts[1])))
        if isinstance(node, Given) and lone and (scipy := _scipy_logarithm(node)):
            return scipy
        return call("log", call("abs", node))

    return log(node)


def _scipy_logarithm(node: Given) -> Node | None:
    """A SciPy pdf or pmf has a logarithm of its own, and a support that is known exactly."""
    owner, name = getattr(node.value, "__self__", None), getattr(node.value, "__name__", "")
    if name not in ("pdf", "pmf") or not hasattr(owner, f"log{name}"):
        return None
    terms: list[Node] = [Given(getattr(owner, f"log{name}"), opaque=True)]
    try:
        ends = owner.support()  # type: ignore[union-attr]
    except (AttributeError, TypeError):
        ends = -np.inf, np.inf
    for op, end in zip((">=", "<="), ends, strict=True):
        if np.ndim(end) == 0 and np.isfinite(end):
            terms.append(call("log", call(op, Name("x"), Number(float(end)))))
    return call("+", *terms)


def with_logs_taken_apart(
    node: Node, never_negative: Callable[[Node], bool], *, lone: bool
) -> Node:
    """The same for each log(...) that a user wrote."""
    if not isinstance(node, Call):
        return node
    if node.op == "log" and isinstance(node.args[0], Call) and never_negative(node.args[0]):
        return logarithm(node.args[0], never_negative, lone=lone)
    return call(node.op, *(with_logs_taken_apart(a, never_negative, lone=lone) for a in node.args))


def refuse_underflow(log_h: Array, p: Array | None = None) -> None:
    """A prior that fades into zeros has underflowed, and the answer must not reach that far."""
    faint = (log_h > -np.inf) & (log_h < SUBNORMAL[1])
    faded = faint.any() and log_h.min() == -np.inf and log_h[faint].min() > SUBNORMAL[0] - 10
    if faded and (p is None or p[faint].sum() > NEGLIGIBLE):
        raise ProblemError(
            "The targets need outcomes where the prior is too small for floating point. Give its "
            "logarithm as log_prior."
        )
