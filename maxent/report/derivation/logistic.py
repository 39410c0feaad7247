"""The logistic curve, which is the answer where each group has one outcome of 0 and one of 1."""

from collections.abc import Iterator

import numpy as np

from maxent.arrays import Array
from maxent.backends.listed.memory import MemoryBackend
from maxent.backends.listed.within import within_names
from maxent.language.tree import Call, Name, Node, Number, names_in
from maxent.report.derivation.symbols import MOST_LISTED, Symbols
from maxent.report.document import Part
from maxent.report.notation import UnprintableError, latex, latex_name, latex_sum, latex_times
from maxent.supports.finite import Product


def _response(symbols: Symbols) -> str | None:
    """The one variable that differs within a group, if it is 0 or 1 and the prior ignores it."""
    backend, support = symbols.backend, symbols.backend.support
    if not (isinstance(backend, MemoryBackend) and isinstance(support, Product)):
        return None
    left = set(support.names) - set(within_names(backend.statement.within) or ())
    if len(left) != 1 or len(support.names) < 2:
        return None
    axis = support.position(name := left.pop())
    logs = np.zeros(support.size) if backend.log_prior is None else backend.log_prior
    logs = logs.reshape(support.shape)
    even = np.array_equal(logs, np.flip(logs, axis))
    return name if even and support.column(axis).tolist() in ([0, 1], [1, 0]) else None


def _other_factor(feature: Node | None, response: str) -> Node:
    if feature == Name(response):
        return Number(1.0)
    if isinstance(feature, Call) and feature.op == "*":
        for own, other in (feature.args, feature.args[::-1]):
            if own == Name(response) and response not in names_in(other):
                return other
    raise UnprintableError


def logistic_parts(symbols: Symbols, eta: Array) -> Iterator[Part]:
    response, used = _response(symbols), np.flatnonzero(eta).tolist()
    if response is None or len(used) > MOST_LISTED:
        return
    try:
        name, digits = latex_name(response), symbols.digits
        factors = [latex(_other_factor(symbols.trees[at], response), 1, digits) for at in used]
    except UnprintableError:
        return
    pairs = zip(eta[used], factors, strict=True)
    terms = (
        symbols.figure(own) if f == "1" else latex_times(symbols.figure(own), f) for own, f in pairs
    )
    yield symbols.say(
        "A group has two outcomes, so divide one by the other, and $A_{@g}$ cancels. The log odds "
        "of $@name = 1$ within a group are",
        name=name,
    )
    yield symbols.math(r"\zeta = @terms", terms=latex_sum(terms))
    yield symbols.say(r"and its probability is the logistic curve, $1 / (1 + e^{-\zeta})$.")
