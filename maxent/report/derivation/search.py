"""What a derivation says of constraints that are not linear in p."""

from collections.abc import Iterator

import pandas as pd

from maxent.backends.answer import Answer
from maxent.backends.backend import Backend
from maxent.errors import MaxEntError
from maxent.language.tree import show, unconditioned
from maxent.report.derivation.outcomes import outcome_parts
from maxent.report.derivation.symbols import Symbols
from maxent.report.document import Heading, Part
from maxent.report.notation import in_few_digits

PROOFS = {
    "linear": "it comes to that problem once its equalities, and any choice above, are used.",
    "convex": "each constraint that binds is convex on that side, so nothing is better.",
    "covered": (
        "it is not convex. But fixing one number makes it linear, and bounds from the dual "
        "function covered every value of that number, so nothing is better."
    ),
    None: (
        "it is not convex. This is the best that the searches found, and a better answer "
        "has not been ruled out, which is why its status is local."
    ),
}


def on_linearising(symbols: Symbols) -> Iterator[Part]:
    items = symbols.backend.requirements
    if any(item.tangent for item in items):
        yield symbols.say(
            "A variance, a ratio and their like are not linear in $p$. But near any one "
            "distribution each behaves as the mean of one function, its tangent there, and at the "
            "best distribution the tangents give the same conditions as the statement. So a search "
            "looked for tangents that touch at their own answer. Below, they replace what was "
            "stated."
        )
    elif not any(item.thresholds for item in items):
        given = ", provided that its condition keeps some probability" * any(
            i.condition is not None for i in items
        )
        yield f"Each can be rewritten as one{given}, as it is below."
    for tail, threshold in {pair: None for item in items for pair in item.thresholds.items()}:
        f, level = map(show, unconditioned(tail)[0].args)
        yield (
            f"{show(tail)} is the mean of {f} over the share {level} of outcomes where it is "
            "lowest. That equals the quantile at that share, less the mean shortfall below it "
            f"divided by {level}. A search found that the answer's quantile is {threshold:.6g}, "
            "and with that fixed, the constraint is on a mean."
        )


def on_the_statement(answer: Answer) -> Iterator[Part]:
    if answer.search is not None:
        yield (
            "All this is about the problem on means. As for the one first stated, "
            f"{PROOFS[answer.search.proof]}"
        )


def search_refusal(backend: Backend, error: MaxEntError) -> Iterator[Part]:
    yield Heading("The problem")
    yield from outcome_parts(Symbols(backend))
    yield "It should have the greatest entropy of all that meet these constraints:"
    texts = [in_few_digits(entry.text) for entry in backend.layout.entries]
    yield pd.DataFrame({"as stated": texts})
    yield Heading("Why there is no answer")
    yield (
        "Not every constraint is on a mean. Each comes to one once some moments are fixed, and the "
        "verdict covers the values that those can take."
    )
    yield in_few_digits(str(error))
