"""The problem in symbols: what is known, and what is to be maximised."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from maxent.language.tree import LOGICAL, walk
from maxent.report.derivation.outcomes import INDICATOR, ON_INDICATORS, outcome_parts, written_prior
from maxent.report.derivation.search import on_linearising
from maxent.report.derivation.symbols import Symbols, first_of, on_the_rest
from maxent.report.document import Heading, Part
from maxent.report.notation import in_few_digits
from maxent.report.typesetting import Formula, Prose, prose


def _demand(symbols: Symbols, at: int) -> Formula:
    mean = less_miss(symbols, at)
    lower, upper = symbols.targets.lower[at], symbols.targets.upper[at]
    low, high = symbols.stated(lower), symbols.stated(upper)
    if lower == upper:
        return Formula(f"{mean} = {low}")
    if np.isfinite(lower) and np.isfinite(upper):
        return Formula(rf"{low} \le {mean} \le {high}")
    return Formula(rf"{mean} \ge {low}" if np.isfinite(lower) else rf"{mean} \le {high}")


def less_miss(symbols: Symbols, at: int | None) -> str:
    """A feature's mean, less the amount by which a soft target may be missed."""
    soft = symbols.targets.any_soft if at is None else symbols.targets.softness[at] > 0
    return f"{symbols.mean(at)} - {symbols.miss(at)}" if soft else symbols.mean(at)


def soft_features(symbols: Symbols) -> list[int | None]:
    return [at for at in symbols.each if at is None or symbols.targets.softness[at]]


def objective(symbols: Symbols) -> str:
    if not symbols.targets.any_soft:
        return "H(p)"
    if symbols.targets.correlation is not None:
        return r"H(p) - \tfrac{1}{2} \delta^\top S^{-1} \delta"
    costs = (
        rf"\frac{{{symbols.miss(at)}^2}}{{2 {symbols.error(at)}^2}}"
        for at in soft_features(symbols)
    )
    return "H(p) - " + symbols.over_features(costs).replace("+", "-")


def normalisation(symbols: Symbols) -> tuple[str, str]:
    """Its two sides."""
    if symbols.grouped:
        return symbols.fill(r"\sum_{@x \in @g} p(@x)"), symbols.fill(r"\pi_{@g}")
    return symbols.fill("@sum p(@x) @dx"), "1"


def caps(symbols: Symbols) -> tuple[list[str], list[str]]:
    """What p(x) must be at least, and at most."""
    statement, floors, ceilings = symbols.backend.statement, [], []
    for ends, unit in (
        (statement.ratio_bounds, symbols.fill(r" \, @q(@x)")),
        (statement.p_bounds, ""),
    ):
        low, high = ends or (0, np.inf)
        floors += [symbols.stated(low) + unit] * bool(low > 0)
        ceilings += [symbols.stated(high) + unit] * bool(high < np.inf)
    return floors, ceilings


def _as_stated(symbols: Symbols) -> Iterator[Part]:
    """Constraints that had to be rewritten to be on a mean."""
    layout = symbols.layout
    own = [entry.text for entry in layout.entries if not entry.is_plain or entry.form != "mean"]
    if not own:
        return
    yield "Not everything that is known was stated as the mean of one function:"
    yield pd.DataFrame({"as stated": [in_few_digits(own[at]) for at in first_of(len(own))]})
    yield from on_the_rest(len(own), "such constraints")
    yield from on_linearising(symbols)


def _in_words(symbols: Symbols, at: int) -> Prose:
    lower, upper = symbols.targets.lower[at], symbols.targets.upper[at]
    words = "$@low$" if lower == upper else "$@low$ to $@high$"
    words = (
        "at least $@low$" if upper == np.inf else "at most $@high$" if lower == -np.inf else words
    )
    return prose(words, low=symbols.stated(lower), high=symbols.stated(upper))


def _described(symbols: Symbols, at: int) -> Formula | str:
    label = symbols.label(at)
    return (
        "given by its values" if isinstance(label, Formula) and not symbols.written(at) else label
    )


def _tabulated(symbols: Symbols) -> Iterator[Part]:
    shown, targets = first_of(symbols.count), symbols.targets
    columns: dict[object, object] = {
        symbols.math("@j"): [at + 1 for at in shown],
        Formula(symbols.feature()): [_described(symbols, at) for at in shown],
        "target for its mean": [_in_words(symbols, at) for at in shown],
    }
    if targets.any_soft:
        columns["error"] = np.sqrt(targets.softness[shown])
    yield pd.DataFrame(columns).iloc[:, int(symbols.count == 1) :]
    yield from on_the_rest(symbols.count, "constraints")


def _misses(symbols: Symbols) -> Iterator[Prose]:
    say, targets = symbols.say, symbols.targets
    if symbols.spelled:
        for at in np.flatnonzero(targets.softness).tolist():
            yield say(
                "The target for $@mean$ is soft: it is a measurement, with the standard error "
                "$@error = @size$. So it may be missed, by an amount $@miss$ that has a cost. ",
                mean=symbols.mean(at),
                error=symbols.error(at),
                miss=symbols.miss(at),
                size=symbols.figure(targets.softness[at] ** 0.5),
            )
        return
    errors = "has the standard error $@error$ in the table"
    if targets.correlation is not None:
        errors = "has an error, and these go together, with the covariance matrix $S$"
    yield say(
        f"A soft target is a measurement. It {errors}. So it may be missed, by an amount $@miss$ "
        "that has a cost."
        + " One with no error cannot be missed, and has no such term."
        * (not targets.softness.all()),
        error=symbols.error(),
        miss=symbols.miss(),
    )


def _knowledge(symbols: Symbols) -> Iterator[Part]:
    yield from _as_stated(symbols)
    say, soft = symbols.say, symbols.targets.any_soft
    mean = say(
        r"Write $\mathrm{E}[@f] = @sum p(@x) \, @f(@x) @dx$ for the mean of a function $@f$. "
    )
    if symbols.spelled:
        yield Prose.of(mean, *(_misses(symbols) if soft else ()), "What is known is that")
        yield from (_demand(symbols, at) for at in range(symbols.count))
    else:
        each = "Each constraint is" if symbols.count > 1 else "The constraint is"
        feature = say(
            f"{each} on the mean of a function $@phi$, called a feature:", phi=symbols.feature()
        )
        yield Prose.of(mean, feature)
        yield from _tabulated(symbols)
        yield from _misses(symbols) if soft else ()
    operators = (getattr(part, "op", "") for tree in symbols.trees if tree for part in walk(tree))
    if INDICATOR not in written_prior(symbols) and not LOGICAL.isdisjoint(operators):
        yield ON_INDICATORS


def _caps(symbols: Symbols) -> Iterator[Part]:
    floors, ceilings = caps(symbols)
    prior = "the uniform distribution" if symbols.flat else "the prior, scaled to a total of 1"
    ratios = f", where $@q$ is {prior}" * bool(symbols.backend.statement.ratio_bounds)
    yield symbols.say(f"Each $p(@x)$ must also stay within bounds{ratios}:")
    p = symbols.fill("p(@x)")
    demands = [rf"{p} \ge {floor}" for floor in floors] + [rf"{p} \le {top}" for top in ceilings]
    yield Formula(r", \qquad ".join(demands))


def primal_parts(symbols: Symbols) -> Iterator[Part]:
    yield Heading("The problem")
    yield from outcome_parts(symbols)
    if symbols.count:
        yield from _knowledge(symbols)
    if symbols.capped:
        yield from _caps(symbols)
    if symbols.backend.functions:
        yield symbols.say("Further convex constraints on $p$ were written directly in CVXPY.")
    known = bool(symbols.count or symbols.capped or symbols.backend.functions)
    measure = (
        "the greatest entropy:"
        if symbols.flat
        else "the greatest entropy relative to $h$, which makes it the closest to the prior:"
    )
    opening = "Of all the distributions that fit, the" if known else "Nothing else is known. The"
    yield symbols.say(
        f"{opening} least committal {'' if known else 'distribution '}is the one with {measure}"
    )
    yield symbols.math(r"H(p) = -@sum p(@x) \log @ratio @dx")
    yield "Logarithms are natural, so the unit of entropy is the nat. The problem is to"
    total = " = ".join(normalisation(symbols)) + r" \; \text{for each } @g" * symbols.grouped
    yield symbols.math(
        rf"\text{{maximise }} @goal \quad \text{{subject to }} {total}"
        + r" \; \text{and what is known}" * known,
        goal=objective(symbols),
    )
