"""A ratio is as large as you like beside a zero of its divisor, where it has no value."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from maxent.backends.answer import Answer
from maxent.core.tolerances import COVER_GAP
from maxent.errors import MaxEntError, NotAttainedError, shorten
from maxent.language.constraints import Statistic
from maxent.language.divisors import divisors, size
from maxent.language.linear import Requirement
from maxent.language.tree import Node, show
from maxent.search.base import SearchBackend

BESIDE = 1e-5  # of a divisor's size


def _with_divisor(
    backend: SearchBackend, item: Requirement, divisor: Node, value: float
) -> Answer | None:
    """The answer when that stands in place of the constraint."""
    from maxent.search.choice import compile_statement

    fixed = Statistic(divisor).compared("==", value)
    stated = (fixed if own is item else getattr(own, "relation", own) for own in backend.stated)
    with suppress(MaxEntError):
        return compile_statement(replace(backend.statement, constraints=(*stated,))).solve("newton")
    return None


def _falls_to_pole(backend: SearchBackend, item: Requirement, divisor: Node, bar: float) -> bool:
    """Whether the constraint holds beside the pole, at a cost that falls below `bar` there."""
    if not (limit := _with_divisor(backend, item, divisor, 0.0)) or limit.objective >= bar:
        return False
    step = BESIDE * float(limit.distribution.statistic(size(divisor)))
    return any(
        near.objective > limit.objective
        and item.lower <= near.distribution.statistic(item.subject) <= item.upper
        for near in (_with_divisor(backend, item, divisor, side * step) for side in (1, -1))
        if near
    )


def refuse_pole(backend: SearchBackend, found: Answer | None) -> None:
    """Raise if some bound is met more cheaply beside a pole than it is in `found`."""
    bar = found.objective - COVER_GAP if found else np.inf
    for item in (item for item in backend.free if item.lower < item.upper and not item.spread):
        for divisor in divisors(item.subject):
            if _falls_to_pole(backend, item, divisor, bar):
                shown = shorten(show(divisor))
                raise NotAttainedError(
                    "The entropy has a least upper bound, but no distribution reaches it: "
                    f"{shorten(item.relation)} is met at ever less cost as {shown} goes to 0, "
                    f"where it has no value. Bound {shown} away from 0, or multiply it out."
                )
