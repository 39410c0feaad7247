"""The opening of a derivation: what the outcomes are, and the prior on them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import TINY
from maxent.backends.listed.memory import MemoryBackend
from maxent.backends.listed.within import within_names
from maxent.errors import ProblemError, magnitude, shorten
from maxent.language.constraints import column_or_node
from maxent.language.tree import names_in
from maxent.report.derivation.symbols import Symbols
from maxent.report.document import Part
from maxent.report.notation import (
    DIGITS,
    UnprintableError,
    latex,
    latex_name,
    latex_number,
    latex_stated,
)
from maxent.report.typesetting import Formula, Prose, joined, prose, series
from maxent.supports.finite import Product, Table
from maxent.supports.ranges import Integers, Interval, Simplex
from maxent.supports.region import Region

INDICATOR, GAMMA = r"\mathbf{1}", r"\Gamma"
ON_INDICATORS = prose(
    r"Here $\mathbf{1}\{\ldots\}$ is 1 where its condition holds, and 0 elsewhere."
)
MOST_VALUES, MOST_WEIGHTS = 8, 16  # that are listed


def variable(name: str) -> Formula | str:
    try:
        return Formula(latex_name(name))
    except UnprintableError:
        return f"“{shorten(name, 60)}”"


def _variables(names: Sequence[str]) -> Prose:
    """A numbered run, such as s1 to s100, goes by its ends."""
    stem = names[0].rstrip("0123456789")
    first = int(names[0][len(stem) :][:9] or 0)
    if len(names) > 3 and list(names) == [f"{stem}{first + at}" for at in range(len(names))]:
        return prose("@first to @last", first=variable(names[0]), last=variable(names[-1]))
    return series(map(variable, names))


def shown_values(values: Sequence[Any] | pd.Index) -> list[Formula | str]:
    """With as few digits as tell them apart."""
    own = pd.Index(values)
    if own.dtype.kind not in "iuf":
        return [shorten(value, 40) for value in own]
    if own.dtype.kind != "f":
        return [Formula(str(value)) for value in own]
    numbers = own.to_numpy(dtype=float)
    enough = (
        n for n in range(DIGITS, 16) if len({latex_number(v, n) for v in numbers}) == own.nunique()
    )
    digits = next(enough, 16)
    return [Formula(latex_stated(value, digits)) for value in numbers.tolist()]


def _range(axis: Integers | Interval) -> Prose:
    kind = "any real number" if isinstance(axis, Interval) else "any whole number"
    ends = {
        (True, True): " from $@lo$ to $@hi$", (True, False): " from $@lo$ up",
        (False, True): " up to $@hi$", (False, False): "",
    }[axis.lo > -np.inf, axis.hi < np.inf]  # fmt: skip
    return prose(kind + ends, lo=latex_stated(float(axis.lo)), hi=latex_stated(float(axis.hi)))


def _values(axis: Any) -> Prose:
    """What a variable can be."""
    if isinstance(axis, Integers | Interval):
        return _range(axis)
    own = pd.Index(axis)
    if len(own) <= MOST_VALUES:
        return series(shown_values(own), "or")
    if own.dtype.kind not in "iuf":
        return prose("one of @count labels", count=f"{len(own):,}")
    low, high = shown_values([own.min(), own.max()])
    return prose(
        "one of @count values from @low to @high", count=f"{len(own):,}", low=low, high=high
    )


def count_in_words(count: int) -> Prose:
    words, raised, power = magnitude(count).partition("10^")
    return Prose.of(words, *([Formula(f"10^{{{power}}}")] if raised else []))


def _product(symbols: Symbols, support: Product | Region) -> Prose:
    axes = support.axes if isinstance(support, Product) else support.axes.values()
    alike = defaultdict(list)
    for name, axis in zip(support.names, axes, strict=True):
        alike[_values(axis)].append(name)
    clauses = [
        prose(
            "@names @verb @values",
            names=_variables(names),
            values=values,
            verb="are each" if names[1:] else "is",
        )
        for values, names in alike.items()
    ]
    shown = clauses if len(clauses) <= MOST_VALUES else clauses[:4]
    words = joined(shown, "; ")
    rest = "" if shown is clauses else "; and so on"
    opening = symbols.say(
        "An outcome $@x$ gives a value to each of @count variables: @words@rest.",
        count=f"{len(support.names):,}",
        words=words,
        rest=rest,
    )
    if isinstance(support, Region):
        return opening
    return prose(
        "@opening That makes @size outcomes.", opening=opening, size=count_in_words(support.size)
    )


def _outcome(symbols: Symbols) -> Prose:
    support, say = symbols.backend.support, symbols.say
    if isinstance(support, Simplex):
        return say(
            "An outcome $@x$ is a set of shares, @names, that add up to 1. The last follows from "
            "the others, so integrals are over those.",
            names=_variables(support.names),
        )
    if symbols.is_one_variable and isinstance(support, Product | Region | Table):
        name = support.names[0]
        axis = support.axes[name] if isinstance(support, Region) else support.column(0)
        called = "" if isinstance(variable(name), Formula) else f", called {variable(name)},"
        return say("The outcome $@x$@called is @values.", called=called, values=_values(axis))
    if isinstance(support, Product | Region):
        return _product(symbols, support)
    used = names_in(*symbols.trees)
    columns = [name for name in support.names if name in used]
    rows = f"the {support.size:,} rows" if isinstance(support, Table) else "the rows"
    noun = "column" + "s" * (len(columns) > 1)
    named = (
        prose(", which has the @noun @names", noun=noun, names=_variables(columns))
        if columns
        else ""
    )
    return say("An outcome $@x$ is one of @rows of a table@named.", rows=rows, named=named)


def written_prior(symbols: Symbols) -> str:
    """h or log h in LaTeX, whichever was given; empty if it is not a formula."""
    statement = symbols.backend.statement
    with suppress(UnprintableError, ProblemError):
        if statement.has_prior:
            node = column_or_node(statement.given_prior, statement.support.names)
            return latex(node, 0, symbols.digits)
    return ""


def _prior(symbols: Symbols) -> Iterator[Part]:
    backend, opening = symbols.backend, "Each outcome starts with a prior weight $h(@x)$"
    if written := written_prior(symbols):
        yield symbols.say(opening + ":")
        logged = backend.statement.log_prior is not None
        yield symbols.math(r"\log " * logged + "h(@x) = @written", written=written)
        yield from [ON_INDICATORS] if INDICATOR in written else []
        yield from on_gamma(written)
        return
    weights: Prose | str = ", which is given"
    if isinstance(backend, MemoryBackend) and backend.support.size <= MOST_WEIGHTS:
        assert backend.log_prior is not None
        logs = backend.log_prior
        if abs(logs[np.isfinite(logs)]).max() < -np.log(TINY):
            numbers = (Formula(latex_number(weight)) for weight in np.exp(logs))
            weights = Prose.of(". In order, they are ", series(numbers, most=MOST_WEIGHTS))
    yield symbols.say(opening + "@weights.", weights=weights)


def on_gamma(written: str) -> Iterator[Part]:
    if GAMMA in written:
        yield prose(
            r"Here $\Gamma$ is the gamma function, which extends the factorial: $\Gamma(4) = 3!$."
        )


def outcome_parts(symbols: Symbols) -> Iterator[Part]:
    height = "density" if symbols.continuous else "probability"
    support = symbols.backend.support
    mixed = symbols.continuous and isinstance(support, Region)
    mixed = mixed and not all(isinstance(axis, Interval) for axis in support.axes.values())
    yield Prose.of(
        _outcome(symbols),
        symbols.say(" We want the @height $p(@x)$ of each.", height=height),
        " An integral sign below also sums over the variables that are not continuous." * mixed,
    )
    if not symbols.flat:
        yield from _prior(symbols)
    if symbols.grouped:
        names = within_names(symbols.backend.statement.within) or []
        by = Prose.of(", by ", _variables(names)) if names and {*names} <= {*support.names} else ""
        yield symbols.say(
            r"The outcomes fall into @count groups@by. Each group $@g$ must keep its share "
            r"$\pi_{@g}$ of the @whole, so only the probabilities within it can change.",
            count=f"{len(symbols.shares):,}",
            by=by,
            whole="outcomes" if symbols.flat else "prior",
        )
