"""The problem in symbols: its primal, its Lagrangian, and its exponential form."""

from collections.abc import Iterator
from itertools import compress

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.backends.backend import Backend
from maxent.language.linear import Requirement
from maxent.language.tree import show, show_number, tidied
from maxent.report.document import Formula, Part
from maxent.report.notation import UnprintableError, latex, latex_number

MOST_WRITTEN = 4  # features spelled out in a formula
MOST_CONSTRAINTS_SHOWN = 12


class Symbols:
    def __init__(self, backend: Backend) -> None:
        self.backend, self.layout = backend, backend.layout
        self.targets = self.layout.targets()
        self.count = len(self.targets.lower)
        self.continuous = getattr(backend.support, "continuous", False)
        self.flat = not backend.statement.has_prior
        self.features = self._spelled_out()

    def _spelled_out(self) -> list[tuple[str, str]] | None:
        """Each feature as LaTeX and as text, if they are few and plain."""
        stated = self.backend.stated
        if self.count > MOST_WRITTEN or not all(isinstance(item, Requirement) for item in stated):
            return None
        trees = [part.feature for item in self.backend.requirements for part in item.parts]
        try:
            found = [(latex(tree, 1), show(tidied(tree), 6)) for tree in trees]
        except UnprintableError:
            return None
        return found if sum(len(text) for _, text in found) < 60 else None

    def total(self, latex_term: str, text: str) -> Formula:
        """A sum or an integral over the support."""
        if self.continuous:
            return Formula(rf"\int \, {latex_term} \, dx", f"∫ {text} dx")
        return Formula(rf"\sum_x {latex_term}", f"Σ {text}")

    @property
    def entropy(self) -> Formula:
        if self.flat:
            return self.total(r"p(x) \, \log \, p(x)", "p log p")
        return self.total(r"p(x) \, \log \frac{p(x)}{h(x)}", "p log(p/h)")

    @property
    def normalisation(self) -> Formula:
        one = self.total("p(x)", "p")
        return Formula(f"{one.latex} = 1", f"{one.text} = 1")

    def on_normalisation(self) -> Iterator[Part]:
        return iter(())

    def primal(self) -> Iterator[Part]:
        support, soft = self.backend.support, self.targets.any_soft
        given = self.backend.statement.given_prior
        prior = "" if self.flat else ", relative to the prior h"
        if isinstance(given, str):
            logged = self.backend.statement.log_prior is not None
            prior += f" (where {'log ' * logged}h = {given})"
        yield f"Among all distributions p on {support}, find the one with the most entropy{prior}:"
        penalty = (r" - \sum_j \frac{m_j^2}{2 s_j^2}", " − Σ m²/(2s²)") if soft else ("", "")
        one = self.normalisation
        yield Formula(
            rf"\text{{maximise}} \quad - {self.entropy.latex}{penalty[0]} \qquad "
            rf"\text{{subject to}} \quad {one.latex}",
            f"maximise  −{self.entropy.text}{penalty[1]}   subject to  {one.text}",
        )
        yield from self.on_normalisation()
        if self.backend.functions:
            yield "p must also meet the further convex constraints that were written in CVXPY."
        elif not self.count:
            yield "Normalisation is the only constraint."
        if not self.count:
            return
        yield "p must also fit what is known, each a constraint on the expectation of a feature φ:"
        for at, feature in enumerate(self.features or ()):
            yield self._moment(at, *feature)
        if self.features is None or any(not entry.is_plain for entry in self.layout.entries):
            entries = self.layout.entries[:MOST_CONSTRAINTS_SHOWN]
            yield pd.DataFrame([(e.text, e.feature) for e in entries], columns=["constraint", "φ"])
            if len(self.layout.entries) > MOST_CONSTRAINTS_SHOWN:
                yield f"There are {len(self.layout.entries):,} constraints in all."
        if soft:
            yield "A soft target with spread s may be missed by m, at the price m²/(2s²)."
        if self.backend.statement.ratio_bounds is not None:
            yield "Also, p must lie between {:g} and {:g} times the normalised prior.".format(
                *self.backend.statement.ratio_bounds
            )

    def _moment(self, at: int, in_latex: str, in_text: str) -> Formula:
        mean = self.total(rf"p(x) \, {in_latex}", f"p·{in_text}")
        if self.targets.softness[at]:
            mean = Formula(f"{mean.latex} - m_{at + 1}", f"{mean.text} − m{at + 1}")
        lower, upper = self.targets.lower[at], self.targets.upper[at]
        if lower < upper and np.isfinite(upper - lower):
            return Formula(
                rf"{latex_number(lower)} \le {mean.latex} \le {latex_number(upper)}",
                f"{show_number(lower, 6)} ≤ {mean.text} ≤ {show_number(upper, 6)}",
            )
        one_sided = (r"\ge", "≥") if upper == np.inf else (r"\le", "≤")
        signs = ("=", "=") if lower == upper else one_sided
        bound = lower if np.isfinite(lower) else upper
        return Formula(
            f"{mean.latex} {signs[0]} {latex_number(bound)}",
            f"{mean.text} {signs[1]} {show_number(bound, 6)}",
        )

    def exponent(self, eta: Array | None = None) -> Formula:
        """η·φ(x), with symbols or with numbers for η."""
        if self.features is None:
            return Formula(r"\sum_j \eta_j \phi_j(x)", "Σ η·φ(x)")
        numbers = [(rf"\eta_{at + 1}", f"η{at + 1}") for at in range(self.count)]
        if eta is not None:
            numbers = [(latex_number(value), show_number(value, 6)) for value in eta]
        pairs = zip(numbers, self.features, strict=True)
        terms = list(pairs if eta is None else compress(pairs, eta))
        return Formula(
            " + ".join(rf"{n[0]} \, {f[0]}" for n, f in terms).replace("+ -", "- ") or "0",
            " + ".join(f"{n[1]}·{f[1]}" for n, f in terms).replace("+ -", "− ") or "0",
        )

    def form(self, eta: Array | None = None, log_partition: float | None = None) -> Formula:
        exponent, h = self.exponent(eta), "" if self.flat else "h(x) "
        level = ("- A", "− A")
        if log_partition is not None:
            sign, size = "+" if log_partition < 0 else "-", abs(log_partition)
            level = (f"{sign} {latex_number(size)}", f"{sign} {size:.6g}".replace("- ", "− "))
        return Formula(
            rf"p(x) = {h}\exp\left({exponent.latex} {level[0]}\right)",
            f"p(x) = {h}exp({exponent.text} {level[1]})",
        )

    def stationarity(self, normalisation: Formula, multiplier: Formula) -> Iterator[Part]:
        """The Lagrangian with this term for normalisation, and its derivative."""
        entropy, mean = self.entropy, self.total(r"p(x) \phi_j(x)", "p·φ")
        priced = (rf" + \sum_j \eta_j \left({mean.latex} - b_j\right)", f" + Σ η({mean.text} − b)")
        priced = priced if self.count else ("", "")
        yield Formula(
            f"L = - {entropy.latex} + {normalisation.latex}{priced[0]}",
            f"L = −{entropy.text} + {normalisation.text}{priced[1]}",
        )
        yield "At the maximum, no change in any one p(x) can raise L, so its derivative is zero:"
        ratio = ("p(x)", "p") if self.flat else (r"\frac{p(x)}{h(x)}", "(p/h)")
        tilt = [f" + {part}" if self.count else "" for part in self.exponent()]
        yield Formula(
            rf"\frac{{\partial L}}{{\partial p(x)}} = - \log \, {ratio[0]} - 1 + "
            f"{multiplier.latex}{tilt[0]} = 0",
            f"∂L/∂p(x) = −log {ratio[1]} − 1 + {multiplier.text}{tilt[1]} = 0",
        )

    def lagrangian(self) -> Iterator[Part]:
        one = self.total("p(x)", "p")
        yield "Give normalisation the multiplier λ" + (
            ", and each target b the multiplier η:" if self.count else ":"
        )
        term = Formula(rf"\lambda \left({one.latex} - 1\right)", f"λ({one.text} − 1)")
        yield from self.stationarity(term, Formula(r"\lambda", "λ"))
        if not self.count:
            yield from self._normalisation_alone()
            return
        yield "Solve for p, and write A = 1 − λ. The exponential form was not assumed; it follows:"
        yield self.form()
        h, exponent = "" if self.flat else "h(x) ", self.exponent()
        inner = self.total(rf"{h}\exp\left({exponent.latex}\right)", f"{h}exp({exponent.text})")
        yield "Normalisation then fixes A, the log-partition function:"
        yield Formula(rf"A(\eta) = \log \, {inner.latex}", f"A(η) = log {inner.text}")
        yield (
            "Put this p back into L and what is left is the dual function, A(η) − η·b. It is "
            "convex, and its minimum is the best entropy."
        )
        yield from self.remarks()

    def remarks(self) -> Iterator[Part]:
        if not self.targets.all_equal:
            yield (
                "For an inequality, η ≥ 0 if it presses on a lower bound, η ≤ 0 on an upper "
                "bound, and η = 0 if it has room to spare. That is complementary slackness."
            )
        if self.targets.any_soft:
            yield (
                "For a soft target, L also has −η·m − m²/(2s²). So m = −s²η, and the dual "
                "function gains s²η²/2."
            )
        if self.backend.statement.ratio_bounds is not None:
            yield (
                "Each ratio bound has a multiplier too. Their effect is to clip the exponential "
                "factor at the bounds, and A is whatever then makes p add up to 1."
            )

    def _normalisation_alone(self) -> Iterator[Part]:
        size = getattr(self.backend.support, "size", None)
        if not self.flat:
            yield "So p is h times a constant: the prior itself, normalised."
            yield Formula(r"p(x) = h(x) \exp(\lambda - 1)", "p(x) = h(x) exp(λ − 1)")
            return
        measure = "the number of outcomes" if not self.continuous else "the size of the support"
        yield f"No x is left in it, so p is the same everywhere. With k for {measure}:"
        value = (rf" = \frac{{1}}{{{size}}}", f" = 1/{size}") if size else ("", "")
        yield Formula(
            rf"p(x) = \exp(\lambda - 1) = \frac{{1}}{{k}}{value[0]}",
            f"p = exp(λ − 1) = 1/k{value[1]}",
        )
