"""Penalties on η, seen from the dual: l1 is a band on each moment, and l2 a soft target."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from maxent.arrays import Array
from maxent.core.program import Targets
from maxent.errors import ProblemError, listing, shorten
from maxent.language.constraints import E, Relation


class Penalty(NamedTuple):
    """l1·|η| + l2·η²/2, by feature, comes off the summed log-likelihood."""

    l1: Array
    l2: Array

    @classmethod
    def read(cls, l1: Any, l2: Any, penalised: Array) -> "Penalty":
        def each(name: str, value: Any) -> Array:
            try:
                own = (
                    np.full(len(penalised), np.nan)
                    if isinstance(value, str)
                    else np.broadcast_to(np.asarray(value, float), len(penalised))
                )
            except (TypeError, ValueError):
                own = np.full(1, np.nan)
            if not ((own >= 0) & (own < np.inf)).all():
                raise ProblemError(
                    f"{name} is a number from 0 up, or one for each of the {len(penalised):,} "
                    f"features, not {shorten(repr(value))}."
                )
            return np.asarray(own * penalised)

        return cls(each("l1", l1), each("l2", l2))

    def __bool__(self) -> bool:
        return bool(self.l1.any() or self.l2.any())

    def times(self, factor: float) -> "Penalty":
        return Penalty(self.l1 * factor, self.l2 * factor)

    def targets(self, means: Array, observations: float) -> Targets:
        room = self.l1 / observations
        return Targets.of(means - room, means + room, self.l2 / observations)


def by_label(name: str, penalty: Any, labels: Iterable[Any]) -> list[Any]:
    """Its values, in the order of the labels."""
    given, wanted = {str(key): value for key, value in penalty.items()}, [*map(str, labels)]
    if {*given} != {*wanted}:
        raise ProblemError(f"{name} needs the labels {listing(wanted)}, not {listing(given)}.")
    return [given[label] for label in wanted]


def matching(feature: Any, targets: Targets, entries: int | slice, **more: Any) -> Relation:
    """The constraint that makes these entries' moments those of the sample, as far as is asked."""
    lower = targets.lower[entries]
    upper = targets.upper[entries]
    softness = targets.softness[entries]
    relation = E(feature) == lower if np.all(lower == upper) else E(feature).between(lower, upper)
    relation = relation.soft(np.sqrt(softness)) if np.any(softness) else relation
    return replace(relation, rounding=targets.rounding[entries], **more)
