"""Reading and solving a user's own CVXPY model."""

from typing import Any


def register(cvxpy: Any) -> None:
    """Offer `problem.solve(method="maxent")`. The solver itself loads at first use."""

    def solve(problem: Any, **options: Any) -> float:
        from maxent.bridge.answering import answer

        return answer(problem, **options)

    cvxpy.Problem.register_solve("maxent", solve)
