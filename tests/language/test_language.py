import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import maxent
from maxent import Corr, Cov, E, P, Quantile, Std, Var
from maxent.language.parser import parse_expression
from maxent.language.tree import show

DIE, X = range(1, 7), np.arange(1.0, 7.0)
EXPRESSIONS = {
    "-x^2": -(X**2),
    "2^-x": 2**-X,
    "2**x^0.5": 2 ** (X**0.5),
    "x - (2 - x) - -1": 2 * X - 1,
    "12 / x / 2 * 3": 18 / X,
    "1 < x <= 4": (X > 1) & (X <= 4),
    "x = 2 or x > 4 and not x == 6": np.isin(X, (2, 5)),
    "(x > 1) + (x > 2)": (X > 1) * 1 + (X > 2),
    "x not in (1, 6)": (X > 1) & (X < 6),
    "max(x, 2, 7 - x) - min(x, 3)": np.maximum(X, 7 - X) - np.minimum(X, 3),
    "exp(lgamma(x)) + abs(cos(pi * x))": [2, 2, 3, 7, 25, 121],
    "-2x^2 + 3(x + 1)(x − 1)² ÷ 4": -2 * X**2 + 3 * (X + 1) * (X - 1) ** 2 / 4,
    "X² × ln(X) + √x · x⁻¹ * 25%": X**2 * np.log(X) + X**-0.5 * 0.25,
    "mod(x, 4) + floor(x / 4) - ceil(-x / 5)": [1, 2, 3, 1, 3, 4],
    "floor((0.1 * x + 0.2) / 0.1) + (mod(0.1 * x, 0.3) == 0)": X + 2 + (X % 3 == 0),
    "sqrt(x) * tanh(x) + log(x) * sin(x)": np.sqrt(X) * np.tanh(X) + np.log(X) * np.sin(X),
}
METHODS = pytest.mark.parametrize("method", ["cvxpy", "newton"])


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_expression_has_its_value_and_prints_as_itself(text):
    solution, shown = maxent.solve(DIE, prior=3.0**X), show(parse_expression(text))
    for spelling in (text, shown):
        assert solution.expect(spelling) == pytest.approx(solution.p @ EXPRESSIONS[text], rel=1e-13)


@pytest.mark.parametrize(
    ("text", "objects"),
    [
        ("E[x] = 4.5", 4.5 == E(X)),  # noqa: SIM300
        ("0.2 >= P[x > 4] >= 0.1", P(lambda x: x > 4).between(0.1, 0.2)),
        ("E[x^2] >= 5*E[x] + 0.5", E("x^2") - 0.5 >= 5 * E("x")),
        ("E[x | x > 2] <= 4", E("x", given="x > 2") <= 4),
        ("E[x] == 6.5 ± 0.5", (E("x") == 6.5).soft(0.5)),
        ("E[x] == 1.2 * prior(E[x])", E("x") == E("x").under_prior() * 1.2),
        ("Quantile[x, 0.5] == 5", Quantile("x", 0.5) == 5),
    ],
)
def test_strings_and_objects_say_the_same(text, objects):
    first, second = maxent.solve(DIE, text), maxent.solve(DIE, objects)
    assert first.eta.iloc[0] != 0
    assert_allclose(first.p, second.p, rtol=1e-12)
    assert_allclose(first.eta, second.eta, rtol=1e-10)


@METHODS
def test_second_moments_are_what_numpy_measures(method, rng):
    frame = pd.DataFrame(rng.normal(size=(80, 3)), columns=["a", "b", "gross pay"])
    pay = "`gross pay`"
    constraints = [
        Corr("a", "b") == 0.4, Std("a") == 2 * Std("a").under_prior() / 2.5, Var("b") == 0.9,
        Cov("a", pay) >= 0.2, "E[a + b] == 0.3", "E[2*b] == 0.2", f"E[{pay}] == 0",
    ]  # fmt: skip
    solution = maxent.solve(frame, constraints, method=method)
    cov = np.cov(frame.T, aweights=solution.p, ddof=0)
    measured = [
        cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1]),
        np.sqrt(cov[0, 0]),
        cov[1, 1],
        cov[0, 2],
    ]
    assert_allclose(measured, [0.4, 0.8 * frame["a"].std(ddof=0), 0.9, 0.2])
    assert_allclose(solution.constraints["achieved"][:4], measured)
    assert solution.constraints["prior"].iloc[0] == pytest.approx(frame["a"].corr(frame["b"]))


@METHODS
def test_conditionals_and_quantiles(method, survey):
    survey = survey.head(90).copy()
    survey.loc[survey["sex"] == "M", "spend"] = np.nan
    constraints = [
        "170 <= E[spend | sex == 'F'] <= 180",
        "P[sex == 'F'] == 0.5",
        "P[sex == 'M'] == 0.5",
        "E[age | sex == 'F'] == E[age | sex == 'M'] + 3",
        "Quantile[age, 0.25] >= 40",
    ]
    solution = maxent.solve(survey, constraints, method=method)
    p, women = solution.p, (survey["sex"] == "F").to_numpy()
    assert np.average(survey["spend"][women], weights=p[women]) == pytest.approx(170)
    assert 2 * p @ (survey["age"] * np.where(women, 1, -1)) == pytest.approx(3)
    assert p @ (survey["age"] < 40) == pytest.approx(0.25)
    assert len(solution.eta) == 5


@METHODS
def test_a_soft_target_is_missed_by_its_variance_times_eta(method):
    solution = maxent.solve(DIE, "E[x] >= 5 +- 0.5", method=method)
    assert 5 - solution.mean() == pytest.approx(0.25 * solution.eta.iloc[0])
    assert solution.eta.iloc[0] > 0


FRAME = pd.DataFrame({"age": [20, 30, 40.0], "sex": ["F", "M", "F"], "gap": [1, np.nan, 2]})
BAD_INPUT = [
    (FRAME, "E[agee] == 30", {}, "Did you mean 'age'"),
    (FRAME, "P[sex == 'f'] == 0.5", {}, "Did you mean 'F'"),
    (FRAME, "E[sex] == 1", {}, "holds labels"),
    (FRAME, "P[gap > 1] == 0.5", {}, "missing.* at row 1"),
    (FRAME, "P[age] == 0.5", {}, "not a condition"),
    (FRAME, "E[age | age > 99] == 1", {}, "no outcome has age > 99"),
    (FRAME, "Corr[age, gap] == 0", {}, "missing"),
    (FRAME.head(0), [], {}, "empty"),
    ([], [], {}, "empty"),
    ([1, np.nan], [], {}, "position 1"),
    ([-1, 1, 2], "E[log(x)] == 0", {}, "log.x. is missing.* at x = -1"),
    ([0, 1, 2], "E[1/x] == 1", {}, "inf at x = 0"),
    (DIE, "E[lg(x)] == 1", {}, "Did you mean 'log'"),
    (DIE, "Varr[x] == 1", {}, "Did you mean 'Var'"),
    (DIE, "VaR[x, 0.05] == 1", {}, "the variance, .* or the value at risk"),
    (DIE, "kurtosis(x) == 1", {}, "or the excess"),
    (DIE, "E[1/2x] == 1", {}, r"\(1/2\)\*x or 1/\(2\*x\)"),
    (DIE, "E[x^2x] == 1", {}, r"\(x\^2\)\*x or x\^\(2\*x\)"),
    (DIE, "E[x] == 4 +- 5%", {}, "that share of what stands before it"),
    (DIE, "E[x % 2] == 1", {}, r"mod\(x, 2\)"),
    (pd.DataFrame({"2a": X, "a": X}), "E[2a] == 7", {}, "would be read as a product"),
    (DIE, "E[x] <= E[x^2] >= 3", {}, "runs one way"),
    (DIE, "Var[x | x] >= 1", {}, "x is not a condition"),
    (DIE, "Var[x | x > 9] >= 1", {}, "no outcome has x > 9"),
    (DIE, "Var[y] >= 1", {}, "There is no variable 'y'"),
    (DIE, "CVaR[x, 5] >= 1", {}, "between 0 and 1, as in CVaR"),
    (DIE, "Median[x] >= E[x]", {}, "must stand alone"),
    (DIE, "P[x > E[x]] == 0.2", {}, "has a moment inside it"),
    (DIE, "E[x] == 4,5", {}, "character 10"),
    (DIE, "E[x] < 4", {}, "<="),
    (DIE, "E[x]", {}, "no target"),
    (DIE, "x == 4", {}, r"write E\[x\]"),
    (DIE, "floor(E[x]) == 4", {}, "not a smooth function"),
    (DIE, "E[x] == 9^9^9^9", {}, "not finite"),
    (DIE, "E[x.__class__] == 1", {}, "Cannot read"),
    (DIE, "E[open('f')] == 1", {}, "no function 'open'"),
    (DIE, "E[" + "-" * 500 + "x] == 1", {}, "100 deep"),
    (DIE, "E[" + "x+" * 30_000 + "x] == 1", {}, "50,000"),
    (DIE, E("x") == np.nan, {}, "not finite"),
    (DIE, E(np.ones(5)) == 1, {}, "6 outcomes"),
    (DIE, E(np.ones((2, 6))) == 1, {}, "Transpose"),
    (DIE, E(np.ones((6, 2))) == [1, 2, 3], {}, "2 features"),
    (DIE, E(X * 1e200) == 4e200, {}, "change its units"),
    (DIE, [], {"prior": [1, 1, -1, 1, 1, 1]}, "-1 at x = 3"),
    (DIE, [], {"prior": X * 0}, "zero everywhere"),
    (DIE, [], {"prior": X, "log_prior": X}, "not both"),
    (DIE, [], {"ratio_bounds": (2, 3)}, "lo <= 1"),
    (DIE, [], {"method": "newtn"}, "Did you mean 'newton'"),
    (dict.fromkeys(range(60), (0, 1)), [], {"ratio_bounds": (0, 2)}, "needs the outcomes listed"),
    (maxent.Interval(), "E[log(x)] == 1", {}, "narrow the support"),
    (maxent.Interval(), "E[y] == 1", {}, "no variable 'y'"),
]


@pytest.mark.parametrize(
    ("support", "constraints", "options", "message"), BAD_INPUT, ids=[row[3] for row in BAD_INPUT]
)
def test_bad_input_names_its_cause(support, constraints, options, message):
    with pytest.raises(maxent.ProblemError, match=message):
        maxent.solve(support, constraints, **options)


def test_a_python_chain_is_refused_and_not_halved():
    with pytest.raises(maxent.ProblemError, match="between"):
        _ = 3 <= E("x") <= 4


def test_a_feature_may_be_undefined_where_the_prior_is_zero():
    solution = maxent.solve([0, 1, 4], E("log(x)") == np.log(2), prior=[0, 1, 1])
    assert solution.status == "optimal"
    assert_allclose(solution.p, [0, 0.5, 0.5])


ATOMS = st.sampled_from(["x", "g", "0", "1", "2.5", "1e999", "pi", "'a'", "`x`", "nope"])
FORMS = [
    *(f"({{}} {op} {{}})" for op in ("+", "-", "*", "/", "^", "==", "<", "and", "or")),
    "-{}", "(not {})", "log({})", "max({}, {})", "({} in ({}, 1))", "prior({})", "E[{}]", "P[{}]",
    "Var[{}]", "Std[{}]", "E[{} | {}]", "Corr[{}, {}]", "Quantile[{}, {}]",
]  # fmt: skip
TREES = st.recursive(
    ATOMS, lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner), max_leaves=5
)
SENTENCES = st.builds(
    str.format,
    st.sampled_from(
        ["E[{}] == {}", "{} <= {}", "{} <= E[x] <= {}", "P[{}] == 0.5 +- {}", "Var[{} | {}] >= 1"]
    ),
    TREES,
    TREES,
)


@settings(max_examples=600)
@given(SENTENCES | st.text("EPx[]()|,.+-*/^=<>'` 01e\n\\é", max_size=25) | st.text(max_size=12))
def test_any_text_gives_an_answer_or_one_of_our_errors(text):
    frame = pd.DataFrame({"x": [0, 1, 2, 3], "g": list("abab")})
    try:
        solution = maxent.solve(frame, ["E[x] == 1.5", text], method="newton")
    except (maxent.ProblemError, maxent.InfeasibleError):
        return
    assert solution.mean()["x"] == pytest.approx(1.5) and len(solution.constraints) == 2


def test_tricks_end_quickly_under_a_cap_on_memory_and_time(python):
    pytest.importorskip("resource")
    script = """
import os; os.environ["OPENBLAS_NUM_THREADS"] = "1"
import resource, maxent
maxent.solve(range(200), "E[x] == 5")
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for support, text in [
    (range(6), "E[x] == 9^9^9^9"),
    (range(6), "E[" + "(" * 20000 + "x" + ")" * 20000 + "] == 2"),
    (range(6), "E[" + "abs(" * 9000 + "x" + ")" * 9000 + "] == 2"),
    (range(6), ["E[x] == 2", "Var[" + "(" * 40 + "x" + "+1)^12" * 40 + "] == 2"]),
    (range(6), "E[x] == prior(" + "Var[x + " * 40 + "x" + "]" * 40 + ")"),
    (maxent.Integers(0, 10**12), "E[x] == 2"),
    (range(10**12), "E[x] == 2"),
    ({f"s{i}": (0, 1) for i in range(60)}, f"E[max({','.join(f's{i}' for i in range(60))})] == 1"),
]:
    try:
        print(round(maxent.solve(support, text, method="newton").mean(), 2))
    except maxent.ProblemError:
        print("refused")
"""
    assert python(script).split() == [
        "refused",
        "2.0",
        "refused",
        "refused",
        "2.92",
        "2.0",
        "2.0",
        "refused",
    ]


def test_a_quantile_that_the_prior_has_changes_nothing():
    assert_allclose(maxent.solve(DIE, "Quantile[x, 0.9] == 6").p, 1 / 6)
    assert maxent.solve(DIE, "Quantile[x, 0.3] >= 4").constraints["achieved"].iloc[0] == 4


def test_a_column_taken_twice_is_one_feature():
    solution = maxent.solve(FRAME, [E(FRAME["age"]) == 30, Var(FRAME["age"]) == 50])
    assert_allclose(solution.p, [0.25, 0.5, 0.25])


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("E(X²) ≤ 10", "E[x^2] <= 10"),
        ("mean(x | x > 2) = 5", "E[x | x > 2] == 5"),
        ("Pr(x ⩾ 5) = 25% ± 1%", "P[x >= 5] == 0.25 +- 0.01"),
        ("sd(x) = 2", "Std[x] == 2"),
        ("median(x) ≥ 5", "Quantile[x, 0.5] >= 5"),
        ("2E[x] – 1 = 8", "E[x] == 4.5"),
        ("P[x < prior(Median[x])] == 0.1", "P[x < 3] == 0.1"),
        ("E[(x - E[x])^2] == 4", "Var[x] == 4"),
        ("P[x == 1] >= P[x == 2] >= 0.3", ["P[x == 1] >= P[x == 2]", "P[x == 2] >= 0.3"]),
    ],
)
def test_mathematics_as_it_is_typed(typed, plain):
    assert_allclose(maxent.solve(DIE, typed).p, maxent.solve(DIE, plain).p, rtol=1e-9)


def test_a_column_keeps_a_name_that_could_be_a_power():
    rooms = pd.DataFrame({"m": X, "m²": -X, "X": 2 * X, "x": X})
    assert maxent.solve(rooms).expect("m² + X + x²") == pytest.approx(3.5 + 91 / 6)


def test_steps_on_an_infinite_support():
    waits = maxent.solve(maxent.Interval(0), "E[x] == 2")
    assert waits.expect("floor(x)") == pytest.approx(1 / np.expm1(0.5), rel=1e-11)
    counts = maxent.solve(maxent.Integers(0), "E[x] == 3000")
    assert counts.expect("mod(x, 2)") == pytest.approx(3000 / 6001, rel=1e-11)
