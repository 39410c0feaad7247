"""The answer written out: its formula, its name, its picture and some of its values."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd

from maxent.arrays import TINY, Array, zeroed
from maxent.backends.answer import Answer
from maxent.backends.listed.backend import ListedBackend
from maxent.backends.listed.distribution import FiniteDistribution
from maxent.core.tolerances import MOMENT_ROUNDING, SHOWN_AS_ZERO
from maxent.errors import ProblemError, shorten
from maxent.report import plots
from maxent.report.derivation.family import family_parts
from maxent.report.derivation.lagrangian import form, of_the_group
from maxent.report.derivation.logistic import logistic_parts
from maxent.report.derivation.outcomes import shown_values, variable
from maxent.report.derivation.symbols import MOST_LISTED, Symbols, first_of, on_the_rest
from maxent.report.document import Heading, Part, Picture
from maxent.report.evidence import Evidence
from maxent.report.notation import DIGITS, latex_number, latex_sum
from maxent.report.plots.answers import view_of
from maxent.report.typesetting import Formula, Prose, joined
from maxent.supports.finite import Outcomes, Product
from maxent.supports.region import Region

UNITS = {"nats": 1.0, "bits": float(np.log(2))}
LEVELS = (0.01, 0.25, 0.5, 0.75, 0.99)
MOST_COORDINATES = 8


def _places(outcomes: Outcomes, rows: Array) -> tuple[Prose, list[Prose]]:
    """A heading, and under it what these outcomes are."""
    if (
        not (isinstance(outcomes, Product) or outcomes.lone)
        or len(outcomes.names) > MOST_COORDINATES
    ):
        own = range(outcomes.size) if isinstance(outcomes, Product) else outcomes.index
        return Prose.of("row"), [Prose.of(shorten(own[row], 40)) for row in rows.tolist()]

    columns = [shown_values(values) for _, values in outcomes.frame(rows).items()]
    return joined(map(variable, outcomes.names)), [*map(joined, zip(*columns, strict=True))]


def _groups(symbols: Symbols, answer: Answer) -> Iterator[Part]:
    assert isinstance(answer.backend, ListedBackend)
    keys, shown = answer.backend.group_keys, first_of(len(symbols.shares))
    levels = answer.log_partitions[shown]
    names = (
        keys[shown].map(lambda key: ", ".join(map(str, key))) if keys.nlevels > 1 else keys[shown]
    )
    yield pd.DataFrame(
        {
            symbols.say("group $@g$"): shown_values(names),
            symbols.math(r"\pi_{@g}"): symbols.shares[shown],
            symbols.math("A_{@g}"): [Formula(symbols.figure(level)) for level in levels],
        }
    )
    yield from on_the_rest(len(keys), "groups", "Solution.log_partitions")


def _formula(symbols: Symbols, evidence: Evidence) -> Iterator[Part]:
    answer, eta = evidence.answer, evidence.shown_eta[symbols.order]
    terms, shown = symbols.terms(eta, symbols.digits)
    level = float(zeroed(answer.log_partition, MOMENT_ROUNDING))
    size = getattr(answer.backend.support, "size", None)
    if not (terms or symbols.grouped or symbols.capped or answer.boundary):
        even = symbols.flat and size and size < 10**MOST_LISTED
        constant = (
            rf"\frac{{1}}{{{size}}}" if even else latex_number(np.exp(-level), symbols.digits)
        )
        constant = constant if abs(level) < -np.log(TINY) else rf"\exp({symbols.figure(-level)})"
        yield "Every multiplier of a constraint is 0, so" if symbols.count else "The total is 1, so"
        yield symbols.math(
            r"p(@x) = @constant \, @h" if not symbols.flat else "p(@x) = @constant",
            constant=constant,
        )
        return
    terms += (
        ["-" + of_the_group(symbols, "A")]
        if symbols.grouped
        else [symbols.figure(-level)] * bool(level)
    )
    where = "is 0 on the outcomes that were removed, and elsewhere " * bool(answer.boundary)
    yield f"With these numbers, the distribution {where}is"
    yield from form(symbols, latex_sum(terms))
    if (used := np.count_nonzero(eta)) > len(shown):
        yield (
            f"The dots stand for {used - len(shown):,} more terms, one for each multiplier that is "
            "not 0."
        )
    if symbols.grouped:
        yield from _groups(symbols, answer)
        yield from logistic_parts(symbols, eta) if not (symbols.capped or answer.boundary) else ()
    if answer.layout.in_margin.all() and not (symbols.capped or symbols.grouped):
        yield (
            "An outcome has one level in each margin, so this multiplies its starting weight by "
            "one factor for each margin. Raking, or iterative proportional fitting, finds the same "
            "factors."
        )


def _values(symbols: Symbols, answer: Answer, unit: str) -> Iterator[Part]:
    distribution, say = answer.distribution, symbols.say
    columns: dict[object, object]
    if isinstance(distribution, FiniteDistribution):
        p, which = distribution.p, "Here is every outcome"
        rows = np.arange(len(p))
        if np.ptp(p) <= MOMENT_ROUNDING * p.max():
            return
        if len(p) > MOST_LISTED:
            order = np.argsort(-p, kind="stable")[: np.count_nonzero(p)]
            rows = order if len(order) <= MOST_LISTED else np.append(order[:3], order[-3:])
            which = "Here are the outcomes that can happen"
            if len(order) > MOST_LISTED:
                which = (
                    f"Of the {len(order):,} outcomes that can happen, here are three of the "
                    "likeliest and three of the least likely"
                )
        heading, places = _places(distribution.outcomes, rows)
        columns, logs = {heading: places}, distribution.log_p[rows]
    elif symbols.is_one_variable and isinstance(answer.backend.support, Region):
        x = np.unique(distribution.quantiles(LEVELS, upper=False))
        x = zeroed(x, SHOWN_AS_ZERO * np.ptp(x) * (x.min() < 0 < x.max()))
        which = "Here are the quartiles, and the points that cut off 1% at each end"
        digits = DIGITS + int(np.log10(max(abs(x).max() / (np.ptp(x) or 1.0), 1.0)))
        places = [Prose.of(Formula(latex_number(value, digits))) for value in x]
        columns, logs = {say("$@x$"): places}, distribution.log_density(x)
    else:
        return
    base = r"\log_2" if unit == "bits" else r"\log"
    yield say(f"{which}. The information in an outcome is $-{base} p(@x)$: the rarer, the more.")
    columns[symbols.math("p(@x)")] = np.exp(logs)
    yield pd.DataFrame(columns | {f"information, {unit}": -logs / UNITS[unit]})


def _pictures(symbols: Symbols, answer: Answer) -> Iterator[Part]:
    with suppress(ProblemError):  # the support has nothing to draw
        yield Picture(*view_of(answer))
    if getattr(answer.backend.support, "size", 0) == 3 and not symbols.grouped:
        yield Picture(
            partial(plots.plot_simplex, answer),
            "Each point of the triangle is a distribution on the three outcomes. The answer is the "
            "one that meets the constraints on the highest contour of entropy.",
        )


def answer_parts(symbols: Symbols, evidence: Evidence, unit: str) -> Iterator[Part]:
    answer = evidence.answer
    yield Heading("The answer")
    if answer.exponential:
        yield from _formula(symbols, evidence)
        yield from family_parts(symbols, answer)
    else:
        yield "The further constraints leave it with no formula, so these are CVXPY's own figures."
    yield from answer.search.choices if answer.search else ()
    yield from _pictures(symbols, answer)
    yield from _values(symbols, answer, unit)
    entropy, relative = (
        latex_number(value / UNITS[unit])
        for value in (answer.distribution.entropy, -answer.divergence)
    )
    words = "Its entropy is $H(p) = @entropy$ @unit."
    if not symbols.flat:
        words = (
            "Its entropy is $@entropy$ @unit, and relative to the prior it is $H(p) = @relative$ "
            "@unit."
        )
    note = " (A bit is $\\log 2$ nats; the other steps are in nats.)" if unit == "bits" else ""
    yield symbols.say(words + note, entropy=entropy, relative=relative, unit=unit)
