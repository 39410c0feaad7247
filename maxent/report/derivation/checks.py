"""The last steps of a derivation: what the multipliers mean, and why the answer can be trusted."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from maxent.backends.region.backend import UnlistedPrior
from maxent.report import plots
from maxent.report.derivation.primal import objective
from maxent.report.derivation.search import on_the_statement
from maxent.report.derivation.symbols import Symbols
from maxent.report.document import Heading, Part, Picture
from maxent.report.evidence import Evidence, conic_form
from maxent.report.notation import latex_number

AGREEING = 0.01  # how far a finite difference may be from a derivative, without a remark


def _checked(symbols: Symbols, evidence: Evidence) -> tuple[list[int], str]:
    """Which features are looked at, in the user's order, and a sentence if that is not all."""
    chosen = np.flatnonzero(np.isin(symbols.order, evidence.checked)).tolist()
    if len(chosen) == symbols.count:
        return chosen, ""
    return chosen, f" The table has only {len(chosen)} of the {symbols.count:,} constraints."


def price_parts(symbols: Symbols, evidence: Evidence) -> Iterator[Part]:
    answer = evidence.answer
    if not (answer.exponential and evidence.in_memory and len(evidence.checked)):
        return
    chosen, which = _checked(symbols, evidence)
    prices = np.array([evidence.price(symbols.order[at]) for at in chosen])
    if np.isnan(prices[:, 1]).all():  # as in a margin, where no target can move alone
        return
    yield Heading("What the multiplier" + ("s mean" if symbols.count > 1 else " means"))
    best = "the best entropy" + ", less the cost of the misses," * symbols.targets.any_soft
    yield (
        f"A multiplier is a price. Raise its target a little, and {best} changes by minus the "
        f"multiplier, in nats for each unit. To test that, move the target and solve again.{which}"
    )
    columns = {"target for the mean of": [*map(symbols.label, chosen)]}
    yield pd.DataFrame(
        columns | {"minus its multiplier": prices[:, 0], "slope, by solving again": prices[:, 1]}
    )
    if np.isnan(prices[:, 1]).any():
        yield "There is no slope where that target cannot move alone, because the others pin it."
    if np.any(abs(prices[:, 0] - prices[:, 1]) > AGREEING * abs(prices).max(axis=1)):
        yield (
            "The two differ where the slope changes within the move, as it does when a bound is "
            "reached."
        )
    if not (symbols.targets.equal[chosen] | (prices[:, 0] != 0)).all():
        yield "An inequality with room to spare costs nothing, so its price is 0."
    if evidence.is_small and not np.isnan(prices[:, 1]).any():
        strengths = abs(evidence.eta * evidence.spreads)[evidence.checked]
        owner = int(answer.layout.owners[evidence.checked[np.argmax(strengths)]])
        yield Picture(
            partial(plots.plot_entropy_curve, answer, constraint=owner),
            "The best entropy as one target moves. Its slope is minus the multiplier.",
        )


def _conditions(symbols: Symbols, evidence: Evidence) -> Iterator[Part]:
    answer, certificate = evidence.answer, evidence.answer.certificate
    conditions: dict[object, float] = {}
    if answer.exponential:
        conditions["It has the form of step 2"] = certificate.stationarity
    if symbols.count or not answer.exponential:
        conditions["It meets the constraints"] = certificate.feasibility
    if not all(entry.is_plain for entry in answer.layout.entries):
        conditions["It meets them as they were stated"] = certificate.statement
    if not symbols.targets.all_equal:
        conditions["Each multiplier has the right sign"] = certificate.signs
        conditions["Only a bound that is reached has a multiplier"] = certificate.complementarity
    conditions["No distribution that fits can do better"] = abs(certificate.gap)
    if isinstance(answer.backend, UnlistedPrior) and answer.program:
        conditions["It holds on finer nodes too"] = certificate.quadrature
    yield symbols.say(
        "The problem of step 1 is convex, so these conditions, named after Karush, Kuhn and "
        "Tucker, prove the answer best. Each is checked afresh, to a relative tolerance of $@tol$:",
        tol=latex_number(certificate.tol),
    )
    residuals = [(name, float(f"{value:.0e}")) for name, value in conditions.items()]
    yield pd.DataFrame(residuals, columns=["condition", "error"])
    if symbols.count and answer.exponential and not symbols.capped:
        yield symbols.say(
            "No distribution that fits can have $@goal$ above the dual function. Here they meet: "
            "the first is $@primal$, and the second is $@dual$.",
            goal=objective(symbols),
            primal=latex_number(evidence.primal, 8),
            dual=latex_number(evidence.objective(evidence.eta), 8),
        )
    yield from on_the_statement(answer)


def _form(symbols: Symbols, evidence: Evidence) -> Iterator[Part]:
    conic = evidence.conic
    if conic is None or (form := conic_form(conic)) is None:
        return
    yield symbols.say(
        r"CVXPY was never told that $p$ is exponential. Yet $\log @ratio$ from its own "
        "probabilities is a linear function of the @features@groups, with a root-mean-square error "
        "of $@misfit$.",
        features="constrained quantit" + ("ies" if symbols.count > 1 else "y"),
        groups=" in each group" * symbols.grouped,
        misfit=latex_number(form.misfit, 1),
        ratio=symbols.fill("p" if symbols.flat else "(p / h)"),
    )
    caption = "The logarithms of CVXPY's probabilities fall on a straight line."
    caption += " A hollow one is too small for the solver to place well." * (
        not form.resolved.all()
    )
    yield Picture(partial(plots.plot_exponential_form, conic), caption)


def _moments(symbols: Symbols, evidence: Evidence) -> Iterator[Part]:
    chosen, which = _checked(symbols, evidence)
    within = " within the groups" * symbols.grouped
    yield symbols.say(
        f"The slope of $A$ in a multiplier should be a mean, and its curvature a variance{within}. "
        f"Here they are by finite differences of $A$, beside those moments.{which}"
    )
    rows = []
    for at in chosen:
        slope, mean, curvature, variance = evidence.derivatives(symbols.order[at])
        rows.append((symbols.say("slope in $@eta$; mean", eta=symbols.eta(at)), slope, mean))
        rows.append((symbols.say("curvature; variance"), curvature, variance))
    yield pd.DataFrame(rows, columns=["", symbols.say("from $A$"), symbols.say("from $p$")])
    if symbols.targets.all_equal and not symbols.targets.any_soft and not evidence.answer.search:
        yield symbols.say(
            "Last, take any sample whose means are the targets. Its mean log-likelihood under this "
            r"exponential form is $-D(\eta)$ plus a constant, so maximum likelihood is the same "
            "problem. A general optimiser, started elsewhere on that likelihood, ends within "
            "$@gap$ nats of this answer.",
            gap=latex_number(evidence.likelihood_gap(), 1),
        )


def check_parts(symbols: Symbols, evidence: Evidence) -> Iterator[Part]:
    yield Heading("Checks")
    yield from _conditions(symbols, evidence)
    if (
        evidence.answer.exponential
        and not symbols.capped
        and evidence.in_memory
        and len(evidence.checked)
    ):
        yield from _form(symbols, evidence)
        yield from _moments(symbols, evidence)
