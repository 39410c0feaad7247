"""Pictures of the multipliers at work."""

from functools import partial
from typing import Any

import numpy as np

from maxent.arrays import EPS, TINY, Array
from maxent.backends.answer import Answer
from maxent.core.tolerances import DEFAULT_TOL
from maxent.errors import MaxEntError, ProblemError
from maxent.report.evidence import Evidence, conic_form
from maxent.report.plots.style import ACCENT, ANSWER, INK, PRIOR, legend, plain, prepared
from maxent.search.choice import compile_statement
from maxent.search.sensitivity import with_target_moved
from maxent.solvers.newton import Search

FLAT = 0.01  # nats; an axis that spanned less would only magnify the solver's noise
NARROWEST_VALLEY = 1e-6  # in curvature, beside the steepest direction; it keeps the mesh finite


def plot_exponential_form(answer: Answer, ax: Any = None) -> Any:
    """log(p/h) from CVXPY's own p, against a lone feature or else η·φ. It is a straight line."""
    form = conic_form(answer)
    if form is None:
        raise ProblemError("This picture needs a problem that is small enough for CVXPY.")
    height = "log(p / h)" if answer.backend.statement.has_prior else "log p"
    height += ", with the groups levelled" * np.ndim(answer.level)
    x, slope, across = form.scores, 1.0, "the exponent, without its constant"
    if len(answer.eta) == 1:
        x, slope, across = form.first, answer.eta[0], answer.layout.entries[0].feature
    ax = prepared(ax, across, height)
    ends = np.array([x.min(), x.max()]) + np.array([-1, 1]) * 0.05 * np.ptp(x)
    if np.ptp(x) == 0 or (len(answer.eta) != 1 and np.ptp(x) < FLAT):
        ends = x.mean() + np.array([-0.5, 0.5])
    ax.plot(ends, slope * ends - form.log_partition, color=PRIOR, label="exponential form")
    step, size = max(len(x) // 150, 1), 6 if len(x) < 30 else 3
    kinds = (
        (form.resolved, ANSWER, "CVXPY's p"),
        (~form.resolved, "white", "near CVXPY's tolerance"),
    )
    for own, face, label in kinds:
        if own.any():
            dots = x[own][::step], form.logs[own][::step]
            ax.plot(*dots, "o", color=ANSWER, markerfacecolor=face, ms=size, label=label)
    if np.ptp(ax.get_ylim()) < FLAT:
        ax.set_ylim(form.logs.mean() + np.array([-0.5, 0.5]))
    return legend(ax)


def _newton_path(evidence: Evidence) -> Array:
    """From η = 0 where A(0) is finite, and otherwise from well short of the answer."""
    listed = evidence.answer.distribution.listed
    start = evidence.eta * (0.0 if listed else 0.35)
    with np.errstate(all="ignore"):
        return np.array(Search(evidence.dual, DEFAULT_TOL).run(start).path)


def _contours(ax: Any, evidence: Evidence, low: Array, high: Array) -> None:
    """On a polar mesh that is stretched like the valley, so that a narrow one stays smooth."""
    size = high - low
    curvature = evidence.answer.backend.covariance(evidence.answer) * np.outer(size, size)
    values, vectors = np.linalg.eigh(curvature + NARROWEST_VALLEY * np.trace(curvature) * np.eye(2))
    angles = np.linspace(0, 2 * np.pi, 121)
    rays = np.column_stack([np.cos(angles), np.sin(angles)]) / np.sqrt(values) @ vectors.T
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    mesh = evidence.eta + np.linspace(0, 1.2, 30)[:, None, None] ** 2 * rays * size
    heights = np.ma.masked_invalid([[evidence.objective(point) for point in ring] for ring in mesh])
    inside = ((mesh >= low) & (mesh <= high)).all(axis=2)
    depths = np.sqrt((heights - heights.min()).clip(0))
    levels = np.linspace(0.2, 1, 9) ** 2 * np.quantile(depths[inside].compressed(), 0.97)
    ax.contour(mesh[..., 0], mesh[..., 1], depths, levels, colors=ANSWER, linewidths=0.6, alpha=0.7)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))


def plot_dual(answer: Answer, ax: Any = None) -> Any:
    """The dual function with Newton's path; past two constraints, its excess at each step."""
    evidence = Evidence(answer)
    if not len(evidence.eta) or answer.boundary or answer.backend.statement.is_capped:
        raise ProblemError("This picture needs finite multipliers, and no ratio bounds.")
    path = _newton_path(evidence)
    labels = [f"η for {evidence.label(at)}" for at in range(min(len(evidence.eta), 3))]
    values = np.array([evidence.objective(point) for point in path])
    if len(labels) > 2:
        ax = prepared(ax, "Newton step", "dual function above its minimum")
        ax.semilogy((values - values.min()).clip(EPS)[:-1], "o-", color=ACCENT)
        ax.xaxis.get_major_locator().set_params(integer=True)
        return ax
    reach = np.maximum(np.ptp(path, axis=0), 0.3 / np.maximum(evidence.spreads, TINY))
    low, high = path.min(axis=0) - 0.25 * reach, path.max(axis=0) + 0.5 * reach
    if not answer.distribution.listed:  # nodes say nothing of A(η) near its edge
        tilts = evidence.eta * evidence.spreads  # a slight one is far from any edge
        low = np.where(tilts > 0.1, np.maximum(low, 0.25 * evidence.eta), low)
        high = np.where(tilts < -0.1, np.minimum(high, 0.25 * evidence.eta), high)
    if len(labels) == 1:
        ax, grid = prepared(ax, labels[0], "dual function"), np.linspace(low, high, 200)
        ax.plot(grid[:, 0], [*map(evidence.objective, grid)], color=ANSWER)
        steps = path[:, 0], values
    else:
        ax = prepared(ax, *labels)
        _contours(ax, evidence, low, high)
        steps = path[:, 0], path[:, 1]
    ax.plot(*steps, "o-", color=ACCENT, markersize=4, linewidth=1, label="Newton's steps")
    ax.plot(steps[0][-1], steps[1][-1], "*", color=INK, markersize=12, label="minimum")
    return legend(ax)


def _restated(answer: Answer, position: int, move: float) -> float:
    """The best entropy with one stated target moved."""
    if answer.layout.entries[position].requirement is None:
        return Evidence(answer).best_entropy(position, move)
    try:
        backend = compile_statement(with_target_moved(answer.backend, position, move))
        again = backend.solve("auto" if backend.functions else "newton")
    except MaxEntError:
        return np.nan
    return Evidence(again).primal


def plot_entropy_curve(answer: Answer, ax: Any = None, *, constraint: int = 0) -> Any:
    """The best entropy as one target moves. Its slope at the answer is −η."""
    evidence = Evidence(answer)
    features = np.flatnonzero(answer.layout.owners == constraint)
    if not len(features) or not np.isfinite(answer.eta_values[constraint]):
        raise ProblemError(f"There is no constraint {constraint} with a finite multiplier.")
    feature = int(features[np.argmax(abs(evidence.eta[features]))])
    listed = answer.distribution.listed
    moves = np.linspace(-1, 1, 61) * evidence.room(feature) * (2.5 if listed else 0.35)
    entries = answer.layout.entries
    # A variance's feature is centred on the mean, so it has to move when the mean does.
    restate = entries[constraint].is_plain and not all(entry.is_plain for entry in entries)
    restate = restate and not answer.search
    best_at = partial(evidence.best_entropy, feature)
    best_at = partial(_restated, answer, constraint) if restate else best_at
    curve = np.array([best_at(move) for move in moves])
    target, best = evidence.target(feature), evidence.best_entropy(feature, 0.0)
    name = "entropy relative to h" if answer.backend.statement.has_prior else "entropy"
    ax = prepared(ax, f"target for E[{evidence.label(feature)}]", name)
    ax.plot(target + moves, curve, color=ANSWER, label="best entropy")
    known = moves[np.isfinite(curve)]
    near = np.array([-1, 1]) * (np.ptp(known) / 5 or evidence.spreads[feature] / 5)
    slope = 0.0 - evidence.shown_eta[feature]
    label = plain(f"slope −η = {slope:.4g}")
    ax.plot(target + near, best + slope * near, color=ACCENT, label=label)
    ax.set_ylim(np.array(ax.get_ylim()) + np.array([-1e-3, 1e-3]))
    ax.plot(target, best, "o", color=INK)
    return legend(ax)
