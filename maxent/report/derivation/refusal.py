"""The derivation of a verdict: that there is no answer, or that it lies on the edge."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import ROUNDOFF, TINY, Array, zeroed
from maxent.backends.answer import Answer
from maxent.backends.backend import Backend
from maxent.backends.listed.memory import MemoryBackend
from maxent.backends.region.backend import QuadratureBackend, UnlistedBackend
from maxent.certify.proofs import reach
from maxent.core.direction import Direction
from maxent.errors import ConvergenceError, InfeasibleError, MaxEntError, UnboundedError
from maxent.language.terms import total_of
from maxent.language.tree import scaled
from maxent.report import plots
from maxent.report.derivation.lagrangian import lagrangian_parts
from maxent.report.derivation.primal import primal_parts
from maxent.report.derivation.program import cvxpy_program
from maxent.report.derivation.symbols import MOST_LISTED, Symbols
from maxent.report.document import Code, Heading, Part, Picture
from maxent.report.notation import DIGITS, MOST_TYPED, in_few_digits, latex_number, latex_sum
from maxent.report.plots.style import ANSWER, prepared
from maxent.report.typesetting import Formula, series
from maxent.search.choice import compile_statement
from maxent.supports.conversion import read_support
from maxent.supports.ranges import Integers, Interval

MOST_WHOLE = 1000
WINDOWS = (1, 2, 4, 8, 16, 32, 64)


def _feasible_picture(
    backend: Backend, constraints: Sequence[int], caption: str, proof: pd.Series | None = None
) -> Iterator[Part]:
    owners = backend.layout.owners
    chosen = owners.tolist() if len(owners) <= 2 else list(constraints)
    few = isinstance(backend, UnlistedBackend) and len(backend.support.names) <= 3
    drawable = few or isinstance(backend, MemoryBackend)
    if 1 <= np.isin(owners, chosen).sum() <= 2 and drawable:
        caption = f"The means that some distribution can have. {caption}"
        draw = partial(plots.plot_feasible, backend, constraints=chosen, proof=proof)
        yield Picture(draw, caption)


def boundary_parts(symbols: Symbols, answer: Answer) -> Iterator[Part]:
    if (boundary := answer.boundary) is None:
        return
    emptied = (
        f"{boundary.emptied:,} of the outcomes" if answer.distribution.listed else "some outcomes"
    )
    texts = series(in_few_digits(answer.layout.entries[at].text) for at in boundary.constraints)
    yield symbols.say(
        "An exponential is never zero, but this problem lies on the edge of what is possible. To "
        "meet @texts, @emptied must get probability zero, and the form above gets there only as "
        "multipliers go to infinity. So those outcomes are removed first, and from here on the "
        "sums are over the rest.",
        texts=texts,
        emptied=emptied,
    )
    yield from _feasible_picture(
        answer.backend, boundary.constraints, "The targets lie on the edge."
    )


def _verdict(error: MaxEntError) -> str:
    """Without the positions from 0 that a program uses, since a derivation counts from 1."""
    return in_few_digits(re.sub(r"(?m)^ +\d+: ", "• ", str(error)))


def refusal_parts(backend: Backend, error: MaxEntError) -> Iterator[Part]:
    symbols = Symbols(backend)
    yield from primal_parts(symbols)
    if isinstance(error, InfeasibleError):
        yield from _infeasible(symbols, error)
        return
    yield Heading("The form that an answer would have")
    yield from lagrangian_parts(symbols)
    yield Heading("Why there is none")
    total = "integral" if symbols.continuous else "sum"
    if not symbols.count:
        yield f"But no constant can make the total 1, because that {total} is infinite."
    elif isinstance(error, UnboundedError):
        yield symbols.say(
            f"For every choice of multipliers that the constraints allow, the {total} in $A$ is "
            "infinite. So no distribution has this form."
        )
    else:
        yield symbols.say(
            f"The {total} in $A$ is finite only for some multipliers, and none of those gives the "
            "stated means. So no distribution of this form fits."
        )
    yield _verdict(error)
    unbounded = isinstance(error, UnboundedError)
    if not unbounded:
        yield from _feasible_picture(backend, (), "The targets themselves are within reach.")
    windows = _windows(backend)
    if len(windows) > 2:
        trend = "grows without limit" if unbounded else "creeps up to a limit that none reaches"
        yield (
            "Cut down to a window, the problem has an answer, but that is an artefact of the "
            f"window. As it widens, the best entropy {trend}:"
        )
        yield windows
        yield Picture(partial(_plot_windows, windows), "The best entropy within a window.")


def _digits_apart(size: float, gap: float) -> int:
    """Enough to show a gap between numbers of this size."""
    return int(np.clip(3 + np.log10((abs(size) + TINY) / (abs(gap) + TINY)), DIGITS, 17))


def _greatest(symbols: Symbols, weights: Array, demanded: float) -> float | None:
    """The most that the mean of this combination can be, with no target at all."""
    backend = symbols.backend
    if not symbols.capped and not isinstance(backend, UnlistedBackend):
        program = backend.posed()
        direction = Direction.of(program, weights[np.argsort(symbols.order)])
        return demanded + float(np.mean(reach(program, direction)[:2]))
    terms = [(weights[at], symbols.trees[at]) for at in np.flatnonzero(weights)]
    with suppress(MaxEntError):
        if all(tree for _, tree in terms):
            combination = total_of([scaled(float(w), tree) for w, tree in terms if tree])
            greatest = backend.restated([]).mean_range(combination)[1]
            return greatest if greatest < demanded else None
    return None


def _proof(symbols: Symbols, proof: pd.Series) -> Iterator[Part]:
    targets, owners = symbols.targets, symbols.layout.owners
    weights = proof.to_numpy()[owners[symbols.order]]
    # Of a quantile's two parts, only one has a bound on that side.
    weights = np.where(np.isfinite(targets.pressed(weights)), weights, 0.0)
    used = weights != 0
    if (least := abs(weights[used]).min()) > 1 / MOST_WHOLE:  # so that they are often whole numbers
        weights = weights / least
    pressed = np.where(used, targets.pressed(weights), 0.0)
    demanded, size = weights @ pressed, abs(weights) @ abs(pressed)
    best = _greatest(symbols, weights, demanded)
    best = best and float(zeroed(best, ROUNDOFF * size))
    digits = MOST_TYPED if best is None else _digits_apart(size, demanded - best)
    terms, shown = symbols.terms(weights, digits)
    yield Heading("The proof")
    function, way = symbols.letters["f"], 1.0
    if used.sum() == 1:
        function, way = symbols.feature(shown[0]), weights[shown[0]]
    else:
        yield "Combine the constrained quantities into one function:"
        yield symbols.math("@f(@x) = @terms", terms=latex_sum(terms))
    if used.sum() > len(shown):
        yield (
            f"The dots stand for {used.sum() - len(shown):,} more terms; the error's proof has "
            "every weight."
        )
    most, sign, much = ("most", r"\ge", "much") if way > 0 else ("least", r"\le", "little")
    if best is None:
        within = "within the bounds" if symbols.capped else "on these outcomes"
        limit = f"no distribution {within} gives it so {much}"
    elif symbols.capped:
        limit = f"within the bounds, that mean is at {most} $@best$"
    elif symbols.grouped:
        limit = "even with each group's share on its best outcome, that mean is $@best$"
    else:
        limit = f"$@function$ is at {most} $@best$ on every outcome, and so is any mean of it"
    opening = (
        "The target demands" if used.sum() == 1 else "The same combination of the targets demands"
    )
    yield symbols.say(
        rf"{opening} $\mathrm{{E}}[@function] {sign} @demanded$. But {limit}.",
        function=function,
        demanded=latex_number(demanded / way, digits),
        best=latex_number((best or 0.0) / way, digits),
    )


def _infeasible(symbols: Symbols, error: InfeasibleError) -> Iterator[Part]:
    backend = symbols.backend
    yield Heading("Why no distribution fits")
    yield _verdict(error)
    where = "The targets are in orange." if error.proof is None else "The targets lie outside."
    yield from _feasible_picture(backend, error.conflict, where, error.proof)
    if error.proof is None:
        return
    if isinstance(backend, MemoryBackend):
        yield "CVXPY reaches the same verdict:"
        yield Code(cvxpy_program(backend, None))
    yield from _proof(symbols, error.proof)
    yield Heading("What would work")
    try:
        changed = error.nearest.query("target != nearest")
        digits = max(
            map(_digits_apart, changed["target"], changed["target"] - changed["nearest"]),
            default=DIGITS,
        )
        yield "These are the nearest targets that can be met:"
        yield _shown(changed, digits)
        if len(error.conflict) <= MOST_LISTED:
            others = "Given the rest of the conflict, each of these" if error.conflict[1:] else "It"
            yield f"{others} can lie in this range:"
            yield _shown(error.ranges.dropna(), digits)
    except ConvergenceError as unchecked:
        yield str(unchecked)


def _shown(table: pd.DataFrame, digits: int) -> pd.DataFrame:
    def shown(value: object) -> object:
        return (
            Formula(latex_number(value, digits))
            if isinstance(value, float)
            else in_few_digits(str(value))
        )

    return table.drop(columns="constraint").map(shown)


def _windows(backend: Backend) -> pd.DataFrame:
    """The best entropy on wider and wider parts of the support."""
    rows = []
    if isinstance(backend, QuadratureBackend) and len(backend.support.axes) == 1:
        ((name, ends),) = backend.support.ranges.items()
        panels = backend.first_grid().panels[name]
        middle = (panels.edge(1) + panels.edge(-1)) / 2
        half = (panels.edge(1) - panels.edge(-1)) / 2
        for times in WINDOWS if np.isinf(ends.hi - ends.lo) else ():
            low = ends.lo if np.isfinite(ends.lo) else float(f"{middle - times * half:.3g}")
            high = ends.hi if np.isfinite(ends.hi) else float(f"{middle + times * half:.3g}")
            with suppress(MaxEntError):
                whole = isinstance(ends, Integers)
                window = Integers(np.floor(low), np.ceil(high)) if whole else Interval(low, high)
                support = window if backend.support.lone else {name: window}
                within = replace(backend.statement, support=read_support(support))
                within = replace(within, ratio_bounds=None)
                found = compile_statement(within).solve("newton")
                rows.append((low, high, -found.divergence))
    return pd.DataFrame(rows, columns=["from", "to", "best entropy"])


def _plot_windows(windows: pd.DataFrame, ax: Any) -> Any:
    ax = prepared(ax, "width of the window", "best entropy")
    ax.semilogx(windows["to"] - windows["from"], windows["best entropy"], "o-", color=ANSWER)
    return ax
