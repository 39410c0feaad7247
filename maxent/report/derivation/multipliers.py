"""The step that finds the multipliers: CVXPY's duals, and Newton's polish."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from maxent.arrays import zeroed
from maxent.backends.answer import Answer
from maxent.backends.duals import ConicDuals
from maxent.backends.factored.backend import FactoredBackend
from maxent.core.tolerances import CONIC_RESOLVED
from maxent.report import plots
from maxent.report.derivation.elimination import is_posed
from maxent.report.derivation.lagrangian import dual_parts
from maxent.report.derivation.program import cvxpy_program
from maxent.report.derivation.symbols import Symbols, first_of, on_the_rest
from maxent.report.document import Code, Heading, Part, Picture
from maxent.report.evidence import Evidence
from maxent.report.notation import DIGITS, latex_number
from maxent.report.typesetting import Formula, Prose, prose, series

ROUGH = 0.005  # a dual that is further than this from its multiplier gets a remark
MOST_DRAWN = 50  # multipliers


def _by_cvxpy(symbols: Symbols, answer: Answer, raw: ConicDuals | None) -> Iterator[Part]:
    backend = answer.backend
    if (answer.program is None and raw is None) or (
        isinstance(backend, FactoredBackend) and not is_posed(backend)
    ):
        return
    nodes = " An integral becomes a sum over nodes, and the last digits depend on their choice."
    nodes *= symbols.continuous
    opening = "CVXPY needs none of this reasoning." if symbols.count else "CVXPY can confirm this."
    yield f"{opening} It is given the problem of step 1, with every probability free.{nodes}"
    yield Code(cvxpy_program(backend, answer, rounding=symbols.digits == DIGITS))


def _is_unique(answer: Answer) -> bool:
    """Whether any solver must find these multipliers, so that CVXPY's can stand beside ours."""
    return not (answer.redundant or answer.boundary)


def _read_back(symbols: Symbols, answer: Answer, raw: ConicDuals) -> Prose:
    targets = symbols.targets
    floors = np.any(np.isfinite(targets.lower) & ~targets.equal)
    words = "CVXPY returns a dual variable for each constraint. Our multiplier is minus the dual"
    words += ", except at a lower bound, where it is the dual itself." if floors else "."
    if symbols.grouped or isinstance(symbols.backend, FactoredBackend) or not _is_unique(answer):
        return Prose.of(words)
    words += r" The dual of the total is $@dual$, so $\lambda = @multiplier$ and "
    if symbols.count or symbols.capped or symbols.backend.functions:
        words += r"$A = 1 - \lambda = @level$."
    else:
        words += r"$\exp(\lambda - 1) = @height$, to the five digits or so that CVXPY is good for."
    with np.errstate(over="ignore"):
        figures = {"level": raw.log_partition, "height": np.exp(-raw.log_partition)}
    figures |= {"dual": raw.normalisation, "multiplier": raw.multiplier}
    return symbols.say(words, **{name: latex_number(value) for name, value in figures.items()})


def _polish(symbols: Symbols, evidence: Evidence) -> str:
    assert evidence.conic and evidence.conic.readout
    if not (symbols.count and evidence.answer.exponential):
        return ""
    if not _is_unique(evidence.answer):
        return " Newton's method then polishes the multipliers:"
    errors = abs(evidence.conic.readout.eta - evidence.eta)
    if np.any((errors > ROUGH * abs(evidence.eta)) & (evidence.shown_eta != 0)):
        return (
            " Here the solver's tolerance is too coarse to fix them well, and Newton's method does:"
        )
    return " The duals are good to a few digits, and Newton's method polishes them:"


def _table(symbols: Symbols, evidence: Evidence) -> Iterator[Part]:
    shown, eta = first_of(symbols.count), evidence.shown_eta
    columns: dict[object, object] = {
        "": [Formula(symbols.eta(at)) for at in shown],
        "for the mean of": [*map(symbols.label, shown)],
    }
    if _is_unique(evidence.answer) and evidence.conic and (readout := evidence.conic.readout):
        found = zeroed(readout.eta, CONIC_RESOLVED * (eta == 0) / evidence.sizes)[symbols.order]
        columns["CVXPY's dual"] = np.where(symbols.targets.equal, -found, abs(found))[shown]
    yield pd.DataFrame(columns | {"multiplier": eta[symbols.order][shown]})
    yield from on_the_rest(symbols.count, "multipliers", "Solution.eta")


def _remarks(symbols: Symbols, evidence: Evidence) -> Iterator[Part]:
    answer, eta, targets = evidence.answer, evidence.shown_eta[symbols.order], symbols.targets
    if symbols.spelled:
        bands = np.flatnonzero(symbols.bands & (eta != 0))
        pressed = [
            f"{symbols.bound(at)} = {symbols.stated(targets.pressed(eta)[at])}"
            for at in bands.tolist()
        ]
        if pressed:
            yield prose(
                "The sign shows which bound is pressed on: @own.", own=series(map(Formula, pressed))
            )
    if answer.boundary is not None:
        yield (
            "These are for the outcomes that are left. On all of them, as in the program above, "
            "the multipliers of the constraints on the edge just grow until the solver stops, so "
            "Solution.eta reports those as infinite."
        )
    elif answer.redundant:
        yield (
            "Some constraints repeat what others say, so many sets of multipliers give the same "
            "distribution, and a solver may return any. In ours, a constraint that earlier ones "
            "imply has 0."
        )


def multiplier_parts(symbols: Symbols, evidence: Evidence) -> Iterator[Part]:
    answer, raw = evidence.answer, evidence.conic.cvxpy if evidence.conic else None
    if not symbols.count and raw is None:
        return
    yield Heading("The multipliers" if symbols.count or symbols.grouped else "The multiplier")
    if symbols.count and answer.exponential:
        yield from dual_parts(symbols)
        drawable = evidence.is_small and not (answer.boundary or symbols.capped)
        if drawable and len(evidence.checked) and symbols.count <= MOST_DRAWN:
            caption = "Newton's method finds the minimum of the dual function."
            yield Picture(partial(plots.plot_dual, answer), caption)
    yield from _by_cvxpy(symbols, answer, raw)
    if raw is not None:
        yield Prose.of(_read_back(symbols, answer, raw), _polish(symbols, evidence))
    elif not evidence.in_memory:
        yield "That would need every row in memory. Newton's method does not, and it gives:"
    elif answer.program is None:
        yield symbols.say("Here $A$ has a closed form, and Newton's method finds that minimum:")
    else:
        yield (
            "This problem is too large for CVXPY to be quick, so these come from Newton's method "
            "on the dual function. CVXPY's dual variables would give the same."
        )
    if symbols.count:
        yield from _table(symbols, evidence)
        yield from _remarks(symbols, evidence)
