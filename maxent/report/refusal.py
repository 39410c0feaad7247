"""The derivation of a verdict that there is no answer."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from maxent.backends.backend import Backend
from maxent.backends.factored.backend import FactoredBackend
from maxent.backends.region.backend import QuadratureBackend, UnlistedBackend
from maxent.certify.proofs import reach
from maxent.core.direction import Direction
from maxent.errors import ConvergenceError, InfeasibleError, MaxEntError, UnboundedError
from maxent.report import plots
from maxent.report.document import Code, Formula, Heading, Part, Picture
from maxent.report.elimination import elimination_parts
from maxent.report.plots.style import ANSWER, prepared
from maxent.report.program import cvxpy_program
from maxent.report.symbols import MOST_CONSTRAINTS_SHOWN, Symbols
from maxent.search.choice import compile_statement
from maxent.supports.conversion import read_support
from maxent.supports.ranges import Integers, Interval

WINDOWS = (1, 2, 4, 8, 16, 32, 64)


def feasible_picture(backend: Backend, constraints: Sequence[int], caption: str) -> Iterator[Part]:
    owners = backend.layout.owners
    chosen = owners.tolist() if len(owners) <= 2 else list(constraints)
    drawable = len(backend.support.names) <= 3 or not isinstance(backend, UnlistedBackend)
    drawable &= not isinstance(backend, FactoredBackend)
    if 1 <= np.isin(owners, chosen).sum() <= 2 and drawable:
        caption = f"The moments that some distribution can have. {caption}"
        yield Picture(partial(plots.plot_feasible, backend, constraints=chosen), caption)


def refusal_parts(backend: Backend, symbols: Symbols, error: MaxEntError) -> Iterator[Part]:
    if isinstance(backend, FactoredBackend):
        yield from elimination_parts(backend)
    elif not isinstance(backend, UnlistedBackend):
        yield Code(cvxpy_program(backend, None))
    if isinstance(error, InfeasibleError):
        yield from _infeasible(backend, error)
        return
    yield Heading("2. The form that an answer would have")
    yield from symbols.lagrangian()
    yield Heading("3. Why there is none")
    if isinstance(error, UnboundedError):
        yield (
            "For every η that the constraints allow, that sum or integral is infinite. The dual "
            "function has no finite value, so nothing bounds the entropy from above."
        )
    else:
        yield (
            "A(η) is finite only for some η. The dual function is least on the edge of that set, "
            "where its slope is not zero, so no η gives the stated moments."
        )
    yield str(error)
    yield from feasible_picture(backend, (), "The targets themselves are within reach.")
    windows = _windows(backend)
    if len(windows) > 2:
        unbounded = isinstance(error, UnboundedError)
        trend = "grows without limit" if unbounded else "creeps up to a limit that none reaches"
        yield (
            "Any window has an answer, but it is an artefact of the window. As that widens, the "
            f"best entropy {trend}:"
        )
        yield windows
        yield Picture(partial(_plot_windows, windows), "The best entropy within a window.")


def _infeasible(backend: Backend, error: InfeasibleError) -> Iterator[Part]:
    yield Heading("2. Why no distribution meets it")
    yield str(error)
    yield from feasible_picture(backend, error.conflict, "The targets lie outside.")
    if error.proof is None:
        return
    yield Heading("3. The proof")
    weights = error.proof.iloc[error.conflict]
    yield "Combine the features with these weights d:"
    yield pd.DataFrame({"φ": weights.index, "d": weights.to_numpy()})
    yield Formula(
        r"\max_p \, \mathrm{E}_p[d \cdot \phi] < d \cdot b",
        "the most that E[d·φ] can be  <  d·b, which the targets demand",
    )
    owners = backend.layout.owners
    plain = backend.statement.ratio_bounds is None and len(error.proof) == len(owners)
    if plain and not isinstance(backend, UnlistedBackend):
        program = backend.posed()
        direction = Direction.of(program, error.proof.to_numpy()[owners])
        shift = direction.weights @ program.targets.origin
        best = np.mean(reach(program, direction)[:2]) + direction.demanded + shift
        limit = (
            f"d·φ is at most {best:.10g} on every outcome, and a mean cannot exceed the maximum"
            if not program.normaliser.is_conditional
            else f"with each group's share on its best outcome, E[d·φ] is only {best:.10g}"
        )
        yield f"The targets demand E[d·φ] ≥ {direction.demanded + shift:.10g}. But {limit}."
    yield "Along η = t·d, the dual function therefore falls without end as t grows."
    yield Heading("4. What would work")
    try:
        if len(error.conflict) <= MOST_CONSTRAINTS_SHOWN:
            yield from ("Given the rest of the conflict, each can lie in this range:", error.ranges)
        changed = error.nearest.query("target != nearest")
        yield from ("These are the nearest targets that can be met:", changed)
    except ConvergenceError as unchecked:
        yield str(unchecked)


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
