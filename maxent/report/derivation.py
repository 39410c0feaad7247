"""The derivation of an answer, step by step, with the problem's own numbers."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from maxent.arrays import ROUNDOFF, zeroed
from maxent.backends.answer import Answer
from maxent.backends.backend import Backend
from maxent.backends.factored.backend import FactoredBackend
from maxent.backends.listed.distribution import FiniteDistribution
from maxent.backends.region.backend import UnlistedPrior
from maxent.core.tolerances import MOMENT_ROUNDING, ROOT_ROUNDING
from maxent.errors import InfeasibleError, NotAttainedError, ProblemError, UnboundedError, listing
from maxent.families.recognition import recognise
from maxent.report import plots
from maxent.report.document import Code, Derivation, Formula, Heading, Part, Picture
from maxent.report.elimination import elimination_parts, is_posed
from maxent.report.evidence import Evidence, by_cvxpy, conic_form
from maxent.report.groups import symbols_for
from maxent.report.notation import latex_number
from maxent.report.program import cvxpy_program
from maxent.report.refusal import feasible_picture, refusal_parts
from maxent.report.search import search_parts, search_refusal
from maxent.report.summary import cell, without_noise
from maxent.report.symbols import MOST_CONSTRAINTS_SHOWN, Symbols
from maxent.search.base import SearchBackend
from maxent.supports.partitions import Partitions

UNITS = {"nats": 1.0, "bits": float(np.log(2))}
LARGEST_SWEPT = 30_000  # entries; pictures that solve many times are left out above this
GREEK = {"mu": r"\mu", "sigma": r"\sigma", "alpha": r"\alpha", "kappa": r"\kappa", "cov": r"\Sigma"}


def explain(backend: Backend, answer: Answer | None, unit: str) -> Derivation:
    if unit not in UNITS:
        raise ProblemError(f"The unit is nats or bits, not {unit!r}.")
    if isinstance(backend.support, Partitions):
        raise ProblemError(
            "A derivation needs the outcomes in memory. Explain a sample of the rows."
        )
    if backend.statement.p_bounds:
        raise ProblemError("A derivation cannot take weight_bounds. Use ratio_bounds, or none.")
    description = " ".join(backend.statement.description.split())
    parts: list[Part] = [description] if description else []
    try:
        answer = answer or backend.solve()
    except (InfeasibleError, UnboundedError, NotAttainedError) as error:
        if isinstance(backend, SearchBackend):
            parts += search_refusal(backend, error)
        else:
            parts += [Heading("1. The problem"), *(symbols := symbols_for(backend)).primal()]
            parts += refusal_parts(backend, symbols, error)
    else:
        symbols = symbols_for(answer.backend)
        parts += [*search_parts(answer), Heading("1. The problem"), *symbols.primal()]
        parts += Steps(answer, symbols, unit).parts()
    title = " ".join(backend.statement.title.split())
    return Derivation(title or "Maximum entropy, step by step", parts)


class Steps:
    def __init__(self, answer: Answer, symbols: Symbols, unit: str) -> None:
        self.answer, self.symbols, self.unit = answer, symbols, unit
        self.conic, self.evidence = by_cvxpy(answer), Evidence(answer)
        self.bent, self.grouped = not answer.exponential, bool(np.ndim(answer.level))
        self.plain = not self.bent and answer.backend.statement.ratio_bounds is None
        rows = answer.program.rows if answer.program else None
        self.small = rows is None or rows.count * rows.entries_per_row <= LARGEST_SWEPT

    def parts(self) -> Iterator[Part]:
        backend = self.answer.backend
        if isinstance(backend, FactoredBackend):
            yield from elimination_parts(backend)
            if is_posed(backend):
                yield Code(cvxpy_program(backend, self.answer))
        elif self.answer.program is None and self.conic is None:
            yield "With these features on this support, A(η) has a closed form: no nodes."
        else:
            nodes = " An integral becomes a sum over nodes, whose weights w join the prior."
            yield f"CVXPY can pose this as it stands.{nodes * self.symbols.continuous}"
            yield Code(cvxpy_program(self.answer.backend, self.answer))
        yield Heading("2. The Lagrangian")
        yield from self.symbols.lagrangian()
        if self.bent:
            yield "The further constraints have multipliers too, which bend p out of this form."
        yield from self._boundary()
        yield Heading("3. The multipliers")
        yield from self._duals()
        yield from self._answer()
        yield Heading("4. The evidence")
        yield from self._checks()
        yield Heading("5. What the multipliers mean")
        yield from self._prices()
        yield from self._information()

    def _boundary(self) -> Iterator[Part]:
        boundary = self.answer.boundary
        if boundary is None:
            return
        texts = self.symbols.layout.texts(boundary.constraints)
        yield (
            "An exponential is never zero, but these targets lie on the edge of what is possible: "
            f"{texts}. They can be met only by giving part of the support probability zero, and "
            "the form above gets there only as their η goes to infinity. So that part is removed "
            "first, and the steps below are on what is left."
        )
        caption = "The targets lie on the edge."
        yield from feasible_picture(self.answer.backend, boundary.constraints, caption)

    def _duals(self) -> Iterator[Part]:
        raw = self.conic.cvxpy if self.conic else None
        if raw is None:
            yield (
                "This problem is too large for CVXPY to be quick, so η comes from Newton's method "
                "on the dual function. CVXPY's duals would give the same η."
            )
            return
        if self.grouped:
            levels = listing((f"{level:.6g}" for level in np.ravel(raw.log_partition)), 4)
            yield (
                "CVXPY returns a dual variable for each constraint. That of a group's share is "
                "ν_g. "
                f"Its sign is opposite to ours, so A_g = ν_g + 1: {levels}."
            )
        else:
            yield (
                "CVXPY returns a dual variable for each constraint. That of normalisation is ν = "
                f"{raw.normalisation:.6g}. Its sign is opposite to ours, so λ = −ν = "
                f"{raw.multiplier:.6g}, and A = ν + 1 = {raw.log_partition:.6g}."
            )
        if not len(raw.duals):
            yield from (
                [] if self.grouped else [f"Indeed exp(λ − 1) = {np.exp(raw.multiplier - 1):.6g}."]
            )
            return
        yield "For the moments, η = −dual for == and <=, and η = +dual for >=:"
        yield raw.duals.set_axis(["φ", "sense", "dual from CVXPY", "η read back"], axis=1).head(
            2 * MOST_CONSTRAINTS_SHOWN
        )
        if self.answer.boundary is not None:
            yield (
                "Those are for the outcomes that are left; on the whole support, CVXPY's duals "
                "just grow until it stops. Newton's method polishes them, and the constraints "
                "that force zeros get an infinite η:"
            )
        elif self.answer.redundant:
            yield (
                "Some constraints repeat what others say, so many η give the same p. Newton's "
                "method polishes CVXPY's choice, and then each implied constraint hands its share "
                "to the earlier ones:"
            )
        elif not self.bent:
            yield "These are good to about five digits. Newton's method polishes them:"

    def _answer(self) -> Iterator[Part]:
        answer = self.answer
        table = without_noise(answer)
        if len(table):
            shown = table[["constraint", "achieved", "eta"]].rename(columns={"eta": "η"})
            yield shown.head(MOST_CONSTRAINTS_SHOWN)
        spelled_out = self.symbols.features and len(table) == self.symbols.count
        if self.plain and answer.boundary is None and spelled_out:
            yield self.symbols.form(table["eta"].to_numpy(), answer.log_partition)
        else:
            yield f"The log-partition function is A = {answer.log_partition:.6g}."
        yield from self._family()
        if answer.distribution.names:
            yield Picture(partial(plots.plot_answer, answer), "The answer.")
        if getattr(answer.backend.support, "size", 0) == 3 and not self.grouped:
            yield Picture(
                partial(plots.plot_simplex, answer),
                "Every distribution on three outcomes. The answer is where the constraints touch "
                "the highest contour of entropy.",
            )

    def _family(self) -> Iterator[Part]:
        family = recognise(self.answer)
        if family is None:
            return
        if not family.formulas:
            yield f"This is {family}."
            return
        form, eta = family.form, family.eta
        features = listing(map(str, form.features))
        base = "" if form.log_prior is None else f" and log h = {form.log_prior}"
        numbers = listing(f"{v:.6g}" for v in zeroed(eta, MOMENT_ROUNDING * abs(eta).max()))
        yield (
            f"This is {family}. That family's own features are φ = ({features}){base}. In those "
            f"terms η = ({numbers}), and:"
        )
        for name, formula in family.formulas.items():
            value = family.parameters[name]
            shown = ("", "") if np.ndim(value) else (f" = {latex_number(value)}", f" = {value:.6g}")
            symbol = GREEK.get(name, name if len(name) == 1 else rf"\mathrm{{{name}}}")
            words = f"{name} = {_in_words(formula)}{shown[1]}"
            yield Formula(f"{symbol} = {formula}{shown[0]}", words)

    def _checks(self) -> Iterator[Part]:
        answer, evidence, certificate = self.answer, self.evidence, self.answer.certificate
        form = conic_form(self.conic) if self.conic and self.plain else None
        if form is not None and self.conic is not None and self.conic.cvxpy is not None:
            yield (
                "CVXPY was never told that p is exponential. Yet log(p/h) from its own p is "
                f"linear in φ{' in each group' * self.grouped}, to within {form.misfit:.1e} (root "
                "mean square), and its p differs "
                f"from h·exp(η·φ − A) by at most {self.conic.cvxpy.form_error:.1e}."
            )
            if np.ptp(form.scores) > 0:
                line = partial(plots.plot_exponential_form, self.conic)
                yield Picture(line, "The exponential form is a straight line.")
        yield (
            f"The {'linear ' * bool(answer.search)}problem is convex, so the KKT conditions prove "
            f"the answer best{' for it' * bool(answer.search)}. Each is checked to a tolerance of "
            f"{certificate.tol:g}:"
        )
        error = "error" if answer.search else "rounding"
        conditions = {
            f"stationarity: {error} in log p": certificate.stationarity,
            "feasibility: worst miss, in mean deviations": certificate.feasibility,
            "multipliers of the wrong sign": certificate.signs,
            "complementary slackness": certificate.complementarity,
            "duality gap": abs(certificate.gap),
        }
        if not all(entry.is_plain for entry in answer.layout.entries):
            conditions["worst miss in the form stated"] = certificate.statement
        if isinstance(answer.backend, UnlistedPrior) and answer.program:
            conditions["change on a finer quadrature rule"] = certificate.quadrature
        residuals = [(name, float(f"{value:.1e}")) for name, value in conditions.items()]
        yield pd.DataFrame(residuals, columns=["condition", "residual"])
        if not self.plain:
            return
        yield (
            f"The objective, summed from p, is {evidence.primal:.10g}. The dual function, which "
            f"no feasible p can exceed, is {evidence.objective(evidence.eta):.10g}."
        )
        if not len(evidence.checked):
            return
        if self.small and answer.boundary is None and len(evidence.eta) <= 50:
            yield Picture(partial(plots.plot_dual, answer), "Newton's method descends the dual.")
        yield "A's derivatives are the moments: ∇A = E[φ] and ∇²A = Cov[φ]. By finite differences:"
        yield evidence.derivatives()
        if mixed := evidence.mixed_derivative():
            a, b = zeroed(mixed, ROOT_ROUNDING * evidence.spreads[evidence.checked[:2]].prod())
            yield f"For the first two, the mixed derivative is {a:.6g} and the covariance {b:.6g}."
        yield (
            "Take any sample whose means of φ are the achieved values. Its log-likelihood per "
            "observation is η·mean − A(η) plus a constant, so maximum likelihood is the same "
            "problem. A general optimiser, started elsewhere on that likelihood, ends at the same "
            f"distribution, to within {evidence.likelihood_gap():.0e} of a spread."
        )

    def _prices(self) -> Iterator[Part]:
        if self.bent or not len(self.evidence.checked):
            return
        prices = self.evidence.prices()
        yield (
            "Each multiplier is a price. Raise a target for E[φ] a little, and the best entropy "
            "changes by −η nats a unit. Solving again with the target moved confirms it:"
        )
        yield prices
        if prices.iloc[:, -1].isna().any():
            yield "Where there is no slope, the others do not let that target move alone."
        table = self.answer.constraints
        if not table["binds"].all():
            slack = listing(table["constraint"][~table["binds"]])
            yield f"With room to spare, and so a price of zero: {slack}."
        strongest = self.evidence.checked[
            np.argmax(abs(self.evidence.eta * self.evidence.spreads)[self.evidence.checked])
        ]
        if self.small and prices.iloc[:, -1].notna().all():
            owner = int(self.symbols.layout.owners[strongest])
            curve = partial(plots.plot_entropy_curve, self.answer, constraint=owner)
            yield Picture(curve, "The best entropy against a target.")

    def _information(self) -> Iterator[Part]:
        answer, size = self.answer, UNITS[self.unit]
        distribution = answer.distribution
        entropy = f"{cell(distribution.entropy / size)} {self.unit}"
        yield f"The information in an outcome is −log p, and the entropy is its mean: {entropy}."
        if isinstance(distribution, FiniteDistribution):
            order = np.argsort(-distribution.p, kind="stable")
            rows = np.sort(order) if len(order) <= 8 else np.append(order[:3], order[-3:])
            places = [distribution.outcomes.describe(int(row)) for row in rows]
            logs = distribution.log_p[rows]
        elif len(distribution.names) == 1:
            x = np.unique(answer.distribution.quantiles([0.001, 0.1, 0.5, 0.9, 0.999], upper=False))
            x[abs(x) < ROUNDOFF * np.median(abs(x))] = 0.0
            places = [f"{distribution.names[0]} = {value:.6g}" for value in x]
            logs = distribution.log_density(x)
        else:
            return
        height = "density" if distribution.continuous else "p"
        yield pd.DataFrame(
            {"outcome": places, height: np.exp(logs), f"information, {self.unit}": -logs / size}
        )


def _in_words(formula: str) -> str:
    commands = {r"\eta_": "η", r"\sqrt": "sqrt", r"\operatorname{atan2}": "atan2", r"\sum_j": "Σ"}
    for latex, text in (commands | {"{": "(", "}": ")"}).items():
        formula = formula.replace(latex, text)
    return formula
