"""A family of the user's own."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

from maxent.api.problem import problem_of
from maxent.api.solution import Solution
from maxent.families.base import ExponentialFamily, Form, show_parameter


class Family(ExponentialFamily):
    """Your own family, from a support and features, worked out numerically.

    Pick a member with `with_natural` or `with_mean`; until then η is zero.
    """

    def __init__(
        self, support: Any, features: Any, *, log_prior: Any = None, eta: Any = None
    ) -> None:
        several = isinstance(features, list | tuple)
        self._form = Form(support, list(features) if several else [features], log_prior)
        count = len(self._form.features)
        self._eta = self._form.vector(np.zeros(count) if eta is None else eta, "natural parameters")

    @property
    def form(self) -> Form:
        return self._form

    def closed_forms(self) -> Iterator[Any]:
        yield self._eta

    @cached_property
    def numerical(self) -> Solution:
        """This member as a `Solution`, with pdf, cdf, rvs and expect."""
        return Solution(problem_of(self._member.backend.statement), self._member)

    def with_natural(self, eta: Any) -> Self:
        support, features, log_prior = self._form
        return type(self)(support, features, log_prior=log_prior, eta=eta)

    def __repr__(self) -> str:
        return f"Family({self.form.support}, {self.form.features}, eta={show_parameter(self.eta)})"
