"""Pictures. Each takes a result and optional matplotlib axes, and returns the axes."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from maxent.api.problem import Problem, backend_of
from maxent.api.solution import Solution, answer_of
from maxent.errors import MaxEntError, ProblemError
from maxent.report import plots as drawn
from maxent.report.plots import plot_balance as plot_balance
from maxent.report.plots import plot_weighting as plot_weighting
from maxent.report.plots import plot_weights as plot_weights

__all__ = drawn.__all__


def _of_a_solution(plot: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(plot, assigned=("__name__", "__qualname__", "__doc__"))
    def draw(solution: Solution, ax: Any = None, **options: Any) -> Any:
        if not isinstance(solution, Solution):
            raise ProblemError(f"{plot.__name__} takes a Solution, not {type(solution).__name__}.")
        return plot(answer_of(solution), ax, **options)

    return draw


plot_answer, plot_heatmap = map(_of_a_solution, (drawn.plot_answer, drawn.plot_heatmap))
plot_dual, plot_simplex = map(_of_a_solution, (drawn.plot_dual, drawn.plot_simplex))
plot_interactions = _of_a_solution(drawn.plot_interactions)
plot_entropy_curve = _of_a_solution(drawn.plot_entropy_curve)
plot_exponential_form = _of_a_solution(drawn.plot_exponential_form)


def plot_feasible(
    problem: Problem | Solution, ax: Any = None, *, constraints: Sequence[int] | None = None
) -> Any:
    """The values that one or two moments can take together, and where the targets are.

    If two targets are out of reach, it draws the line that proves so.
    """
    backend, proof = backend_of(problem.problem if isinstance(problem, Solution) else problem), None
    try:
        if isinstance(problem, Problem):
            problem.solve("auto" if backend.functions else "newton")
    except MaxEntError as verdict:
        proof = getattr(verdict, "proof", None)
    return drawn.plot_feasible(backend, ax, constraints=constraints, proof=proof)
