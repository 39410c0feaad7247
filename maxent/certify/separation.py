"""The face that a search is running towards, where a linear program would be slow.

On separable data η grows without end along some direction, while its other parts settle. Outcomes
whose scores keep falling behind their group's are the ones that the face empties. The direction is
made exact by removing whatever tells the remaining outcomes of a group apart.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import scipy

from maxent.arrays import Array
from maxent.core.cliques import Consistent
from maxent.core.dual import Detail, dual_of
from maxent.core.normalisers import Normaliser
from maxent.core.program import Program
from maxent.core.tolerances import MOMENT_ROUNDING, SOLVE_ROUNDING, TOUCHING
from maxent.features.rows import Chunk, LocalRows

WIDEST, WIDEST_MARGINS = 3000, 600  # features, for a covariance; margins do well without one
MOST_PASSES = 1000
FALLING = 0.5  # in log p, over the stretch of the search that is looked at
VANISHED_SHARE = 18.0  # in log p, behind the likeliest outcome of the group


def has_rows(program: Program) -> bool:
    """Whether p is made of conditional distributions: of groups, or of the rows of tables."""
    return program.normaliser.is_conditional or isinstance(program.normaliser, Consistent)


def _is_plain(program: Program) -> bool:
    return program.normaliser.is_simplex and isinstance(program.rows, LocalRows)


def _scores(direction: Array, chunk: Chunk) -> Array:
    return np.where(chunk.log_h > -np.inf, chunk.features.times(direction), -np.inf)


def _without_laggards(
    normaliser: Normaliser, direction: Array, best: float, gap: float, chunk: Chunk
) -> Chunk:
    """An even prior on the outcomes that keep up. `best` is the top score, under one total."""
    scores = _scores(direction, chunk)
    if isinstance(normaliser, Consistent):
        kept = normaliser.best(scores, chunk)[1] >= -gap
    elif normaliser.is_simplex:
        kept = scores >= best - gap
    else:
        kept = scores >= chunk.grouping.spread(chunk.grouping.peaks(scores)) - gap
    return chunk.with_prior(np.where(kept, 0.0, -np.inf))


def exact_face(program: Program, direction: Array, gap: float) -> Array | None:
    normaliser = program.normaliser
    best = (
        max(program.rows.map(lambda c: _scores(direction, c).max()))
        if normaliser.is_simplex
        else 0.0
    )
    rows = program.rows.changed(partial(_without_laggards, normaliser, direction, best, gap))
    if _is_plain(program) and rows.width > (WIDEST_MARGINS if rows.pattern.indicators else WIDEST):
        return _levelled(replace(program, rows=rows).local, direction)
    dual = dual_of(replace(program, rows=rows))
    log_count, means, covariance = dual.at(0 * direction, Detail())
    assert covariance is not None
    noise = (
        program.noise(0 * direction, 0 * direction)
        + MOMENT_ROUNDING * means**2 * normaliser.is_simplex
    )
    varies = covariance.diagonal() > noise
    scale = np.sqrt(covariance.diagonal()[varies])
    sizes, axes = np.linalg.eigh(covariance[np.ix_(varies, varies)] / scale / scale[:, None])
    null, exact = axes[:, sizes < SOLVE_ROUNDING], direction.copy()
    own = null @ (direction[varies] * scale @ null)
    exact[varies] = np.where(abs(own) > TOUCHING[1] * abs(own).max(initial=0.0), own, 0.0) / scale
    # What is left of the scores' spread, measured on the outcomes, corrects the eigenvectors.
    kept, used = sizes >= SOLVE_ROUNDING, exact[varies] != 0
    for _ in range(2 * bool(used.any())):
        spread = partial(_spread_of_scores, exact, normaliser)
        if normaliser.is_simplex:
            spread = partial(_spread_about, exact, float(exact @ means), log_count)
        pulls = rows.map(spread)
        pull = np.sum(pulls, axis=0)[varies] / scale
        exact[varies] -= used * (axes[:, kept] @ (pull @ axes[:, kept] / sizes[kept])) / scale
    return exact if exact.any() else None


def _levelled(outcomes: Chunk, direction: Array) -> Array:
    """The nearest direction that scores alike all that the prior keeps, with no covariance."""
    features, kept = outcomes.features, outcomes.log_h > -np.inf

    def centred(scores: Array) -> Array:
        return np.asarray((scores - scores[kept].mean()) * kept)

    spread = scipy.sparse.linalg.LinearOperator(
        (features.height, features.width),
        lambda weights: centred(features.times(weights)),
        lambda scores: features.transposed_times(centred(scores)),
    )
    for _ in range(2):
        stop = {"atol": SOLVE_ROUNDING, "btol": SOLVE_ROUNDING, "iter_lim": MOST_PASSES}
        direction = direction - scipy.sparse.linalg.lsqr(spread, spread @ direction, **stop)[0]
    return direction


def _spread_about(direction: Array, mean: float, log_count: float, chunk: Chunk) -> Array:
    surprises = np.exp(chunk.log_h - log_count) * (chunk.features.times(direction) - mean)
    return chunk.features.transposed_times(surprises)


def _spread_of_scores(direction: Array, normaliser: Normaliser, chunk: Chunk) -> Array:
    """The covariance of the features with d·φ, within groups."""
    scores = chunk.features.times(direction)
    if isinstance(normaliser, Consistent):
        tree = normaliser.tree
        conditionals = np.exp(tree.conditionals(chunk.log_h.copy())[1])
        pulls = tree.pulls(conditionals, tree.marginals(conditionals), scores[:, None])
        return chunk.features.transposed_times(pulls[:, 0])
    groups, kept, totals = chunk.grouping, np.exp(chunk.log_h), normaliser.totals
    shares = kept / groups.spread(groups.sums(kept).clip(1))
    scores -= groups.spread(groups.sums(shares * scores))
    return chunk.features.transposed_times(scores * shares * groups.spread(totals[groups.span]))


def suggested_faces(program: Program, eta: Array, path: Sequence[Array]) -> Iterator[Array]:
    """Directions to be examined. None is trusted."""
    hard = program.targets.softness == 0
    if program.rows.width > WIDEST and not _is_plain(program):
        return
    starts = (
        dict.fromkeys((len(path) // 2, 3 * len(path) // 4, len(path) // 4)) if len(path) > 4 else ()
    )
    for direction, gap in (*((eta - path[at], FALLING) for at in starts), (eta, VANISHED_SHARE)):
        if (exact := exact_face(program, direction * hard, gap)) is not None:
            yield exact
