"""The derivation of a verdict that there is no answer."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from maxent.api.problem import Problem
from maxent.backends.region.backend import RegionSpace
from maxent.core.direction import Direction
from maxent.errors import InfeasibleError, MaxEntError, UnboundedError
from maxent.report import plots
from maxent.report.document import Code, Formula, Heading, Part, Picture
from maxent.report.plots.style import ANSWER, prepared
from maxent.report.program import cvxpy_program
from maxent.report.statement import MOST_CONSTRAINTS_SHOWN, Statement
from maxent.supports.ranges import Integers, Interval

WINDOWS = (1, 2, 4, 8, 16, 32, 64)


def feasible_picture(problem: Problem, constraints: Sequence[int], caption: str) -> Iterator[Part]:
    owners = problem.space.layout.owners
    chosen = owners.tolist() if len(owners) <= 2 else list(constraints)
    drawable = len(getattr(problem.space.support, "ranges", ())) <= 3
    if 1 <= np.isin(owners, chosen).sum() <= 2 and drawable:
        caption = f"The moments that some distribution can have. {caption}"
        yield Picture(partial(plots.plot_feasible, problem, constraints=chosen), caption)


def refusal_parts(problem: Problem, statement: Statement, error: MaxEntError) -> Iterator[Part]:
    if not isinstance(problem.space, RegionSpace):
        yield Code(cvxpy_program(problem, None))
    if isinstance(error, InfeasibleError):
        yield from _infeasible(problem, error)
        return
    yield Heading("2. The form that an answer would have")
    yield from statement.lagrangian()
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
    yield from feasible_picture(
        problem, (), "The targets are within reach; that is not what fails."
    )
    windows = _windows(problem)
    if len(windows) > 2:
        trend = (
            "grows without limit"
            if isinstance(error, UnboundedError)
            else "creeps up to a limit that no window reaches"
        )
        yield (
            "Any window has an answer, but it is an artefact of the window. As that widens, the "
            f"best entropy {trend}:"
        )
        yield windows
        yield Picture(partial(_plot_windows, windows), "The best entropy within a window.")


def _infeasible(problem: Problem, error: InfeasibleError) -> Iterator[Part]:
    yield Heading("2. Why no distribution meets it")
    yield str(error)
    yield from feasible_picture(problem, error.conflict, "The targets lie outside.")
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
    owners = problem.space.layout.owners
    if (
        not isinstance(problem.space, RegionSpace)
        and problem.ratio_bounds is None
        and len(error.proof) == len(owners)
    ):
        program = problem.space.posed()
        direction = Direction.of(program, error.proof.to_numpy()[owners])
        shift = direction.weights @ program.targets.origin
        best = direction.scores(program.local.allowed())[0].max() + direction.demanded + shift
        yield (
            f"The targets demand E[d·φ] ≥ {direction.demanded + shift:.10g}. But d·φ is at most "
            f"{best:.10g} on every outcome, and a mean cannot exceed the maximum."
        )
    yield "Along η = t·d, the dual function therefore falls without end as t grows."
    yield Heading("4. What would work")
    if len(error.conflict) <= MOST_CONSTRAINTS_SHOWN:
        yield "Given the rest of the conflict, each target could lie in this range:"
        yield error.ranges
    nearest = error.nearest
    yield "These are the nearest targets that can be met:"
    yield nearest[nearest["target"] != nearest["nearest"]]


def _windows(problem: Problem) -> pd.DataFrame:
    """The best entropy on wider and wider parts of the support."""
    space, rows = problem.space, []
    if isinstance(space, RegionSpace) and len(space.support.axes) == 1:
        ((name, ends),) = space.support.ranges.items()
        panels = space.first_grid().panels[name]
        middle, reach = (
            (panels.edge(1) + panels.edge(-1)) / 2,
            (panels.edge(1) - panels.edge(-1)) / 2,
        )
        for times in WINDOWS if np.isinf(ends.hi - ends.lo) else ():
            low = ends.lo if np.isfinite(ends.lo) else float(f"{middle - times * reach:.3g}")
            high = ends.hi if np.isfinite(ends.hi) else float(f"{middle + times * reach:.3g}")
            with suppress(MaxEntError):
                window = (
                    Interval(low, high)
                    if isinstance(ends, Interval)
                    else Integers(np.floor(low), np.ceil(high))
                )
                support = window if space.support.lone else {name: window}
                found = Problem(
                    support, problem.constraints, prior=problem.prior, log_prior=problem.log_prior
                ).solve("newton")
                rows.append((low, high, -found.solved.checked.divergence))
    return pd.DataFrame(rows, columns=["from", "to", "best entropy"])


def _plot_windows(windows: pd.DataFrame, ax: Any) -> Any:
    ax = prepared(ax, "width of the window", "best entropy")
    ax.semilogx(windows["to"] - windows["from"], windows["best entropy"], "o-", color=ANSWER)
    return ax
