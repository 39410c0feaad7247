"""Means that nothing in a statement depends on, and the natural value for each."""

import numpy as np

from maxent.backends.backend import Backend
from maxent.language.enclosure import is_opaque
from maxent.language.polynomial import expand
from maxent.language.tree import Name, Node, names_in, outermost_moments, unconditioned
from maxent.supports.ranges import Interval

CENTRAL = ("Var", "Std", "Cov", "Corr", "Skew", "Kurt")


def natural_means(backend: Backend) -> dict[str, float]:
    """Without a prior, for each interval that only central moments mention.

    On the line, every mean is as good, and 0 is chosen. Between two ends, a given variance leaves
    most entropy in the middle. With one end, the mass moves away from it for ever: NaN.
    """
    subjects = [item.subject for item in backend.requirements]
    if backend.statement.has_prior or backend.statement.is_capped or is_opaque(subjects):
        return {}
    means, moments = {}, [moment for node in subjects for moment in outermost_moments(node)]
    for name, ends in getattr(backend.support, "ranges", {}).items():
        own = [moment for moment in moments if name in names_in(moment)]
        if not (own and isinstance(ends, Interval)):
            continue
        if np.isfinite(ends.hi - ends.lo):
            if all(moment.op in ("Var", "Std") and moment.args == (Name(name),) for moment in own):
                means[name] = ends.lo / 2 + ends.hi / 2
        elif all(_ignores_shifts(moment, name) for moment in own):
            means[name] = 0.0 if ends == Interval() else np.nan
    return means


def _ignores_shifts(node: Node, name: str) -> bool:
    moment, condition = unconditioned(node)
    terms = (term for argument in moment.args for term in expand(argument))
    own = (term for term in terms if name in names_in(*(factor for factor, _ in term)))
    linear = all(term == {(Name(name), 1)} for term in own)
    return moment.op in CENTRAL and name not in names_in(condition) and linear
