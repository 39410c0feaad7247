"""The prior and the features, at any points of a region."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from maxent.arrays import EPS, HUGE, Array
from maxent.core.direction import Direction
from maxent.core.normalisers import Normaliser
from maxent.core.program import LARGEST_FEATURE, Multipliers, Program, Survey, Targets
from maxent.errors import PriorError, ProblemError, shorten
from maxent.features.dense import Dense
from maxent.features.rows import Chunk, LocalRows
from maxent.language.evaluate import Evaluator
from maxent.language.linear import naming
from maxent.language.tree import Given, Node, call, minus, scaled, show, walk
from maxent.quadrature.grid import Grid
from maxent.supports.points import Points


class Values(NamedTuple):
    """An integrand at some points. Where it overflows, `usable` is False and h is 0."""

    features: Array  # a row a feature
    log_h: Array
    usable: Array

    def chunk(self, log_weights: Array | float = 0.0) -> Chunk:
        return Chunk(Dense(self.features.T), self.log_h + log_weights)


@dataclass(frozen=True, eq=False)
class Integrand:
    features: tuple[Node, ...]
    targets: Targets  # features are measured from its origin
    log_prior: Node | None
    normaliser: Normaliser = field(default_factory=Normaliser)
    faces: tuple[Direction, ...] = ()

    @property
    def trees(self) -> list[Node]:
        return [*self.features, *([] if self.log_prior is None else [self.log_prior])]

    def with_feature(self, node: Node) -> "Integrand":
        """One more feature, with no target."""
        free = Targets.of(np.array([-np.inf]), np.array([np.inf]))
        faces = tuple(
            replace(f, weights=np.append(f.weights, 0.0), precision=np.append(f.precision, 0.0))
            for f in self.faces
        )
        targets = self.targets.joined(free)
        return replace(self, features=(*self.features, node), targets=targets, faces=faces)

    def mixed(self, mixing: Array, targets: Targets) -> "Integrand":
        """With combinations of the features, whose terms cancel exactly where they should."""
        moved = [*map(minus, self.features, self.targets.origin.tolist())]
        plain = np.count_nonzero(mixing, axis=1) == 1
        sums = (
            call("+", *(scaled(w, f) for w, f in zip(row.tolist(), moved, strict=True) if w))
            for row in mixing
        )
        features = (
            own if kept else call("denoised", total)
            for own, kept, total in zip(self.features, plain, sums, strict=True)
        )
        faces = (
            replace(face, weights=np.linalg.solve(mixing.T, face.weights)) for face in self.faces
        )
        targets = replace(targets, origin=targets.origin * plain)
        return replace(self, features=tuple(features), targets=targets, faces=tuple(faces))

    def _raw(self, points: Points) -> tuple[Array, Array]:
        evaluate = Evaluator(points)
        features = np.empty((len(self.features), *points.shape))
        for at, (node, origin) in enumerate(zip(self.features, self.targets.origin, strict=True)):
            features[at] = evaluate(minus(node, origin))
        log_h = np.zeros(points.shape)
        if self.log_prior is not None:
            log_h[...] = evaluate(self.log_prior)
        return features.reshape(-1, points.size), log_h.reshape(-1)

    @property
    def limits(self) -> Array:
        """The solver squares the features that have targets; a plain mean can go further."""
        return np.where(self.targets.bounded, LARGEST_FEATURE, HUGE)[:, None]

    def at(self, points: Points) -> Values:
        features, log_h = self._raw(points)
        tame = (abs(features) < self.limits).all(axis=0)
        usable = (tame & (log_h < np.inf)) | (log_h == -np.inf)
        if not (tame.all() and usable.all()):
            features[:, ~tame], log_h[~(tame & usable)] = 0.0, -np.inf
        for face in self.faces:
            log_h = face.cut(self.normaliser, Chunk(Dense(features.T), log_h)).log_h
        return Values(features, log_h, usable)

    def require_defined(self, points: Points, *, exactly: bool) -> None:
        """NaN is an error. So is infinity where it is `exactly` at an outcome, and no overflow."""
        with naming("the prior"):
            log_h = replace(self, features=(), targets=_NONE)._raw(points)[1]
        bad = np.isnan(log_h) | (exactly & (log_h == np.inf))
        if bad.any():
            where = points.describe(int(bad.argmax()))
            raise PriorError(f" is undefined at {where}. Narrow the support, or change the prior.")
        features = self._raw(points)[0]
        bad = (np.isnan(features) | (exactly & np.isinf(features))) & (log_h > -np.inf)
        for feature, point in np.argwhere(bad)[:1]:
            raise ProblemError(
                f"{shorten(show(self.features[feature]))} is {features[feature, point]} at "
                f"{points.describe(point)}. A feature must be a finite number wherever the prior "
                "is positive; narrow the support, as in Interval(0)."
            )

    @cached_property
    def feature_blur(self) -> Array:
        """The rounding of each feature. A polynomial has none: it is exact about its anchor."""
        exact = np.array([_is_polynomial(node) for node in self.features], dtype=bool)
        return np.where(exact, 0.0, 4 * EPS * abs(self.targets.origin))

    def log_density(self, values: Values, multipliers: Multipliers) -> Array:
        return multipliers.log_p(self.normaliser, values.chunk())

    def program(self, values: Values, log_weights: Array) -> Program:
        rows = LocalRows(values.chunk(log_weights))
        return Program(rows, self.targets, self.normaliser, Survey.of(rows))

    def on(self, grid: Grid) -> Program:
        points, log_weights = grid.points()
        return self.program(self.at(points), log_weights)


def _is_polynomial(node: Node) -> bool:
    kinds = {getattr(part, "op", "+") for part in walk(node)}
    return kinds <= {"+", "neg", "*", "^"} and not any(isinstance(n, Given) for n in walk(node))


_NONE = Targets.of(np.zeros(0), np.zeros(0))
