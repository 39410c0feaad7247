import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from pytest import approx  # noqa: PT013

import maxent
from maxent import balance


@pytest.fixture
def study(rng):
    frame = pd.DataFrame({"a": rng.normal(size=600), "k": pd.Categorical(rng.integers(0, 4, 600))})
    lean = 0.5 * frame.a + 0.6 * (frame.k == 2) + rng.normal(size=600)
    frame = frame.assign(
        dose=lean, t=(lean > 0.5) * 1, arm=pd.cut(lean, [-9, 0, 1, 9], labels=list("pqr"))
    )
    frame["y"] = frame.a + frame.dose * (1 + frame.a) + rng.normal(size=600)
    return frame.assign(
        ill=(frame.y > 0.3) * 1, site=np.arange(600) % 10, base=rng.uniform(1, 2, 600)
    )


def means(study, weights, values, by="t"):
    return (
        values.mul(weights, axis=0)
        .groupby(study[by])
        .sum()
        .div(weights.groupby(study[by]).sum(), axis=0)
    )


def test_categories_and_their_interactions_are_balanced_by_level(study):
    study["g"] = np.where(study.site < 5, "u", "v")
    levels = pd.get_dummies(study.k) * 1.0
    wanted = pd.concat(
        [levels, levels.mul(study.a, axis=0), levels.mul(study.g == "u", axis=0)], axis=1
    )
    for names in (["k", "a * k", "g:k"], [("a", "k"), ("k", "g")]):
        assert_allclose(
            *means(study, balance(study, "t", names).weights, wanted).to_numpy(), atol=1e-9
        )


@pytest.mark.parametrize(
    ("treatment", "options", "effect"),
    [
        ("t", {}, {}),
        ("t", {"estimand": "ATE", "ratio_bounds": (0.5, 2.5)}, {}),
        ("t", {"estimand": "ATC"}, {"scale": "risk_ratio"}),
        ("t", {}, {"scale": "odds_ratio"}),
        ("arm", {"estimand": "ATE"}, {"versus": "q"}),
        ("arm", {"treated": "q"}, {}),
        ("dose", {"continuous": True}, {}),
        ("t", {"target": {"a": {"mean": 0.1, "sd": 0.9}, "k": dict.fromkeys(range(4), 0.25)}}, {}),
    ],
)
def test_the_standard_error_is_the_derivative_of_the_whole_estimator(
    study, treatment, options, effect
):
    def estimate(weights):
        balanced = balance(study, treatment, ["a", "k"], weights=weights, **options)
        found = balanced.effect("ill", cluster="site", **effect)
        return found.iloc[0, :2].to_numpy() if isinstance(found, pd.DataFrame) else found

    nudged = [
        [estimate(study.base * (1 + step * (study.site == site)))[0] for site in range(10)]
        for step in (1e-6, -1e-6)
    ]
    slopes = np.subtract(*nudged) / 2e-6
    assert estimate("base")[1] == approx(10**0.5 * slopes.std(ddof=1), rel=1e-4)


def test_several_arms(study):
    balanced = balance(study, "arm", ["a", "k"], estimand="ATE")
    assert_allclose(means(study, balanced.weights, study[["a"]], "arm"), study.a.mean())
    outcomes = means(study, balanced.weights, study[["y"]], "arm").y
    assert balanced.effect("y", versus="r").value.to_dict() == approx(
        (outcomes - outcomes["r"]).drop("r").to_dict()
    )
    sizes = balanced.weights.groupby(study.arm).apply(lambda w: w.sum() ** 2 / (w**2).sum())
    assert balanced.arms.ess.tolist() == approx(sizes.tolist()) and balanced.ess == approx(
        sizes.min()
    )
    assert_allclose(balanced.solution.p * 600, balanced.weights)
    with pytest.raises(maxent.ProblemError, match=r"ATE.*treated=.*continuous=True"):
        balance(study, "arm", ["a"])


def test_a_dose_is_uncorrelated_with_the_covariates(study):
    balanced = balance(study, "dose", ["a", "k"], continuous=True)
    columns = np.column_stack([study.dose, study.a, pd.get_dummies(study.k)]).astype(float)
    assert_allclose(np.cov(columns.T, aweights=balanced.weights)[0, 1:], 0, atol=1e-10)
    assert_allclose(np.average(columns, 0, balanced.weights), columns.mean(0), atol=1e-10)
    assert balanced.effect("y").value == approx(
        np.polyfit(study.dose, study.y, 1, w=balanced.weights**0.5)[0]
    )
    assert_allclose(balanced.table().correlation_before, np.corrcoef(columns.T)[0, 1:])
    loose = balance(study, "dose", ["a"], continuous=True, tolerance=0.1)
    assert np.cov(study.dose, study.a, aweights=loose.weights, ddof=0)[0, 1] == approx(
        0.1 * study.dose.std() * study.a.std()
    )


def test_published_figures_as_the_target(study):
    target = {"a": {"mean": 0.2, "sd": 0.8}, "y": {"median": 1}, "site": {"median": 7}, "ill": 0.6}
    for stated in (target, pd.DataFrame(target | {"ill": {"mean": 0.6}}).T):
        balanced = balance(study, target=stated)
        w = balanced.weights / 600
        assert (w @ study.a, (w @ (study.a - 0.2) ** 2) ** 0.5, w @ study.ill) == approx(
            (0.2, 0.8, 0.6)
        )
        assert (w @ (study.y <= 1), w @ (study.site < 7)) == approx((0.5, 0.5))
    assert balanced.mean("a") == approx((0.2, 0), abs=1e-9)
    with pytest.raises(maxent.InfeasibleError, match="standard deviation of 9 for a"):
        balance(study, target={"a": {"mean": 0, "sd": 9}})


def test_ratios_get_their_intervals_on_the_log_scale(study):
    balanced = balance(study, "t", ["a"])
    control, treated = means(study, balanced.weights, study[["ill"]]).ill
    assert balanced.effect("ill", scale="risk_ratio").value == approx(treated / control)
    odds = balanced.effect("ill", scale="odds_ratio")
    assert odds.value == approx(treated / (1 - treated) * (1 - control) / control)
    assert np.prod(odds.interval()) == approx(odds.value**2)
    with pytest.raises(maxent.ProblemError, match="from 0 to 1"):
        balanced.effect("y", scale="odds_ratio")


def test_the_table_shows_covariates_that_were_left_out(study):
    table, (control, treated) = (
        balance(study, "t", ["k"]).table(extra="a"),
        (part.a for _, part in study.groupby("t")),
    )
    wanted = (
        (treated.mean() - control.mean()) / treated.std(),
        treated.var() / control.var(),
        scipy.stats.ks_2samp(treated, control).statistic,
    )
    assert table.loc["a"].iloc[::2].tolist() == approx(wanted)
    assert table.loc["k == 2"].iloc[1::2].tolist() == approx([0, 1, 0], abs=0.01)


@pytest.mark.parametrize(
    "options",
    [{}, {"estimand": "ATE"}, {"ratio_bounds": (0.2, 3)}, {"covariates": ["dose", "a", "y", "k"]}],
)
def test_the_smallest_tolerance_is_the_edge(study, options):
    options = {"covariates": ["dose"]} | options
    with pytest.raises(maxent.InfeasibleError, match=r"tolerance of [\d.]+ would work") as caught:
        balance(study, "t", **options)
    least = pickle.loads(pickle.dumps(caught.value)).smallest_tolerance
    assert balance(study, "t", tolerance=least * 1.001, **options).certificate.passed
    with pytest.raises(maxent.InfeasibleError):
        balance(study, "t", tolerance=least * 0.999, **options)


def test_a_refusal_is_in_the_users_words():
    frame = pd.DataFrame({"x": [0, 1, 2, 2, 4], "t": [0, 0, 0, 1, 1], "g": list("aaaab")})
    with pytest.raises(maxent.InfeasibleError) as caught:
        balance(frame, "t", ["x"])
    assert (
        str(caught.value) == "x is at most 2 among the controls, so it cannot average 3; "
        "a tolerance of 0.71 would work."
    )
    with pytest.raises(maxent.InfeasibleError, match="among the controls"):
        balance(frame, "t", ["g"])
