"""The gate's own sum over a junction tree.

It shares no index and no pass with the solver's. Tables are matched by their variables, and each
variable is summed out only once no table that is left has it.
"""

from collections import defaultdict

import numpy as np

from maxent.arrays import HUGE, Array
from maxent.core.junction import JunctionTree
from maxent.features.factored import Scope


def _log_sum(logs: Array) -> Array:
    """Over the last axis."""
    peaks = np.maximum(logs.max(axis=-1, keepdims=True), -HUGE)
    return np.asarray(np.log(np.exp(logs - peaks).sum(axis=-1, keepdims=True)) + peaks)


def _summed_to(table: Array, scope: Scope, kept: Scope) -> Array:
    labels = [at for at, variable in enumerate(scope) if variable in kept]
    return np.asarray(np.einsum(table, range(len(scope)), labels))


def eliminated(tree: JunctionTree, log_weights: Array) -> tuple[float, Array, Array]:
    """A, and for each cell log p(cell | row) and p. `log_weights` is overwritten."""
    messages: dict[int, list[tuple[Scope, Array]]] = defaultdict(list)
    peaks, p = np.empty(len(tree.cliques)), np.empty(len(log_weights))
    for variable, clique in reversed(list(enumerate(tree.cliques))):
        logs = tree.table(log_weights, variable)
        for scope, message in messages.pop(variable, ()):
            logs += message.reshape([tree.sizes[v] if v in scope else 1 for v in clique])
        sums = _log_sum(logs)
        logs -= np.maximum(sums, -HUGE)
        peaks[variable] = sums.max()
        if clique[1:]:
            messages[max(clique[:-1])].append((clique[:-1], sums - peaks[variable]))
    conditionals = np.exp(log_weights)
    for variable, clique in enumerate(tree.cliques):
        shares = np.ones(())
        if clique[1:]:
            parent = max(clique[:-1])
            shares = _summed_to(tree.table(p, parent), tree.cliques[parent], clique[:-1])
        tree.table(p, variable)[...] = tree.table(conditionals, variable) * shares[..., None]
    return float(peaks.sum()), log_weights, p
