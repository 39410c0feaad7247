import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import maxent
from maxent import Integers, Interval, Problem, families
from maxent.report.derivation.family import USUAL
from maxent.report.document import Picture
from maxent.report.typesetting import Formula, prose
from tests.report.catalogue import CANCELLING, DIE, EVERY, SOLVABLE
from tests.report.reading import formulas, value_of

# How each symbol or term is used, and the words that must be in the first paragraph that has it.
INTRODUCTIONS = {
    r"\bp\(": "We want the", r"\bh\b": "prior weight", r"\bE\[": "Write E|as stated|Cap a moment",
    r"\bH\(": r"H\(p\) = −", "λ": "a multiplier λ", "η": "multipliers? η", r"\bL\b": "L = H",
    r"\bA(_g)?\b(?! [a-z]{3})": "write A", r"\bD\b": r"D\(η\) = ", "φ": "called a feature",
    "b[_₁-₉]|τ": "Write [bτ]", "δ": "by an amount δ", "ε": "standard error ε",
    r"\bS\b": "covariance matrix S", "π_": "its share π_", r"\bq\b": "where q is",
    "θ": "Collect the terms", "ζ": "ζ = ", r"\bnats?\b": "unit of entropy",
    "dual function": "called the dual function", r"\bfeature": "called a feature",
}  # fmt: skip
PHRASES = {
    "edge": "on the edge of what is possible",
    "too high": "demands E[x] ≥ 7. But x is at most 6 on every outcome",
    "conflict": "f(x) = 7 x − x² The same combination of the targets demands E[f] ≥ 12.1. But f is "
    "at most 12",
    "negative variance": "at least about 4",
    "only just too high": "E[x^2] 9999.99 10000",
    "past the caps": "E[x] ≥ 5. But within the bounds, that mean is at most 4.5",
    "rare": "too coarse to fix them well",
    "unbounded": "grows without limit",
    "not attained": "creeps up",
    "bent": "bend p",
    "too large for CVXPY": "too large for CVXPY",
    "normalisation_only": "p(x) = 1/6",
    "boyd_7_2": "− 0.358738·1{x < 0} −",
    "ising": "p(x) = exp(0.5 s₁ s₂ + 0.5 s₂ s₃ + 0.5 s₃ s₄ + 0.5 s₄ s₅ + 0.5 s₅ s₁ − 4.08716)",
    "ising_chain": "Those are the first 6 of the 99 multipliers",
    "logit": "ζ = −60.7175 + 34.2703·dose",
    "errors together": "δ = −S η",
    "bounded weights": "p(x) = min(max(u(x), 0.005), 0.0125)",
    "partitions": "p(x) = exp(0.0248856 y − 1.70646)",
}
NO_PICTURE = {"frustrated", "partitions", "too much variance"}
WRITTEN = [
    "brandeis_die", "boyd_7_2", "beta", "double_well", "ising", "laplace", "maxwell_speeds",
    "option_prices", "von_mises", "wolf_dice", "soft and hard", "counts", "a tangent", "a median",
    "far from zero", "three spins",
]  # fmt: skip
MEMBERS = [
    families.Bernoulli(0.3), families.Beta(2, 5), families.Binomial(7, 0.3),
    families.Exponential(2, lo=1), families.Gamma(3, 2), families.Geometric(0.3, lo=2),
    families.InverseGaussian(2, 3), families.Laplace(2, centre=-1), families.LogNormal(0.5, 0.4),
    families.Normal(-1, 2), families.Pareto(3, lo=2), families.Poisson(4), families.Rayleigh(2),
    families.TruncatedNormal(1, 2, 0, 3), families.VonMises(1, 2),
]  # fmt: skip


@cache
def derived(name):
    return EVERY[name]().explain()


def words(derivation):
    return " ".join(derivation.text().split())


@pytest.mark.parametrize("name", EVERY)
def test_it_reads_as_a_textbook_does(name):
    derivation = derived(name)
    steps = derivation.text().partition("1. The problem")[2].replace("\n", "\0")
    code = "\0".join(f"    {line}" if line else "" for line in derivation.code.splitlines())
    paragraphs = [
        " ".join(block.replace("\0", " ").split())
        for block in steps.replace(code or "\1", "").split("\0\0")
    ]
    for symbol, introduction in INTRODUCTIONS.items() if name != "nasty" else ():
        first = next((own for own in paragraphs if re.search(symbol, own)), None)
        assert first is None or re.search(introduction, first), (symbol, first)
    assert "spreads" not in steps and PHRASES.get(name, "") in words(derivation)
    if name not in CANCELLING:
        assert not re.findall(r"\d\.\d{11,}", derivation.text())
    assert len(derivation.text().splitlines()) < 220
    assert any(isinstance(part, Picture) for part in derivation.parts) == (name not in NO_PICTURE)
    assert derivation.latex().isascii()
    assert derivation.markdown().count("$$") % 2 == 0


def test_only_the_steps_that_it_needs():
    assert not re.search("[ηφ]|slackness|price", derived("normalisation_only").text())
    assert not re.search(r"φ|\bh\b|slackness|right sign", derived("brandeis_die").text())
    assert all("price" in derived(name).text() for name in ("atmosphere", "ising_chain", "large"))
    assert "price" not in derived("margin").text()  # no level of a margin can move alone


@pytest.mark.parametrize("name", WRITTEN)
def test_the_answer_as_written_is_the_answer(name):
    solution, formula = EVERY[name]().solve(), formulas(derived(name), "The answer")[0]
    points = solution.rvs(12, random_state=0)
    rows = (
        points.to_dict("records")
        if isinstance(points, pd.DataFrame)
        else [{"x": x} for x in points.tolist()]
    )
    read = [value_of(formula.partition(" = ")[2], h=lambda x: x**2, **row) for row in rows]
    continuous = "density" in words(derived(name)).partition("We want")[2][:20]
    assert_allclose(read, (solution.pdf if continuous else solution.pmf)(points), rtol=2e-4)


@pytest.mark.parametrize("member", MEMBERS, ids=lambda member: type(member).__name__)
def test_a_familys_usual_form_and_parameters_are_scipys(member):
    form = member.form
    moments = [
        maxent.E(f) == mean for f, mean in zip(form.features, member.mean_parameters, strict=True)
    ]
    derivation = maxent.solve(form.support, moments, log_prior=form.log_prior).explain()
    _, usual, *matched = (f for f in formulas(derivation, "The answer") if "information" not in f)
    etas = {"eta": member.eta[0]} | {"eta" + "ab"[at]: eta for at, eta in enumerate(member.eta)}
    parameters = {}
    for line in matched:
        symbol, formula, figure = line.split(" = ")
        formula = formula.replace("η₁", " etaa").replace("η₂", " etab").replace("η", " eta")
        parameters[symbol] = value_of(formula, **etas)
        assert parameters[symbol] == pytest.approx(value_of(figure), rel=1e-5)
    frozen = member.scipy
    x = np.unique(frozen.ppf([0.1, 0.4, 0.9]))
    listed = hasattr(frozen.dist, "pmf")
    read = [value_of(usual[7:], x=int(own) if listed else own, **parameters) for own in x]
    ratios = read / (frozen.pmf if listed else frozen.pdf)(x)
    assert_allclose(ratios, ratios[0] if "∝" in usual else 1)


def test_every_usual_form_is_tested():
    assert {type(member).__name__ for member in MEMBERS} == set(USUAL)


def test_a_family_is_matched_through_its_own_features():
    text = words(maxent.solve({"t": Interval()}, ["E[t] == 1", "Var[t] == 4"]).explain())
    assert "is θ₁ t + θ₂ t², with θ₁ = 0.25 and θ₂ = −0.125" in text
    assert "α = θ₂ + 1 = 3" in words(maxent.solve(stats.gamma(3), "E[x] == 8").explain())
    assert "ρ = 1 − e^η = 0.25" in words(maxent.solve(Integers(0), "E[x] == 3").explain())


@pytest.mark.parametrize("name", SOLVABLE)
def test_the_printed_program_runs_to_the_same_eta(name):
    solution = SOLVABLE[name]().solve()
    names = {"problem": solution.problem}
    exec(derived(name).code, names)
    eta = names["eta"] if len(names["eta"]) == len(solution.eta) else names["eta"].sum()
    assert_allclose(eta, solution.eta, atol=2e-3)


def test_the_evidence_is_computed_and_agrees():
    die = maxent.solve(DIE, ["E[x] == 4.5", "E[x^2] <= 22", "P[x == 1] <= 0.5"])
    parts = die.explain("bits").parts
    tables = {part.columns[-1]: part for part in parts if isinstance(part, pd.DataFrame)}
    moments, prices = tables[prose("from $p$")], tables["slope, by solving again"]
    assert_allclose(moments.iloc[:, 1], moments.iloc[:, 2], rtol=1e-5)
    assert_allclose(prices.iloc[:, 1:].T, [-die.eta] * 2, rtol=1e-5)
    assert_allclose(tables["multiplier"]["CVXPY's dual"], -die.eta, atol=1e-3)
    assert_allclose(tables["information, bits"].iloc[:, -1], -np.log2(die.p))
    gap = re.search("ends within (.*) nats", words(derived("normal")))[1]
    assert value_of(gap) < 1e-12


def test_nothing_is_claimed_that_does_not_hold():
    assert "CVXPY" not in derived("an empty condition").text()  # to which the rewriting is feasible
    assert "lie outside" not in derived("an empty condition").html()
    assert "finite differences" not in words(derived("rare"))
    lowest = formulas(derived("a pole"), "The answer")[-1].partition("nats ")[2]
    shape = maxent.solve(Interval(0), ["E[x] == 1", "E[log(x)] == -5"]).family
    assert value_of(" ".join(lowest.split()[:3])) == pytest.approx(shape.scipy.ppf(0.01), rel=1e-4)


def test_the_programs_eta_is_in_the_order_stated():
    stated = [maxent.margin("s", {"F": 0.6, "M": 0.4}), "E[y] == 1.5"]
    found = maxent.solve({"s": ["F", "M"], "y": [0, 1, 2]}, stated)
    exec(found.explain().code, names := {})
    assert names["eta"][2] == pytest.approx(found.eta.iloc[2], rel=1e-3)


def test_a_variable_is_told_from_a_symbol_of_the_same_name():
    assert "exp(η `A` − A)" in maxent.solve({"A": [1, 2, 3]}, "E[A] == 2.3").explain().text()
    assert maxent.solve({"μ": [1, 2, 3]}, "E[μ] == 2.3").explain().latex().isascii()


def test_an_error_explains_itself():
    with pytest.raises(maxent.InfeasibleError) as caught:
        maxent.solve(DIE, "E[x] <= 0.5")
    assert "demands E[x] ≤ 0.5. But x is at least 1" in words(caught.value.explain())


def test_users_words_stay_text_in_every_form():
    nasty = derived("nasty")
    assert "<img src=x" not in nasty.html() and "&lt;img src=x" in nasty.html()
    assert "<img" not in nasty.markdown() and "[a](b)" not in nasty.markdown()
    assert r"\input" not in nasty.latex() and "onerror" not in nasty.code
    assert nasty.latex().isascii()
    labels = Problem({"g": ["a}$\\b", "@x", "c"]}, "P[g == 'a}$\\b'] == 0.5").explain()
    assert "a}$\\b, @x or c" in words(labels) and "}$\\b" not in labels.latex()


@pytest.mark.parametrize(
    ("latex", "text"),
    [
        (r"\frac{a + b}{2 c}", "(a + b)/(2c)"),
        (r"\frac{1}{\frac{a + b}{c}}", "1/((a+b)/c)"),
        (r"\frac{1}{a} \, b", "(1/a) b"),
        (r"\log \frac{a}{b}", "log(a/b)"),
        (r"x^{a + 1} - \sqrt{2 \pi} \, \eta_{12}", "x^(a+1) − √(2π) η₁₂"),
    ],
)
def test_plain_text_has_one_reading(latex, text):
    assert str(Formula(latex)) == text
