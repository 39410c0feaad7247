"""The exercises of the lessons. Each answer is worked out by the solver when it is checked."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from maxent.api.problem import Problem, solve
from maxent.errors import ProblemError, import_extra, suggestion
from maxent.learning.fitting import fit
from maxent.supports.columns import as_floats
from maxent.supports.ranges import Integers, Interval

DIE = range(1, 7)
THREE_FIGURES, NEAR_ZERO = 4e-3, 1e-6  # how far off a right answer may be: relative, and absolute


class Exercise(NamedTuple):
    question: str
    answer: Callable[[], float]
    hint: str


def _first_eta(*arguments: Any, **options: Any) -> float:
    return float(solve(*arguments, **options).eta.iloc[0])


EXERCISES = {
    "uniform-entropy": Exercise(
        "What is the greatest entropy on 8 outcomes, in bits?",
        lambda: solve(range(8)).entropy / math.log(2),
        "Each outcome has probability 1/8. Use logarithms to base 2.",
    ),
    "uniform-multiplier": Exercise(
        "On 4 outcomes, what is λ?",
        lambda: 1 - solve(range(4)).log_partition,
        "Solve exp(λ − 1) = 1/4.",
    ),
    "die-mirror": Exercise(
        "A mean of 4.5 gives η = 0.371. What is η for a mean of 2.5?",
        lambda: _first_eta(DIE, "E[x] == 2.5"),
        "Turn the die over: x becomes 7 − x.",
    ),
    "die-ratio": Exercise(
        "With a mean of 4.5, what is p(6) / p(5)?",
        lambda: math.exp(_first_eta(DIE, "E[x] == 4.5")),
        "In the ratio of two exponentials, A cancels.",
    ),
    "coin": Exercise(
        "On the outcomes 0 and 1 with E[x] = 0.8, what is η?",
        lambda: _first_eta([0, 1], "E[x] == 0.8"),
        "p(1) / p(0) = exp(η).",
    ),
    "normal-eta": Exercise(
        "With E[x] = 3 and E[x²] = 13 on the real line, what is the η of x?",
        lambda: _first_eta(Interval(), ["E[x] == 3", "E[x^2] == 13"]),
        "Find the variance first. Then η₁ = μ/σ².",
    ),
    "normal-entropy": Exercise(
        "How many nats does the greatest entropy gain when the variance goes from 1 to 4?",
        lambda: solve(Interval(), "E[x^2] == 4").entropy - solve(Interval(), "E[x^2] == 1").entropy,
        "Doubling σ halves the density everywhere.",
    ),
    "poisson-curvature": Exercise(
        "For h = 1/x! on 0, 1, 2, ... and E[x] = 5, what is A''(η)?",
        lambda: float(solve(Integers(0), "E[x] == 5", log_prior="-lgamma(x + 1)").var()),
        "A(η) = exp(η), and A'' is the variance.",
    ),
    "waiting-times": Exercise(
        "Waiting times 1, 2 and 9 are fitted with φ = x on [0, ∞). What is η?",
        lambda: float(fit([1, 2, 9], "x", support=Interval(0)).eta.iloc[0]),
        "Match the mean. An exponential with rate −η has mean −1/η.",
    ),
    "slack": Exercise(
        "For a die with E[x] >= 3, what is η?",
        lambda: _first_eta(DIE, "E[x] >= 3"),
        "Does the fair die already meet the constraint?",
    ),
    "markov": Exercise(
        "A die has mean 2. What is the most that P[x == 6] can be?",
        lambda: Problem(DIE, "E[x] == 2").bounds("x == 6").greatest,
        "Put all the rest of the mass on 1.",
    ),
    "least-second-moment": Exercise(
        "A die has mean 3.5. What is the least that E[x²] can be?",
        lambda: Problem(DIE, "E[x] == 3.5").bounds("x^2").least,
        "The variance cannot be zero, because 3.5 is not a face.",
    ),
}


def _exercise(name: str) -> Exercise:
    if name not in EXERCISES:
        raise ProblemError(f"There is no exercise '{name}'. {suggestion(name, EXERCISES)}")
    return EXERCISES[name]


def question(name: str) -> str:
    return _exercise(name).question


def check(name: str, answer: float | None) -> str:
    """Say whether an answer is right to about three figures, and give a hint if it is not."""
    exercise = _exercise(name)
    if answer is None:
        return "Type an answer, to three figures."
    given = float(as_floats(answer))
    if math.isclose(given, exercise.answer(), rel_tol=THREE_FIGURES, abs_tol=NEAR_ZERO):
        return "Right."
    return f"Not yet. {exercise.hint}"


def marked(boxes: Any) -> Any:
    """For a lesson: each question, the marimo box for its answer, and the verdict."""
    mo = import_extra("marimo", "lessons")
    rows = [[mo.md(question(name)), box, check(name, box.value)] for name, box in boxes.items()]
    return mo.vstack([mo.vstack(row) for row in rows], gap=2)
