"""Putting a name to a numerical answer. A name is given only if its density matches."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import EPS, ROUNDOFF, TINY, Array, scaled_columns, zeroed
from maxent.backends.answer import Answer
from maxent.backends.region.distribution import QuadratureDistribution
from maxent.backends.region.normal import NormalDistribution
from maxent.backends.simplex.distribution import DirichletDistribution
from maxent.core.tolerances import DEFAULT_TOL, MOMENT_ROUNDING
from maxent.errors import ProblemError
from maxent.families import half_line
from maxent.families.base import Named
from maxent.families.bounded import Beta, Dirichlet, TruncatedNormal, Uniform, VonMises
from maxent.families.discrete import Bernoulli, Binomial, Categorical, Geometric, Poisson
from maxent.families.real_line import Laplace, MultivariateNormal, Normal
from maxent.supports.finite import Product
from maxent.supports.ranges import Integers, Interval
from maxent.supports.region import Region

MOST_CATEGORIES = 200
SAME_LOG = 1e-7  # between two log densities, where η has been through a regression
SPANNED = 1e-5  # of a feature's range: the most that a family's own features may leave of it
MOST_RECOGNISED = 1_000_000
FROM_ZERO = half_line.Rayleigh, half_line.Gamma, half_line.LogNormal, half_line.InverseGaussian

Candidate = tuple[type[Named], dict[str, Any]]


def _candidates(ends: Integers | Interval, anchors: Array) -> Iterator[Candidate]:
    """The families on this support, those with fewer parameters first."""
    lo, hi = ends.lo, ends.hi
    if np.isfinite(hi - lo):
        yield Uniform, {"lo": lo, "hi": hi, "discrete": isinstance(ends, Integers)}
    if isinstance(ends, Integers):
        if lo == 0 and hi < np.inf:
            yield (Bernoulli, {}) if hi == 1 else (Binomial, {"n": int(hi)})
        if hi == np.inf and lo > -np.inf:
            yield Geometric, {"lo": int(lo)}
            yield from [(Poisson, {})] if lo == 0 else []
    elif ends == Interval():
        yield Normal, {}
        yield from ((Laplace, {"centre": float(anchor)}) for anchor in anchors[:4])
    else:
        if hi == np.inf:
            yield half_line.Exponential, {"lo": float(lo)}
            yield from [(half_line.Pareto, {"lo": float(lo)})] if lo > 0 else []
        if ends == Interval(0):
            yield from ((kind, {}) for kind in FROM_ZERO)
        if ends == Interval(0, 1):
            yield Beta, {}
        if abs(hi - lo - 2 * np.pi) < ROUNDOFF:
            yield VonMises, {"lo": float(lo)}
        yield TruncatedNormal, {"lo": float(lo), "hi": float(hi)}


def _regressed(basis: Array, values: Array) -> tuple[Array, float]:
    """Coefficients beside a constant, and the largest misfit as a share of the values' range."""
    basis, values = basis - basis.mean(axis=0), values - values.mean(axis=0)
    sizes = abs(basis).max(axis=0) + TINY
    coefficients = np.linalg.lstsq(basis / sizes, values)[0]
    misfits = abs(basis / sizes @ coefficients - values) / (np.ptp(values, axis=0) + TINY)
    return coefficients.T / sizes, float(misfits.max(initial=0.0))


def _member(candidate: Candidate, x: Array, logs: Array, features: Array) -> tuple[Named, bool]:
    """The member nearest to the answer, and whether its φ spans the features that bind."""
    kind, fixed = candidate
    form = kind.form_of(**fixed)
    centre = float(x[np.argmax(logs)]) if kind in (Normal, TruncatedNormal) else 0.0
    basis = form.phi(x - centre)
    if not np.isfinite(basis).all():
        raise ProblemError("φ is not finite at the nodes.")
    eta = _regressed(basis, logs - form.log_h(x))[0]
    member = kind.from_natural(zeroed(eta, DEFAULT_TOL / np.ptp(basis, axis=0)), **fixed)
    if isinstance(member, Normal | TruncatedNormal):
        mu = member.mu + centre
        member = replace(member, mu=0.0 if abs(mu) < MOMENT_ROUNDING * member.sigma else mu)
    return member, _regressed(basis, features)[1] < SPANNED


def _agrees(member: Named, x: Array, logs: Array, blur: Array | float = 0.0) -> bool:
    theirs = member.form.log_h(x) + member.phi(x) @ member.eta - member.log_partition
    rounding = 64 * EPS * (abs(member.phi(x)) @ abs(member.eta) + abs(member.log_partition))
    if rounding.max() > SAME_LOG / 10:  # far from zero, the natural form has too few digits left
        frozen = member.scipy
        theirs = frozen.logpdf(x) if hasattr(frozen.dist, "pdf") else frozen.logpmf(x)
    return bool((abs(theirs - logs) <= SAME_LOG + blur).all())


@np.errstate(all="ignore")
def recognise(answer: Answer) -> Named | None:
    distribution, support = answer.distribution, answer.backend.support
    if isinstance(distribution, NormalDistribution):
        return MultivariateNormal(distribution.mean, distribution.covariance)
    if isinstance(distribution, DirichletDistribution):
        return Dirichlet(distribution.alpha)
    if answer.faces or not answer.posed.normaliser.is_simplex or not answer.exponential:
        return None
    binding = answer.targets.equal | (answer.eta != 0)
    if isinstance(support, Region):
        assert isinstance(distribution, QuadratureDistribution)
        if len(support.axes) > 1:
            return _several_normal(distribution)
        ((name, ends),) = support.ranges.items()
        points, log_weights = distribution.grid.points()
        x, anchors = points.column(name), np.unique(distribution.grid.panels[name].anchor)
        logs = distribution.log_density(x)
        kept = (logs + log_weights > np.log(MOMENT_ROUNDING)) & (
            isinstance(ends, Integers) | ((x > ends.lo) & (x < ends.hi))
        )
        placed = distribution.placed([x[kept]])[0]
        features = distribution.integrand.at(placed).features[binding].T
        return _best(_candidates(ends, anchors), x[kept], logs[kept], features)
    if not isinstance(support, Product) or len(support.axes) > 1 or support.size > MOST_RECOGNISED:
        return None
    values, p = pd.Index(support.column(0)), answer.distribution.probabilities
    kept = np.flatnonzero(p > MOMENT_ROUNDING)
    rows = answer.posed.local.features.rows(kept[:: max(len(kept) // 2000, 1)])
    if not values.is_unique or rows.width > MOST_CATEGORIES:
        return None
    features, found = rows.dense()[:, binding], None
    whole = values.dtype.kind in "iuf" and (values == np.round(values)).all()
    if whole and np.ptp(values.to_numpy()) == len(values) - 1 and rows.height == len(kept):
        ends = Integers(int(values.min()), int(values.max()))
        x = values.to_numpy(dtype=float)[kept]
        found = _best(_candidates(ends, x[:0]), x, np.log(p[kept]), features)
    if found is None and len(kept) == len(p) <= MOST_CATEGORIES:
        centred = features - features.mean(axis=0)
        spans_all = features.size and np.linalg.matrix_rank(scaled_columns(centred)) == len(p) - 1
        return Categorical(p, values.tolist()) if spans_all else None
    return found


def _best(candidates: Iterator[Candidate], x: Array, logs: Array, features: Array) -> Named | None:
    """A family that spans the features wins over one that only happens to fit."""
    fitting = None
    for candidate in candidates if len(x) else ():
        with suppress(ProblemError, np.linalg.LinAlgError):
            member, spans = _member(candidate, x, logs, features)
            # mu itself is rounded, which shows when sigma is tiny beside it.
            blur = 16 * EPS * abs(x) / member.sigma if isinstance(member, Normal) else 0.0
            if _agrees(member, x, logs, blur):
                if spans:
                    return member
                fitting = fitting or member
    return fitting


def _several_normal(distribution: QuadratureDistribution) -> Named | None:
    if any(axis != Interval() for axis in distribution.region.ranges.values()):
        return None
    if len(distribution.region.ranges) < len(distribution.names):
        return None
    nodes, log_weights = distribution.grid.points()
    x = nodes.frame().to_numpy()
    logs = distribution.log_density(x)
    p = np.exp(logs + log_weights)
    member = MultivariateNormal(p @ x, np.cov(x.T, aweights=p, ddof=0))
    kept = p > MOMENT_ROUNDING
    return member if abs(member.scipy.logpdf(x[kept]) - logs[kept]).max() < 10 * SAME_LOG else None
