"""What every exponential family offers. An instance is one member of its family."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.backends.answer import Answer
from maxent.backends.statement import Statement
from maxent.errors import ProblemError, UnboundedError
from maxent.language.constraints import E, Statistic, as_node
from maxent.language.evaluate import Evaluator
from maxent.language.tree import Node, Number, call, scaled, show_number
from maxent.search.choice import compile_statement
from maxent.supports.columns import as_floats
from maxent.supports.finite import Table
from maxent.supports.ranges import Simplex


class Form(NamedTuple):
    """The support, φ and log h, as `maxent.solve` takes them."""

    support: Any
    features: Sequence[Any]
    log_prior: Any = None

    def table(self, points: Any) -> Table:
        if isinstance(points, pd.DataFrame):
            return Table(points)
        if isinstance(self.support, dict | Simplex):
            names = list(self.support) if isinstance(self.support, dict) else self.support.names
            return Table(pd.DataFrame(np.atleast_2d(points), columns=names))
        return Table.of_values(pd.Series(np.ravel(points)))

    def evaluated(self, nodes: Sequence[Node], points: Any) -> Array:
        table = self.table(points)
        columns = [table.flat(Evaluator(table)(node)) for node in nodes]
        return np.array(columns, dtype=float).reshape(len(nodes), table.size).T

    def phi(self, points: Any) -> Array:
        return self.evaluated([as_node(feature) for feature in self.features], points)

    def log_h(self, points: Any) -> Array:
        node = as_node(0 if self.log_prior is None else self.log_prior)
        return self.evaluated([node], points)[:, 0]

    def matching(self, means: Any) -> Array:
        """η for the member whose E[φ] is `means`."""
        means = self.vector(means, "mean parameters")
        constraints = [E(f) == mean for f, mean in zip(self.features, means, strict=True)]
        statement = Statement.read(self.support, constraints, log_prior=self.log_prior)
        return compile_statement(statement).solve("newton").eta_values

    def vector(self, values: Any, what: str) -> Array:
        vector = as_floats(values).ravel()
        if len(vector) != len(self.features) or not np.isfinite(vector).all():
            raise ProblemError(
                f"The family needs {len(self.features)} finite {what}, not {values}."
            )
        return vector


class ExponentialFamily(ABC):
    """p(x) = h(x) exp(η·φ(x) − A(η)).

    What a family has no closed form for is worked out by the solver.
    """

    @property
    @abstractmethod
    def form(self) -> Form: ...

    @abstractmethod
    def closed_forms(self) -> Iterator[Any]:
        """η, and then as many of A, ∇A and ∇²A as have a closed form."""

    def _figure(self, order: int, solved: Callable[[], Any]) -> Array:
        closed = next(islice(self.closed_forms(), order, None), None)
        return np.array(solved() if closed is None else closed, dtype=float)

    @property
    def eta(self) -> Array:
        """The natural parameters."""
        return np.array(next(self.closed_forms()), dtype=float)

    @abstractmethod
    def with_natural(self, eta: Any) -> Self:
        """Another member of the same family."""

    def with_mean(self, means: Any) -> Self:
        """The member of the same family whose E[φ] is `means`."""
        return self.with_natural(self.form.matching(means))

    @cached_property
    def _member(self) -> Answer:
        form = self.form
        terms = [scaled(float(e), as_node(f)) for e, f in zip(self.eta, form.features, strict=True)]
        base = Number(0.0) if form.log_prior is None else as_node(form.log_prior)
        try:
            return compile_statement(
                Statement.read(form.support, log_prior=Statistic(call("+", base, *terms)))
            ).solve("newton")
        except UnboundedError:
            raise ProblemError(
                f"A(η) is infinite at η = {show_parameter(self.eta)}; choose another."
            ) from None

    def phi(self, x: Any) -> Array:
        """The sufficient statistics, a row for each point."""
        return self.form.phi(x)

    def h(self, x: Any) -> Array:
        """The base measure."""
        return np.asarray(np.exp(self.form.log_h(x)))

    @property
    def log_partition(self) -> float:
        """A(η)."""
        return float(self._figure(1, lambda: self._member.log_partition))

    @property
    def mean_parameters(self) -> Array:
        """∇A = E[φ]."""
        return self._figure(2, lambda: [*map(self._member.distribution.expect, self.form.features)])

    @property
    def covariance(self) -> Array:
        """∇²A = Cov[φ], the Fisher information."""
        nodes = [as_node(feature) for feature in self.form.features]
        return self._figure(3, lambda: self._member.distribution.covariance_of(nodes))

    @property
    def entropy(self) -> float:
        log_prior = self.form.log_prior
        base = 0.0 if log_prior is None else self._member.distribution.expect(log_prior)
        return float(self.log_partition - self.eta @ self.mean_parameters - base)

    def _require_sibling(self, other: Self) -> None:
        if type(other) is not type(self) or repr(other.form) != repr(self.form):
            raise ProblemError(f"{other} is not in the same family as {self}.")

    def kl(self, other: Self) -> float:
        """KL(self ‖ other), for another member of the same family."""
        self._require_sibling(other)
        shift = (self.eta - other.eta) @ self.mean_parameters
        return max(float(shift - self.log_partition + other.log_partition), 0.0)


class Named(ExponentialFamily):
    """A family with a name, usual parameters, and a counterpart in scipy.stats.

    Subclasses are dataclasses. `fixed` lists the fields that are part of the family, such as a
    binomial's n; `positive` and `shares` list fields that must be above 0, or inside (0, 1).
    """

    fixed: ClassVar[tuple[str, ...]] = ()
    positive: ClassVar[tuple[str, ...]] = ()
    shares: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for name, value in self.parameters.items():
            top = 1 if name in self.shares else np.inf
            if name in self.positive + self.shares and not np.all(
                (np.asarray(value) > 0) & (np.asarray(value) < top)
            ):
                raise ProblemError(
                    f"{type(self).__name__} needs {name} strictly between 0 and {top}, not {value}."
                )

    @classmethod
    @abstractmethod
    def form_of(cls, **fixed: Any) -> Form: ...

    @classmethod
    @abstractmethod
    def usual(cls, eta: Array, **fixed: Any) -> tuple[Any, ...]:
        """The free usual parameters, in the order of the fields."""

    @property
    @abstractmethod
    def scipy(self) -> Any:
        """The frozen scipy.stats distribution, for densities and sampling."""

    @classmethod
    def _checked_form(cls, fixed: dict[str, Any]) -> Form:
        try:
            return cls.form_of(**fixed)
        except KeyError as missing:
            raise ProblemError(f"{cls.__name__} needs the keyword {missing.args[0]}=.") from None

    @classmethod
    def from_natural(cls, eta: Any, **fixed: Any) -> Self:
        with np.errstate(all="ignore"):
            values = cls.usual(cls._checked_form(fixed).vector(eta, "natural parameters"), **fixed)
        free = [field.name for field in fields(cls) if field.name not in cls.fixed]  # type: ignore[arg-type]
        plain = (value if np.ndim(value) else float(value) for value in values)
        try:
            return cls(**dict(zip(free, plain, strict=True)), **fixed)
        except ProblemError as error:
            raise ProblemError(
                f"A(η) is infinite at η = {show_parameter(np.ravel(eta))}: {error}"
            ) from None

    @classmethod
    def from_mean(cls, means: Any, **fixed: Any) -> Self:
        return cls.from_natural(cls._checked_form(fixed).matching(means), **fixed)

    @property
    def parameters(self) -> dict[str, Any]:
        """The usual parameters, by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]

    @property
    def _fixed(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.fixed}

    @property
    def form(self) -> Form:
        return self.form_of(**self._fixed)

    def with_natural(self, eta: Any) -> Self:
        return self.from_natural(eta, **self._fixed)

    def __repr__(self) -> str:
        parts = (
            f"{field.name}={show_parameter(getattr(self, field.name))}"
            for field in fields(self)  # type: ignore[arg-type]
            if not np.array_equal(getattr(self, field.name), field.default)  # type: ignore[arg-type]
        )
        return f"{type(self).__name__}({', '.join(parts)})"


def show_parameter(value: Any) -> str:
    if np.ndim(value):
        parts = [show_parameter(part) for part in value[:8]]
        return f"[{', '.join(parts + ['...'] * (len(value) > 8))}]"
    return show_number(value, 9) if isinstance(value, float) else repr(value)
