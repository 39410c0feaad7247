"""The name of an answer, and its usual parameters from the multipliers."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from maxent.arrays import zeroed
from maxent.backends.answer import Answer
from maxent.core.tolerances import MOMENT_ROUNDING, SHOWN_AS_ZERO
from maxent.families.base import Named
from maxent.families.bounded import Dirichlet, Uniform
from maxent.families.real_line import MultivariateNormal
from maxent.families.recognition import recognise
from maxent.language.constraints import as_node
from maxent.report.derivation.outcomes import GAMMA, on_gamma, variable, written_prior
from maxent.report.derivation.symbols import Symbols, first_of, on_the_rest
from maxent.report.document import Part
from maxent.report.notation import DIGITS, latex, latex_number, latex_product, latex_sum
from maxent.report.typesetting import Formula, prose, series

ETA = r"\eta"
MOST_COVARIANCES = 3  # variables, for which the whole matrix is shown


class Usual(NamedTuple):
    """@x is the variable, and @y its distance from the family's fixed origin."""

    name: str
    density: str
    parameters: dict[str, str]  # by field: its symbol, and that in terms of η


_BELL = r"\exp\left(-\frac{(%s - \mu)^2}{2\sigma^2}\right)"
_BELL_PARAMETERS = {
    "mu": r"\mu = -\frac{\eta_1}{2\eta_2}",
    "sigma": r"\sigma = \sqrt{-\frac{1}{2\eta_2}}",
}
_LOG_ODDS = {"p": r"\rho = \frac{1}{1 + e^{-\eta_1}}"}
USUAL = {
    "Bernoulli": Usual("Bernoulli", r"= \rho^{@x} \, (1 - \rho)^{1 - @x}", _LOG_ODDS),
    "Beta": Usual(
        "beta",
        r"= \frac{\Gamma(\alpha + \beta)}{\Gamma(\alpha) \, \Gamma(\beta)} \, @x^{\alpha - 1} \, "
        r"(1 - @x)^{\beta - 1}",
        {"a": r"\alpha = \eta_1 + 1", "b": r"\beta = \eta_2 + 1"},
    ),
    "Binomial": Usual(
        "binomial", r"= \binom{@n}{@x} \, \rho^{@x} \, (1 - \rho)^{@n - @x}", _LOG_ODDS
    ),
    "Exponential": Usual("exponential", r"= \beta \, e^{-\beta @y}", {"rate": r"\beta = -\eta_1"}),
    "Gamma": Usual(
        "gamma",
        r"= \frac{\beta^\alpha}{\Gamma(\alpha)} \, @x^{\alpha - 1} \, e^{-\beta @x}",
        {"shape": r"\alpha = \eta_2 + 1", "rate": r"\beta = -\eta_1"},
    ),
    "Geometric": Usual("geometric", r"= \rho \, (1 - \rho)^{@y}", {"p": r"\rho = 1 - e^{\eta_1}"}),
    "InverseGaussian": Usual(
        "inverse Gaussian",
        r"= \sqrt{\frac{\alpha}{2\pi @x^3}} \, \exp\left(-\frac{\alpha (@x - \mu)^2}{2\mu^2 "
        r"@x}\right)",
        {"mu": r"\mu = \sqrt{\eta_2 / \eta_1}", "shape": r"\alpha = -2\eta_2"},
    ),
    "Laplace": Usual(
        "Laplace",
        r"= \frac{1}{2\beta} \, \exp\left(-\frac{\lvert @distance \rvert}{\beta}\right)",
        {"scale": r"\beta = -1 / \eta_1"},
    ),
    "LogNormal": Usual(
        "lognormal",
        r"= \frac{1}{@x \, \sigma \sqrt{2\pi}} \, " + _BELL % r"\log(@x)",
        _BELL_PARAMETERS,
    ),
    "Normal": Usual(
        "normal", r"= \frac{1}{\sigma \sqrt{2\pi}} \, " + _BELL % "@x", _BELL_PARAMETERS
    ),
    "Pareto": Usual("Pareto", r"\propto @x^{-\alpha - 1}", {"alpha": r"\alpha = -\eta_1 - 1"}),
    "Poisson": Usual(
        "Poisson", r"= \frac{\beta^{@x} \, e^{-\beta}}{@x!}", {"rate": r"\beta = e^{\eta_1}"}
    ),
    "Rayleigh": Usual(
        "Rayleigh",
        r"= \frac{@x}{\sigma^2} \, \exp\left(-\frac{@x^2}{2\sigma^2}\right)",
        {"sigma": r"\sigma = \sqrt{-\frac{1}{2\eta_1}}"},
    ),
    "TruncatedNormal": Usual("truncated normal", r"\propto " + _BELL % "@x", _BELL_PARAMETERS),
    "VonMises": Usual(
        "von Mises",
        r"\propto \exp(\kappa \cos(@x - \mu))",
        {
            "mu": r"\mu = \operatorname{atan2}(\eta_2, \eta_1)",
            "kappa": r"\kappa = \sqrt{\eta_1^2 + \eta_2^2}",
        },
    ),
}


def _several_normal(answer: Answer, family: MultivariateNormal) -> Iterator[Part]:
    names, covariance = answer.distribution.names, np.asarray(family.cov)
    shown, deviations = first_of(len(names)), np.sqrt(covariance.diagonal())
    covariance = zeroed(covariance, SHOWN_AS_ZERO * np.outer(deviations, deviations))
    columns: dict[object, object] = {"": [variable(names[at]) for at in shown]}
    columns["mean"] = zeroed(family.mu, SHOWN_AS_ZERO * deviations)[shown]
    if len(names) <= MOST_COVARIANCES:
        heads = (prose("covariance with @name", name=variable(name)) for name in names)
        columns |= dict(zip(heads, covariance, strict=True))
    else:
        columns["variance"] = covariance.diagonal()[shown]
    yield "The logarithm of this is a quadratic, so it is a multivariate normal:"
    yield pd.DataFrame(columns)
    yield from on_the_rest(len(names), "variables", "Solution.family")


def _matched(symbols: Symbols, answer: Answer, family: Named, usual: Usual) -> Iterator[Part]:
    x, form, letter = symbols.letters["x"], family.form, r"\eta"

    def written(source: object, within: int) -> str:
        """In the problem's own variable."""
        own = latex(as_node(source), within, symbols.digits)
        return re.sub(r"(?<![A-Za-z])x(?![A-Za-z])", lambda _: x, own)

    features = [written(feature, 1) for feature in form.features]
    own = [symbols.feature(at, 1) for at in range(min(symbols.count, len(features) + 1))]
    eta = zeroed(family.eta, MOMENT_ROUNDING * abs(family.eta).max())
    if own != features or not np.allclose(answer.eta[symbols.order], eta):
        letter = r"\theta"
        letters = [letter + f"_{at + 1}" * (len(eta) > 1) for at in range(len(eta))]
        terms = [*map(latex_product, letters, features)]
        terms += [] if form.log_prior is None else [written(form.log_prior, 0)]
        values = (
            Formula(f"{name} = {symbols.figure(value)}")
            for name, value in zip(letters, eta, strict=True)
        )
        yield symbols.say(
            r"Collect the terms in $@x$. Up to a constant, $\log p(@x)$ is $@terms$, with @values.",
            terms=latex_sum(terms),
            values=series(values),
        )
    fixed = family.parameters
    origin = fixed.get("lo", fixed.get("centre", 0))
    distance = latex_sum([x, symbols.stated(-origin)]) if origin else x
    yield f"This is the {usual.name} distribution, which is usually written"
    yield symbols.math(
        "p(@x) " + usual.density,
        n=fixed.get("n"),
        distance=distance,
        y=f"({distance})" if origin else f" {x}",
    )
    yield from on_gamma(usual.density) if GAMMA not in written_prior(symbols) else ()
    yield "Matching the two forms term by term gives"
    for name, formula in usual.parameters.items():
        formula = formula.replace(r"\eta_1", r"\eta") if len(eta) == 1 else formula
        number = math.remainder(fixed[name], math.tau) if "atan2" in formula else fixed[name]
        value = latex_number(number, symbols.digits if name == "mu" else DIGITS)
        yield Formula(f"{formula.replace(ETA, letter)} = {value}")


def family_parts(symbols: Symbols, answer: Answer) -> Iterator[Part]:
    family = recognise(answer)
    if isinstance(family, MultivariateNormal):
        yield from _several_normal(answer, family)
    elif isinstance(family, Dirichlet):
        yield prose(
            "This is a product of powers of the shares, so it is a Dirichlet distribution. Its "
            "parameters are one more than the powers: @values.",
            values=series(Formula(symbols.figure(value)) for value in family.alpha),
        )
    elif isinstance(family, Uniform):
        yield "This is the uniform distribution."
    elif family is not None and (usual := USUAL.get(type(family).__name__)):
        yield from _matched(symbols, answer, family, usual)
