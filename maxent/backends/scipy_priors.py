"""Frozen scipy.stats distributions, as priors and as supports.

The common ones become formulas, which can be bounded between nodes and far into the tails.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from maxent.errors import ProblemError
from maxent.language.constraints import Statistic
from maxent.language.evaluate import Evaluator, no_variable
from maxent.language.parser import parse_expression
from maxent.language.terms import total_of
from maxent.language.tree import (
    Call,
    Given,
    Name,
    Node,
    Number,
    call,
    minus,
    names_in,
    rewritten,
    scaled,
)
from maxent.supports.conversion import read_support
from maxent.supports.finite import Table
from maxent.supports.ranges import Integers, Interval, Simplex
from maxent.supports.region import Region

AGREEMENT = 1e-8  # between a formula and SciPy's own logarithm, beside a constant
REMOTE = 30.0  # widths from zero
# log h up to a constant, in SciPy's names for the shapes. z = (x − loc) / scale, and w = 1 − z.
FORMULAS = {
    "norm": "-z^2 / 2", "halfnorm": "-z^2 / 2", "truncnorm": "-z^2 / 2", "uniform": "0",
    "expon": "-z", "truncexpon": "-z", "laplace": "-abs(z)", "gennorm": "-abs(z)^beta",
    "gamma": "(a - 1) * log(z) - z", "erlang": "(a - 1) * log(z) - z",
    "chi2": "(df / 2 - 1) * log(z) - z / 2", "chi": "(df - 1) * log(z) - z^2 / 2",
    "rayleigh": "log(z) - z^2 / 2", "maxwell": "2 * log(z) - z^2 / 2",
    "beta": "(a - 1) * log(z) + (b - 1) * log(w)", "arcsine": "-(log(z) + log(w)) / 2",
    "powerlaw": "(a - 1) * log(z)", "loguniform": "-log(z)", "reciprocal": "-log(z)",
    "lognorm": "-log(z) - log(z)^2 / (2 * s^2)", "weibull_min": "(c - 1) * log(z) - z^c",
    "invgamma": "-(a + 1) * log(z) - 1 / z", "invweibull": "-(c + 1) * log(z) - z^-c",
    "invgauss": "-1.5 * log(z) - (z / mu^2 + 1 / z) / 2", "levy": "-1.5 * log(z) - 0.5 / z",
    "t": "-(df + 1) / 2 * log(1 + z^2 / df)", "cauchy": "-log(1 + z^2)",
    "halfcauchy": "-log(1 + z^2)", "logistic": "-z - 2 * log(1 + exp(-z))",
    "gumbel_r": "-z - exp(-z)", "gumbel_l": "z - exp(z)", "pareto": "-(b + 1) * log(z)",
    "lomax": "-(c + 1) * log(1 + z)", "genpareto": "-(1 + 1 / c) * log(1 + c * z)",
    "betaprime": "(a - 1) * log(z) - (a + b) * log(1 + z)",
    "f": "(dfn / 2 - 1) * log(z) - (dfn + dfd) / 2 * log(dfd + dfn * z)",
    "triang": "log(min(z / c, w / (1 - c)))", "vonmises": "kappa * cos(z)",
    "vonmises_line": "kappa * cos(z)",
    "poisson": "z * log(mu) - lgamma(z + 1)", "geom": "z * log(1 - p)", "zipf": "-a * log(z)",
    "nbinom": "lgamma(z + n) - lgamma(z + 1) + z * log(1 - p)", "logser": "z * log(p) - log(z)",
    "dlaplace": "-a * abs(z)", "planck": "-lambda_ * z",
}  # fmt: skip


class Located(Statistic):
    """A log prior that knows where its mass is, for variables in which a search would miss it."""

    def __init__(
        self, node: Node, landmarks: dict[str, list[float]], by_variable: dict[str, Node]
    ) -> None:
        super().__init__(node)
        self.landmarks, self.by_variable = landmarks, by_variable


def _landmarks(frozen: Any) -> list[float]:
    quantiles = getattr(frozen, "ppf", None) or frozen.icdf
    middle, low, high = map(float, quantiles(np.array([0.5, 0.1, 0.9])))
    remote = abs(middle) > REMOTE * (high - low) or high - low < 1 / REMOTE**3
    return [middle, low, high] if remote and low < high else []


def is_distribution(value: Any) -> bool:
    return _is_joint(value) or (hasattr(type(value), "support") and hasattr(value, "cdf"))


def _is_discrete(frozen: Any) -> bool:
    own = getattr(frozen, "dist", frozen)
    kinds = {kind.__name__ for kind in type(own).__mro__}
    return (
        "DiscreteDistribution" in kinds
        or not hasattr(own, "logpdf")
        or getattr(getattr(own, "_distribution", None), "continuous", None) is False
    )


def _parameters(frozen: Any) -> dict[str, Any]:
    names = (getattr(frozen.dist, "shapes", None) or "").replace(",", " ").split()
    given = dict(zip([*names, "loc", "scale"], frozen.args, strict=False))
    return {"loc": 0.0, "scale": 1.0} | given | dict(frozen.kwds)


def _range(frozen: Any) -> Integers | Interval:
    try:
        ends = np.array(frozen.support(), dtype=float).reshape(2)
    except (AttributeError, TypeError, ValueError):
        ends = np.full(2, np.nan)
    if np.isnan(ends).any():
        raise ProblemError(
            "A SciPy distribution must be of one variable, and frozen with one valid value for "
            "each parameter, as stats.gamma(3, scale=2) is."
        )
    if (
        getattr(getattr(frozen, "dist", None), "name", "") == "vonmises"
    ):  # SciPy repeats it for ever
        own = _parameters(frozen)
        ends = own["loc"] + own["scale"] * np.array([-np.pi, np.pi])
    return (Integers if _is_discrete(frozen) else Interval)(*ends.tolist())


def _logarithm(frozen: Any, name: str | None, points: Any) -> Any:
    logs = frozen.logpmf if _is_discrete(frozen) else frozen.logpdf
    return logs(points if name is None else np.asarray(points[name]))


def _formula(frozen: Any, name: str) -> Node | None:
    """It is used only if it gives what SciPy gives."""
    if not (text := FORMULAS.get(getattr(getattr(frozen, "dist", None), "name", ""))):
        return None
    own = {key: float(value) for key, value in _parameters(frozen).items()}
    loc, scale = own["loc"], own["scale"]
    z, w = minus(Name(name), loc), call("+", Number(loc + scale), call("neg", Name(name)))
    parts = {
        key: part if scale == 1 else call("/", part, Number(scale))
        for key, part in (("z", z), ("w", w))
    }
    parts |= {key: Number(value) for key, value in own.items()}
    tree = _folded(
        rewritten(
            parse_expression(text),
            lambda leaf: parts[leaf.name] if isinstance(leaf, Name) else leaf,
        )
    )
    x = frozen.ppf([0.5, 0.1, 0.3, 0.8, 0.99])
    table = Table(pd.DataFrame({name: x}))
    with np.errstate(all="ignore"):
        values = table.flat(Evaluator(table)(tree))
        gaps = _logarithm(frozen, None, x) - values
        agrees = abs(gaps - gaps[0]) <= AGREEMENT * (1 + abs(values))
    return (
        minus(tree, -float(gaps[0]))
        if (agrees | np.isinf(values))[1:].all() and np.isfinite(gaps[0])
        else None
    )


def _folded(node: Node) -> Node:
    if not isinstance(node, Call):
        return node
    if not names_in(node):
        return Number(float(Evaluator(None)(node)))
    parts = [*map(_folded, node.args)]
    return Number(0.0) if node.op == "*" and parts[0] == Number(0.0) else call(node.op, *parts)


def _joint(frozen: Any, support: Any) -> Node:
    """A normal or a Dirichlet, in the variables of the support, in order."""
    names, size = [*map(Name, support.names)], len(getattr(frozen, "alpha", frozen.mean))
    if size != len(names) or hasattr(frozen, "alpha") != isinstance(support, Simplex):
        raise ProblemError(
            f"The prior is on {size} {'shares' if hasattr(frozen, 'alpha') else 'variables'}, "
            f"which {support} does not fit."
        )
    if hasattr(frozen, "alpha"):
        terms = [
            scaled(a - 1, call("log", x))
            for a, x in zip(frozen.alpha.tolist(), names, strict=True)
            if a != 1
        ]
        middle = np.full(size, 1 / size)
        return call(
            "+", Number(float(frozen.logpdf(middle) - (frozen.alpha - 1) @ np.log(middle))), *terms
        )
    try:
        precision = np.linalg.inv(frozen.cov)
    except np.linalg.LinAlgError:
        raise ProblemError("A normal prior needs a positive definite covariance.") from None
    moved = [*map(minus, names, frozen.mean.tolist())]
    pairs = zip(*np.nonzero(np.triu(precision)), strict=True)
    terms = [
        scaled(-precision[a, b] / (1 + (a == b)), call("*", moved[a], moved[b])) for a, b in pairs
    ]
    return call("+", Number(float(frozen.logpdf(frozen.mean))), *terms)


def _is_joint(value: Any) -> bool:
    return type(value).__name__ in ("multivariate_normal_frozen", "dirichlet_frozen")


def _owner(prior: Any, log_prior: Any) -> Any:
    """The distribution that a prior is, or is the density of."""
    if is_distribution(log_prior):
        raise ProblemError("Give a distribution as prior, and not as log_prior.")
    for given, methods in ((prior, ("pdf", "pmf")), (log_prior, ("logpdf", "logpmf"))):
        owner = getattr(given, "__self__", None)
        if getattr(given, "__name__", "") in methods and (
            hasattr(owner, "dist") or _is_joint(owner)
        ):
            return owner
    return prior


def without_scipy(support: Any, prior: Any, log_prior: Any) -> tuple[Any, Any, Any]:
    """The same support and prior in our own terms."""
    if _is_joint(support):
        names = [f"x{at + 1}" for at in range(len(getattr(support, "alpha", support.mean)))]
        space: Any = (
            Simplex(*names) if hasattr(support, "alpha") else dict.fromkeys(names, Interval())
        )
        own: dict[str | None, Any] = {None: support}
    else:
        parts = support if isinstance(support, Mapping) else {"x": support}
        own = {str(name): part for name, part in parts.items() if is_distribution(part)}
        ranges = {
            name: _range(part) if is_distribution(part) else part for name, part in parts.items()
        }
        space = ranges if isinstance(support, Mapping) else ranges["x"]
    if own and (prior is not None or log_prior is not None):
        raise ProblemError(
            "A distribution as the support is the prior too. The other prior could replace it or "
            "multiply it: give an Interval or Integers, and the whole prior."
        )
    given = _owner(prior, log_prior)
    if isinstance(given, Mapping) and given and all(map(is_distribution, given.values())):
        own = {str(name): part for name, part in given.items()}
    elif is_distribution(given):
        own = {None: given}
    if not own:
        return support, prior, log_prior
    space = read_support(space)
    if _is_joint(own.get(None)):
        return space, None, Statistic(_joint(own[None], space))
    if None in own and len(space.names) != 1:
        raise ProblemError(
            "Say which variable the prior is of, as in "
            f"prior={{{next(iter(space.names), 'x')!r}: ...}}."
        )
    terms, landmarks = {}, {}
    for name, frozen in ((name or space.names[0], frozen) for name, frozen in own.items()):
        if name not in space.names:
            raise ProblemError(f"In the prior: {no_variable(name, space.names)}")
        ends, formula = _range(frozen), None
        if isinstance(space, Region) and name in space.ranges:
            space, landmarks[name] = _narrowed(space, name, ends), _landmarks(frozen)
            formula = (
                _formula(frozen, name)
                if isinstance(space, Region) and name in space.ranges
                else None
            )
        terms[name] = formula or Given(
            partial(_logarithm, frozen, None if space.lone else name), opaque=True
        )
    return space, None, Located(total_of([*terms.values()]), landmarks, terms)


def _narrowed(region: Region, name: str, ends: Integers | Interval) -> Any:
    axis = region.ranges[name]
    if isinstance(axis, Interval) and isinstance(ends, Integers):
        raise ProblemError(
            f"The prior is on whole numbers, so the support must be too, not {axis}."
        )
    low, high = max(axis.lo, ends.lo), min(axis.hi, ends.hi)
    low, high = (np.ceil(low), np.floor(high)) if isinstance(axis, Integers) else (low, high)
    if low > high or (low == high and isinstance(axis, Interval)):
        raise ProblemError(f"The prior is on {ends}, and so is zero everywhere on {axis}.")
    axes = region.axes | {name: type(axis)(float(low), float(high))}
    return read_support(axes["x"] if region.lone else axes)
