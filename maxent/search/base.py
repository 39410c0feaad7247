"""What the outer searches share: a backend that can solve each linear problem that they come to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from maxent.arrays import Array
from maxent.backends.answer import Answer
from maxent.backends.backend import Backend, Stated
from maxent.backends.distribution import Distribution
from maxent.backends.layout import Group, Layout
from maxent.backends.region.backend import ORDERS
from maxent.core.program import Program
from maxent.errors import InfeasibleError, MaxEntError, ProblemError, shorten
from maxent.language.evaluate import CONSTANTS, no_variable
from maxent.language.linear import Part, Requirement
from maxent.language.tree import (
    Number,
    call,
    has_moment,
    names_in,
    outermost_moments,
    unconditioned,
)

MOST_DROPPED = 8  # constraints; each costs a search


@dataclass(frozen=True, eq=False)
class SearchBackend(Backend):
    """Its answers belong to a backend of `inner`'s kind, with the linear problem that was found."""

    inner: Backend

    @property
    def is_ready(self) -> bool:
        return True

    def compile(self) -> object:
        if self.functions:
            raise ProblemError(
                "Nonlinear constraints in CVXPY cannot go with moments that are not linear in p. "
                "Fix the means and variances under those."
            )
        for item in self.free:
            for name in sorted(names_in(item.subject) - {*self.support.names, *CONSTANTS}):
                raise ProblemError(
                    f"In {shorten(item.relation)}: {no_variable(name, self.support.names)}"
                )
        tests = [test for item in self.free for test in _conditions(item)]
        few = len(getattr(self.support, "ranges", ())) <= max(ORDERS)
        return tests and few and self.inner.restated(tests).sketch()

    @property
    def _constraints(self) -> Any:
        return self.inner._constraints

    @cached_property
    def free(self) -> list[Requirement]:
        return [item for item in self.requirements if item.is_free]

    def with_free(self, own: Sequence[Requirement], *more: Requirement) -> list[Stated]:
        """The constraints in their order, with these in place of the free ones."""
        instead = dict(zip(self.free, own, strict=True))
        return [*(instead.get(item, item) for item in self.stated), *more]  # type: ignore[arg-type]

    @cached_property
    def without_free(self) -> Backend:
        lifted = Part(Number(0.0), -np.inf, np.inf)
        return self.inner.restated(
            self.with_free([Requirement.plain(item.relation, lifted) for item in self.free])
        )

    @cached_property
    def layout(self) -> Layout:
        """A free constraint stands as its own feature."""
        layout = self.without_free.layout
        pairs = zip(map(_with_own_feature, self.stated), layout.groups, strict=True)
        return Layout([Group(item, group.width) for item, group in pairs], layout.order)

    def ruled_out(self, reason: str) -> InfeasibleError:
        """For a proof that used every constraint. Any that the verdict does not need is dropped."""
        from maxent.search.choice import compile_statement

        constraints, positions = self.statement.constraints, list(range(len(self.layout.entries)))
        for at in positions if 1 < len(constraints) == len(positions) <= MOST_DROPPED else ():
            fewer = replace(self.statement, constraints=constraints[:at] + constraints[at + 1 :])
            try:
                compile_statement(fewer).solve("newton")
            except InfeasibleError as error:
                positions = [own + (own >= at) for own in error.conflict]
                break
            except MaxEntError:
                continue
        return self.conflict(positions, reason)

    def conflict(self, positions: list[int], reason: str) -> InfeasibleError:
        together = " together" * (len(positions) > 1)
        return InfeasibleError(
            f"{self.layout.texts(positions)} cannot hold{together}: {reason}.", positions
        )

    def position(self, item: Requirement) -> int:
        return sum(group.count for group in self.layout.groups[: self.stated.index(item)])

    @property
    def prior(self) -> Distribution | None:
        return self.inner.prior

    @property
    def log_prior_total(self) -> float:
        return self.without_free.log_prior_total

    def posed(self) -> Program:
        return self.solve("newton").backend.posed()

    def covariance(self, answer: Answer) -> Array:
        return answer.backend.covariance(answer)


def _with_own_feature(item: Stated) -> Stated:
    if isinstance(item, Requirement) and item.is_free:
        return replace(item, parts=(Part(item.subject, item.lower, item.upper),))
    return item


def _conditions(item: Requirement) -> Iterator[Requirement]:
    """With no bounds, so that compiling them shows whether they are conditions, and can hold."""
    for node in outermost_moments(item.subject):
        moment, given = unconditioned(node)
        for test in filter(None, (given, moment.args[0] if moment.op == "P" else None)):
            if not has_moment(test):
                plain = Requirement.plain(item.relation, Part(Number(0.0), -np.inf, np.inf))
                yield replace(plain, subject=call("P", test), condition=given)
