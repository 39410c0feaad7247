"""Raw moments far from zero, as the central moments that say the same.

The fourth power of a year is 1e13, and its fourth central moment 1e4. Sums of the first lose the
digits that fix the shape. So the targets are moved in exact arithmetic, and η is moved back.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.arrays import EPS, Array
from maxent.backends.answer import Answer
from maxent.backends.pipeline import GaveUpError
from maxent.certify.statement import statement_miss
from maxent.core.program import SURVEYED_ROWS, Survey
from maxent.errors import InfeasibleError, ProblemError
from maxent.features.rows import Chunk
from maxent.language.linear import Part, Requirement
from maxent.language.polynomial import coefficients
from maxent.language.tree import Name, Number, call, minus, names_in, show_name, walk

if TYPE_CHECKING:
    from maxent.backends.backend import Backend

FAR = 1e6  # a target over the spread to its power; nearer ones keep enough digits as they are
MOST_BLUR = 1e-3  # of a central moment, that the rounding of the raw ones may leave


@dataclass(frozen=True, eq=False)
class Recentring:
    """`matrix` takes the stated features to the central ones, each measured from its target."""

    stated: list[Requirement]
    matrix: Array

    def solve(self, backend: "Backend", method: str, tol: float) -> Answer:
        try:
            found = backend.restated(self.stated).solve(method, tol)
        except InfeasibleError as error:
            used = self.matrix[np.isin(backend.layout.owners, error.conflict)].any(axis=0)
            positions = np.unique(backend.layout.owners[used]).tolist()
            texts = backend.layout.texts(positions)
            message = f"These cannot hold together: {texts}. Change or drop one."
            raise InfeasibleError(message, positions) from None
        spreads = abs(np.linalg.inv(self.matrix)) @ found.certificate.units
        moved = [
            (item, unit, 0.0)
            for item, own, unit in zip(
                backend.requirements, self.stated, backend.layout.by_entry(spreads), strict=True
            )
            if own is not item
        ]
        miss = max(
            statement_miss(moved, found.distribution.statistics, tol), found.certificate.statement
        )
        if not (found := found.amended(statement=miss)).passed:
            raise GaveUpError(found, "a moment is not met in the units stated")
        targets = backend.layout.targets()
        shift = found.backend.layout.targets().centres - found.targets.origin
        back = np.linalg.inv(self.matrix)
        targets = targets.moved(targets.centres).moved(-back @ shift)
        program, readout = found.program, found.readout
        if program:
            rows = program.rows.changed(partial(_mapped, back))
            program = replace(
                program, rows=rows, targets=targets, survey=Survey.of(rows.sample(SURVEYED_ROWS))
            )
        if readout:
            eta, equal = readout.eta @ self.matrix, np.isfinite(readout.duals["=="])
            duals = readout.duals | {"==": np.where(equal, -eta, np.nan)}
            readout = replace(
                readout,
                eta=eta,
                duals=duals,
                normalisation=readout.level + eta @ targets.origin - 1,
            )
        return replace(
            found, backend=backend, eta=found.eta @ self.matrix,
            means=back @ found.means, targets=targets, program=program, readout=readout,
            faces=tuple(replace(face, weights=face.weights @ self.matrix) for face in found.faces),
            gradient=None, hessian=None, path=(),
        )  # fmt: skip


def _mapped(back: Array, chunk: Chunk) -> Chunk:
    return replace(chunk, features=chunk.features.mixed(back.T), rounding={})


def _is_near_zero(
    stated: list[Requirement], by_degree: dict[int, tuple[int, list[Fraction]]]
) -> bool:
    """Whether E[x] and E[x²] already show that there is nothing to do."""
    if [by_degree.get(degree, (0, []))[1] for degree in (1, 2)] != [[0, 1], [0, 0, 1]]:
        return False
    mean, square = (stated[by_degree[degree][0]].parts[0].lower for degree in (1, 2))
    return bool(2 * mean * mean < square)


def recentring(backend: "Backend", far: float = FAR) -> Recentring | None:
    """Where equalities fix the first few moments of a variable, and those are far from zero."""
    stated = backend.requirements
    powers = (
        item
        for item in stated
        if getattr(item.subject, "op", "") == "E" and np.ndim(item.lower) == 0
    )
    if (
        len(stated) < len(backend.stated)
        or backend.functions
        or not any(
            abs(item.lower) > FAR or "^" in {getattr(n, "op", "") for n in walk(item.subject)}
            for item in powers
        )
    ):
        return None
    layout, polynomials = backend.layout, defaultdict(dict)  # type: ignore[var-annotated]
    if any(group.width is not None for group in layout.groups):
        return None
    variables = {*backend.support.names}
    for at, item in enumerate(stated):
        if (
            len(item.parts) == 1
            and item.lower == item.upper
            and not item.spread
            and item.condition is None
        ):
            names = names_in(item.parts[0].feature) & variables
            if len(names) != 1 or _is_near_zero(stated, polynomials[name := min(names)]):
                continue
            if own := coefficients(item.parts[0].feature, name):
                polynomials[name].setdefault(len(own) - 1, (at, own))
    firsts = np.unique(layout.owners, return_index=True)[1]
    central, parts = list(stated), []
    for name, by_degree in polynomials.items():
        run = [
            by_degree[degree]
            for degree in takewhile(by_degree.__contains__, range(1, len(by_degree) + 1))
        ]
        features = [int(firsts[at]) for at, _ in run]
        if found := _central(name, [stated[at] for at, _ in run], [own for _, own in run], far):
            parts.append((np.ix_(features, features), found[1]))
            for (at, _), item in zip(run, found[0], strict=True):
                central[at] = item
    matrix = np.eye(len(layout.owners) if parts else 0)
    for places, weights in parts:
        matrix[places] = weights
    return Recentring(central, matrix) if parts else None


def about_the_means(backend: "Backend") -> "Backend":
    """The same set of distributions, where no η is wanted. The last power may be a bound."""
    stated = backend.requirements
    for at, item in enumerate(stated if len(stated) == len(backend.layout.owners) else ()):
        plain = item.is_plain and item.condition is None and not np.ndim(item.upper - item.lower)
        if not plain or np.isinf(item.lower) == np.isinf(item.upper):
            continue
        end, capped = min(item.lower, item.upper, key=abs), item.upper < np.inf
        met = Requirement.plain(item.relation, Part(item.parts[0].feature, end, end))
        found = recentring(backend.restated([*stated[:at], met, *stated[at + 1 :]]), far=0.0)
        if found and found.stated[at] is not met and np.count_nonzero(found.matrix[:, at]) == 1:
            feature, end, _ = found.stated[at].parts[0]
            ends = (-np.inf, end) if capped == (found.matrix[at, at] > 0) else (end, np.inf)
            found.stated[at] = Requirement.plain(item.relation, Part(feature, *ends))
            return backend.restated(found.stated)
    return backend.restated(found.stated) if (found := recentring(backend, far=0.0)) else backend


def _powers(polynomials: Sequence[list[Fraction]]) -> Any:
    """Each power of x as a combination of 1 and these."""
    powers: Any = np.eye(len(polynomials) + 1, dtype=int).astype(object)
    for degree, own in enumerate(polynomials, 1):
        exact = np.array(own)
        powers[degree] = (powers[degree] - exact[:-1] @ powers[:degree]) / exact[-1]
    return powers


def _central(
    name: str, stated: Sequence[Requirement], polynomials: Sequence[list[Fraction]], far: float
) -> tuple[list[Requirement], Array] | None:
    """For polynomials of degree 1, 2 and so on."""
    if (count := len(stated)) < 2:
        return None
    targets = np.array(
        [1, *(item.relation.exact or Fraction(item.parts[0].lower) for item in stated)]
    )
    mean, square = _powers(polynomials[:2])[1:] @ targets[:3]
    if not (variance := square - mean**2) > 0:
        return None
    spread = math.sqrt(variance)
    centre = round(float(mean), 1 - math.floor(math.log10(spread)))
    if abs(centre) < 8 * spread:
        return None
    shifts = [
        [math.comb(k, j) * Fraction(-centre) ** max(k - j, 0) for j in range(count + 1)]
        for k in range(1, count + 1)
    ]
    weights = np.array(shifts) @ _powers(polynomials)
    sizes = (abs(weights[:, 1:]) @ abs(targets[1:])).astype(float) / spread ** np.arange(
        1.0, count + 1
    )
    if sizes.max() < far:
        return None
    if EPS * sizes.max() > MOST_BLUR and not all(item.relation.exact for item in stated):
        shown = show_name(name)
        raise ProblemError(
            f"The values of {shown} are too far from zero, beside their spread, for these targets "
            f"to keep the digits that fix the shape. State the moments of ({shown} - "
            f"{centre:.15g})."
        )
    features = (
        call("^", minus(Name(name), centre), Number(float(k)))
        if k > 1
        else minus(Name(name), centre)
        for k in range(1, count + 1)
    )
    rows = zip(stated, features, map(float, weights @ targets), strict=True)
    return [
        Requirement.plain(replace(item.relation, exact=None), Part(f, b, b)) for item, f, b in rows
    ], weights[:, 1:].astype(float)
