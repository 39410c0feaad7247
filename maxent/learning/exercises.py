"""The exercises of the lessons. Each answer is worked out by the solver when it is checked."""

import math
import re
from collections.abc import Callable
from functools import cache
from html import escape
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from maxent.api.problem import Problem, solve
from maxent.errors import ProblemError, import_extra, shorten, suggestion
from maxent.language.evaluate import Evaluator
from maxent.language.parser import parse_expression
from maxent.language.tree import LOGICAL, MOMENTS, Name, Number, Text, names_in, rewritten, walk
from maxent.learning.fitting import fit
from maxent.supports.ranges import Integers, Interval

DIE, TWO_DOSES = range(1, 7), {"x": [0, 1], "y": [0, 1]}
CLOSE, NEAR_ZERO = 0.03, 1e-6  # how far off an answer may be: relative, for a nudge; and absolute
LONGEST_ANSWER = 200  # characters
# The lessons use these, and the constraint language does not have them.
FURTHER = {"log2": np.log2, "log10": np.log10} | dict.fromkeys(
    ("artanh", "arctanh", "atanh"), np.arctanh
)
FURTHER_CALL = re.compile(rf"(?<![A-Za-z])({'|'.join(FURTHER)})(?=\()")
BARE_LOG = re.compile(
    r"(?<![A-Za-z])(?:ln ?|log )([0-9.]+)(?=\s*($|[-−+)]))"
)  # where it has one reading
PROMPT = "Type a number to three figures, or an expression such as 2/3 or log(5)."


class Exercise(NamedTuple):
    question: str
    answer: Callable[[], float]
    hint: str


def _first_eta(*arguments: Any, **options: Any) -> float:
    return float(solve(*arguments, **options).eta.iloc[0])


def _chain(*correlations: float) -> tuple[dict[str, list[int]], list[str]]:
    bonds = [f"E[s{at} * s{at + 1}] == {c}" for at, c in enumerate(correlations, 1)]
    return {f"s{at + 1}": [-1, 1] for at in range(len(bonds) + 1)}, bonds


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
        "On the outcomes 0 and 1 with a mean of 0.8, what is η?",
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
        "Doubling σ makes the curve twice as wide and half as high.",
    ),
    "poisson-curvature": Exercise(
        "A count has p(x) = exp(ηx − A) / x! for x = 0, 1, 2, …, and its mean is 5. What is A″(η)?",
        lambda: float(solve(Integers(0), "E[x] == 5", log_prior="-lgamma(x + 1)").var()),
        "Sum the series to find A(η), and then differentiate it twice.",
    ),
    "waiting-times": Exercise(
        "The density exp(ηx − A) on x ≥ 0 is fitted to the waiting times 1, 2 and 9. What is η?",
        lambda: float(fit([1, 2, 9], "x", support=Interval(0)).eta.iloc[0]),
        "Match the mean. An exponential with rate −η has mean −1/η.",
    ),
    "slack": Exercise(
        "For a die with E[x] ≥ 3, what is η?",
        lambda: _first_eta(DIE, "E[x] >= 3"),
        "Does the fair die already meet the constraint?",
    ),
    "markov": Exercise(
        "A die has mean 2. What is the most that the probability of a 6 can be?",
        lambda: Problem(DIE, "E[x] == 2").bounds("x == 6").greatest,
        "Put all the rest of the mass on 1.",
    ),
    "least-second-moment": Exercise(
        "A die has mean 3.5. What is the least that E[x²] can be?",
        lambda: Problem(DIE, "E[x] == 3.5").bounds("x^2").least,
        "The variance cannot be zero, because 3.5 is not a face.",
    ),
    "logit-intercept": Exercise(
        "A quarter of the beetles die, and nothing is known of the doses. What is the η of y?",
        lambda: _first_eta(TWO_DOSES, "E[y] == 0.25", within="x"),
        "In each group, p(y = 1) / p(y = 0) = exp(η).",
    ),
    "logit-slope": Exercise(
        "Half of the beetles die at x = 0, and 80% at x = 1. What is the η of x·y?",
        lambda: _first_eta(TWO_DOSES, ["E[x * y] == 0.4", "E[y] == 0.65"], within="x"),
        "It is the change in the log odds from one dose to the other.",
    ),
    "chain-coupling": Exercise(
        "In a chain, two neighbours have the correlation 0.6. What is their coupling?",
        lambda: _first_eta(*_chain(0.6)),
        "They agree with probability 0.8, and the odds of agreeing are exp(2η).",
    ),
    "chain-correlation": Exercise(
        "In a chain, all neighbours have the correlation 0.5. What is E[s₁s₄]?",
        lambda: float(solve(*_chain(0.5, 0.5, 0.5)).expect("s1 * s4")),
        "s₁s₄ is the product of the three bonds between them, and the bonds are independent.",
    ),
    "chain-entropy": Exercise(
        "In a chain of 3 spins, the neighbours' correlations are 1 and 0. What is its entropy in "
        "bits?",
        lambda: solve(*_chain(1, 0)).entropy / math.log(2),
        "Count the coins that are left to toss.",
    ),
}


def _exercise(name: str) -> Exercise:
    if name not in EXERCISES:
        raise ProblemError(f"There is no exercise '{name}'. {suggestion(name, EXERCISES)}")
    return EXERCISES[name]


def question(name: str) -> str:
    return _exercise(name).question


@cache
def _right_answer(name: str) -> float:
    return _exercise(name).answer()


def _value_of(text: str) -> float:
    """Through the constraint language, so that nothing is run as code. It also knows e."""
    while found := FURTHER_CALL.search(text):
        depths = accumulate({"(": 1, ")": -1}.get(letter, 0) for letter in text[found.end() :])
        end = found.end() + next((at for at, depth in enumerate(depths) if not depth), 0) + 1
        with np.errstate(all="ignore"):
            value = float(FURTHER[found[0]](_value_of(text[found.end() : end])))
        text = f"{text[: found.start()]}({value!r}){text[end:]}"
    tree = parse_expression(BARE_LOG.sub(r"log(\1)", text))
    tree = rewritten(tree, lambda leaf: Number(math.e) if leaf == Name("e") else leaf)
    others = (
        getattr(part, "op", "") in (*LOGICAL, *MOMENTS, "prior") or isinstance(part, Text)
        for part in walk(tree)
    )
    if any(others) or names_in(tree) - {"pi", "π"}:
        raise ProblemError("It is not a number.")
    return float(Evaluator(None)(tree))


def check(name: str, answer: float | str | None) -> str:
    """Say whether an answer is right to three figures, and give a hint if it is not.

    It may be a number, or text such as "1/5", "log(4)" or "η = 1.39".
    """
    exercise, text = _exercise(name), "" if answer is None else str(answer).strip()
    if not text:
        return PROMPT
    unit = "bits?" if "bits" in exercise.question else "nats?"
    try:
        given = _value_of(
            re.sub(rf"^[^\W\d]\w*\s*[=≈](?!=)|\s{unit}$", "", shorten(text, LONGEST_ANSWER))
        )
    except ProblemError:
        return (
            "That cannot be read yet. Use a decimal point, * for times, and brackets: 2 * log(1.5)."
        )
    right = _right_answer(name)
    third_figure = 10 ** (math.floor(math.log10(abs(right) + NEAR_ZERO)) - 2)
    if abs(given - right) <= third_figure / 2 + NEAR_ZERO:
        return "Right."
    return (
        "Close. Give three figures."
        if abs(given - right) <= CLOSE * abs(right)
        else f"Not yet. {exercise.hint}"
    )


def boxes(*names: str) -> Any:
    """For a lesson: a marimo box for the answer to each of these exercises."""
    mo = import_extra("marimo", "lessons")
    # With a delay, marimo can write an older value back over a key that was just typed.
    own = {name: mo.ui.text(placeholder="your answer", debounce=False) for name in names}
    return mo.ui.dictionary(own)


def marked(answers: Any) -> Any:
    """For a lesson: each question, its box, and the verdict on what is in the box now."""
    mo = import_extra("marimo", "lessons")
    rows = [mo.md(f"## Exercises\n\n{PROMPT}")]
    for name, box in answers.items():
        verdict = check(name, box.value).removeprefix(PROMPT)
        look = "margin:0;min-height:1.5em" + ";color:#1a7f37;font-weight:600" * (
            verdict == "Right."
        )
        shown = mo.Html(f'<p class="verdict" role="status" style="{look}">{escape(verdict)}</p>')
        rows.append(mo.vstack([mo.md(question(name)), box, shown]))
    return mo.vstack(rows)
