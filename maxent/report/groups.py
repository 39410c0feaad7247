"""The problem in symbols, where each group keeps its share: conditional entropy, and the logit."""

from collections.abc import Iterator

import numpy as np

from maxent.arrays import Array
from maxent.backends.backend import Backend
from maxent.backends.listed.backend import ListedBackend
from maxent.report.document import Formula, Part
from maxent.report.symbols import Symbols

SHARE = Formula(r"\sum_{x \in g} p(x)", "Σ(x∈g) p")


def symbols_for(backend: Backend) -> Symbols:
    grouped = isinstance(backend, ListedBackend) and len(backend.program.normaliser.totals) > 1
    return (GroupSymbols if grouped else Symbols)(backend)


class GroupSymbols(Symbols):
    @property
    def normalisation(self) -> Formula:
        return Formula(rf"{SHARE.latex} = \pi_g", f"{SHARE.text} = π_g")

    def on_normalisation(self) -> Iterator[Part]:
        yield (
            f"Here g is any of the {len(self.backend.posed().normaliser.totals):,} groups, and π_g "
            "is its share of the prior. Write p(x) = π_g·p(x | g). The entropy is that of the "
            "shares, which is fixed, plus the conditional entropy of x given its group. So it is "
            "the conditional entropy that is maximised."
        )

    def form(self, eta: Array | None = None, log_partition: float | None = None) -> Formula:
        h, exponent = "" if self.flat else "h(x) ", self.exponent(eta)
        return Formula(
            rf"p(x) = {h}\exp\left({exponent.latex} - A_g\right)",
            f"p(x) = {h}exp({exponent.text} − A_g)",
        )

    def lagrangian(self) -> Iterator[Part]:
        yield "Give each group's share a multiplier λ_g, and each target b the multiplier η:"
        shares = Formula(
            rf"\sum_g \lambda_g \left({SHARE.latex} - \pi_g\right)", f"Σ λ_g({SHARE.text} − π_g)"
        )
        yield from self.stationarity(shares, Formula(r"\lambda_g", "λ_g"))
        yield "Solve for p, and write A_g = 1 − λ_g, for the group that x is in:"
        yield self.form()
        if self.backend.statement.ratio_bounds is None:
            yield from self._logit()
        yield from self.remarks()

    def _logit(self) -> Iterator[Part]:
        h, exponent = "" if self.flat else "h(x) ", self.exponent()
        weight = Formula(rf"{h}\exp\left({exponent.latex}\right)", f"{h}exp({exponent.text})")
        yield "Each group's share then fixes its own A_g, which needs no search:"
        yield Formula(
            rf"A_g = \log \, \sum_{{x \in g}} {weight.latex} - \log \, \pi_g",
            f"A_g = log Σ(x∈g) {weight.text} − log π_g",
        )
        yield "Divide p(x) by π_g. This is the logit model, with the multipliers as coefficients:"
        yield Formula(
            rf"p(x \mid g) = \frac{{{weight.latex}}}{{\sum_{{x \in g}} {weight.latex}}}",
            f"p(x | g) = {weight.text} / Σ(x∈g) {weight.text}",
        )
        yield (
            "Put this p back into L and what is left is the dual function, A(η) − η·b, where A is "
            "the mean Σ π_g·A_g. If b holds the means of φ over some observed choices, that is "
            "minus "
            "their mean log-likelihood, plus a constant. Maximum likelihood is moment matching."
        )
        if np.any(~self.targets.equal & np.isfinite(self.targets.upper - self.targets.lower)):
            yield "A band b ± w adds w·|η| to the dual function: the l1 penalty of the lasso."
