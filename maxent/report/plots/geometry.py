"""Pictures of what is feasible."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from maxent.arrays import TINY, Array
from maxent.backends.answer import Answer
from maxent.backends.backend import Backend
from maxent.backends.factored.backend import FactoredBackend
from maxent.backends.listed.memory import MemoryBackend
from maxent.core.program import Program
from maxent.core.tolerances import DEFAULT_TOL
from maxent.errors import ProblemError
from maxent.features.rows import Chunk
from maxent.report.plots.style import (
    ACCENT,
    ANSWER,
    INK,
    PRIOR,
    legend,
    naming_the_prior,
    plain,
    prepared,
)

CORNERS = np.array([[0.0, 0.0], [1.0, 0.0], [0.5, np.sqrt(3) / 2]])
MOST_DOTS = 300


def plot_simplex(answer: Answer, ax: Any = None) -> Any:
    """On three outcomes: entropy contours, each constraint, and the optimum."""
    backend = answer.backend
    if not isinstance(backend, MemoryBackend) or backend.support.size != 3:
        raise ProblemError("The simplex can be drawn for exactly three outcomes.")
    if np.ndim(answer.level):
        raise ProblemError("The simplex cannot be drawn with groups.")
    ax, program, describe = prepared(ax, "", ""), backend.program.centred, backend.support.describe
    steps = np.array([(a, b, 90 - a - b) for a in range(91) for b in range(91 - a)]) / 90
    points = steps @ CORNERS
    entropy = -(steps * (np.log(steps.clip(TINY)) - program.local.log_h.clip(-50))).sum(axis=1)
    best = -answer.divergence
    levels = np.unique(np.quantile(entropy, np.linspace(0.1, 0.96, 8)))
    ax.tricontour(*points.T, entropy, levels, colors=PRIOR, linewidths=0.6, linestyles="solid")
    ax.tricontour(*points.T, entropy, [best], colors=ANSWER, linewidths=1.4, linestyles="solid")
    ax.plot([], [], color=ANSWER, label=f"entropy {best:.3f}")
    ax.plot(*CORNERS[[0, 1, 2, 0]].T, color=INK, linewidth=1)
    moments, targets = steps @ program.local.features.dense(), program.targets
    for feature, style in zip(range(moments.shape[1]), ("-", "--", ":", "-."), strict=False):
        values = moments[:, feature]
        bounds = sorted({targets.lower[feature], targets.upper[feature]})
        lines = np.clip(bounds, values.min() - 1, values.max() + 1)
        ax.tricontour(*points.T, values, lines, colors=ACCENT, linestyles=style)
        inside = np.clip(bounds, values.min(), values.max())
        if len(bounds) == 2 and inside[0] < inside[1]:
            ax.tricontourf(*points.T, values, inside, colors=ACCENT, alpha=0.1)
        text = backend.layout.entries[backend.layout.owners[feature]].text
        ax.plot([], [], style, color=ACCENT, label=plain(text, 28))
    ax.plot(*backend.prior.p @ CORNERS, "o", color=INK, markerfacecolor="white", label="prior")
    ax.plot(*answer.distribution.probabilities @ CORNERS, "*", color=INK, ms=13, label="answer")
    for outcome, (corner, lift) in enumerate(zip(CORNERS, (-0.06, -0.06, 0.03), strict=True)):
        ax.text(*(corner + np.array([0, lift])), plain(describe(outcome), 24), ha="center")
    ax.set(aspect="equal", xlim=(-0.1, 1.45), ylim=(-0.1, 0.95))
    ax.set_axis_off()
    return naming_the_prior(legend(ax, loc="upper right"), backend.statement)


def _outline(program: Program, moments: Array, outcomes: Chunk) -> Array:
    """The furthest E[φ] in each of many directions."""
    angles = np.linspace(0, 2 * np.pi, 241 if moments.shape[1] == 2 else 3)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])[:, : moments.shape[1]]
    scaled = moments / (np.ptp(moments, axis=0) + TINY)
    if program.normaliser.is_simplex:
        return np.asarray(moments[[np.argmax(scaled @ direction) for direction in directions]])
    fill = program.normaliser.fill
    return np.array([fill(scaled @ d, 0.0, outcomes)[0] @ moments for d in directions])


def plot_feasible(
    backend: Backend, ax: Any = None, *, constraints: Sequence[int] | None = None, proof: Any = None
) -> Any:
    """The values that one or two moments can take together, and where the targets are.

    A `proof` of infeasibility that needs only these two is drawn, as the line between them.
    """
    if isinstance(backend, FactoredBackend):
        backend = backend.listed
    owners, program = backend.layout.owners, backend.sketch()
    chosen = [at for at, owner in enumerate(owners) if constraints is None or owner in constraints]
    if not 1 <= len(chosen) <= 2:
        raise ProblemError("This picture is of one or two moments. Choose with constraints=[i, j].")
    outcomes, targets = program.local.allowed(), program.targets
    origin, picks = targets.origin[chosen], np.eye(len(owners))[chosen]
    moments = np.column_stack([outcomes.features.times(pick) for pick in picks]) + origin
    outline = _outline(program, moments, outcomes)
    lower, upper = targets.lower[chosen] + origin, targets.upper[chosen] + origin
    seen = np.vstack([outline, np.where(np.isfinite([lower, upper]), [lower, upper], outline[0])])
    margin = 0.08 * np.ptp(seen, axis=0) + DEFAULT_TOL * (1 + abs(seen).max(axis=0))
    least, greatest = seen.min(axis=0) - margin, seen.max(axis=0) + margin
    lower, upper = np.maximum(lower, least), np.minimum(upper, greatest)
    labels = [f"E[{backend.layout.entries[owners[at]].feature}]" for at in chosen]
    listed = isinstance(backend, MemoryBackend)
    reach = "reachable" if listed else "reachable, within a window"
    dots = moments[:: max(len(moments) // MOST_DOTS, 1)]
    dots = dots if listed and program.normaliser.is_simplex else dots[:0]
    ax = prepared(ax, labels[0], "".join(labels[1:]))
    if len(chosen) == 1:
        band = {"alpha": 0.25, "linewidth": 14, "solid_capstyle": "butt"}
        ax.plot(outline[:2, 0], [0, 0], color=ANSWER, label=reach, **band)
        dots, lower, upper = (np.concatenate([a, 0 * a], axis=-1) for a in (dots, lower, upper))
        ax.set(yticks=[], ylim=(-0.5, 1))
        ax.spines["left"].set_visible(False)
    else:
        ax.fill(*outline.T, facecolor=ANSWER + "30", edgecolor=ANSWER, label=reach)
    if len(dots):
        ax.plot(*dots.T, "o", color=ANSWER, ms=5 if len(dots) < 40 else 2, label="single outcomes")
    if (lower == upper).all():
        ax.plot(*lower, "X", color=ACCENT, markersize=10, label="target")
    else:
        box = np.array([lower, [upper[0], lower[1]], upper, [lower[0], upper[1]]])
        ax.fill(*box.T, facecolor=ACCENT + "30", edgecolor=ACCENT, linewidth=2, label="targets")
    weights = np.zeros(len(owners)) if proof is None else np.asarray(proof)[owners]
    if len(chosen) == 2 and weights.any() and not np.delete(weights, chosen).any():
        _separating_line(ax, weights[chosen], outline, np.where(weights[chosen] > 0, lower, upper))
    return legend(ax)


def _separating_line(ax: Any, weights: Array, outline: Array, corner: Array) -> None:
    """Half-way between the most that weights·E[φ] can be, and what the targets demand."""
    point = (outline[np.argmax(outline @ weights)] + corner) / 2
    limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    along = np.array([-weights[1], weights[0]])
    along /= abs(along / np.ptp([*limits.values()], axis=1)).max()
    ends = point + np.outer([-2, 2], along)
    ax.plot(*ends.T, "--", color=INK, linewidth=1.2, label="separating line")
    ax.set(**limits)
