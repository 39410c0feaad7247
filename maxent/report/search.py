"""The part of a derivation that says which linear problem a statement came to."""

from collections.abc import Iterator

import pandas as pd

from maxent.backends.answer import Answer
from maxent.backends.backend import Backend
from maxent.errors import MaxEntError
from maxent.language.tree import show, tidied, unconditioned
from maxent.report.document import Heading, Part
from maxent.report.symbols import MOST_CONSTRAINTS_SHOWN

PROOFS = {
    "linear": "Once the equalities are used, the statement is itself linear, so nothing is better.",
    "convex": "Each constraint that binds is convex on that side, so nothing is better.",
    "covered": (
        "The problem is not convex. But one number makes it linear, and lower bounds from the dual "
        "covered every value of that number, so nothing is better."
    ),
    None: (
        "The problem is not convex. This is the best that the searches found, and a better answer "
        "has not been ruled out, which is why its status is local."
    ),
}


def search_parts(answer: Answer) -> Iterator[Part]:
    if answer.search is None:
        return
    yield Heading("The linear problem that this comes to")
    items = answer.backend.requirements
    if any(item.tangent for item in items):
        yield (
            "A variance, a ratio and their like are not linear in p, but near any one distribution "
            "each is the expectation of a feature: its tangent there. At the best distribution, "
            "the tangents give the same optimality conditions as the statement. So an outer search "
            "looks for moments at which the answer to the tangents has those very moments."
        )
    for tail, threshold in {pair: None for item in items for pair in item.thresholds.items()}:
        f, level = map(show, unconditioned(tail)[0].args)
        yield (
            f"{show(tail)} is the greatest mean of t − max(t − {f}, 0) / {level} over all t, "
            "reached "
            f"at the quantile. The search found t = {threshold:.6g}."
        )
    own = [item for item in items if item.tangent or item.thresholds][:MOST_CONSTRAINTS_SHOWN]
    for item in own:
        yield f"{item.relation} has the feature φ = {show(tidied(item.parts[0].feature))}."
    yield " ".join([PROOFS[answer.search.proof], *answer.search.choices])


def search_refusal(backend: Backend, error: MaxEntError) -> Iterator[Part]:
    yield Heading("1. The problem")
    yield f"Among all distributions p on {backend.support}, find the most entropy, given:"
    yield pd.DataFrame({"constraint": [entry.text for entry in backend.layout.entries]})
    yield Heading("2. Why there is no answer")
    yield "Some are not linear in p. The verdict is on the linear problems that they come to."
    yield str(error)
