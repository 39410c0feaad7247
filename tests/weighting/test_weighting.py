import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import maxent

SEX, REGION = {"F": 0.5, "M": 0.5}, {"North": 400, "South": 350, "NA": 250}


def fitted_by_hand(seed, margins):
    table = seed.astype(float)
    for _ in range(500):
        for axes, totals in margins.items():
            others = tuple(at for at in range(table.ndim) if at not in np.atleast_1d(axes))
            table *= np.expand_dims(totals / table.sum(axis=others), others)
    return table


def test_raking_is_iterative_proportional_fitting(survey):
    survey.index = survey.index[::-1] * 2
    weights = survey["design"].copy()
    for _ in range(100):
        for column, targets in (("sex", SEX), ("region", REGION)):
            weights *= survey[column].map(
                pd.Series(targets) / weights.groupby(survey[column]).sum()
            )
    raked = maxent.rake(survey, {"sex": SEX, "region": REGION}, weights="design")
    pd.testing.assert_series_equal(raked.weights, weights, check_names=False, rtol=1e-10)
    assert raked.ess == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert raked.design_effect == pytest.approx(300 / raked.ess)
    assert raked.targets.loc["region == 'North'", "after"] == pytest.approx(400)


def test_shares_keep_the_starting_total_and_totals_leave_it_free(survey):
    options = {"weights": "design", "means": {"age": 45}}
    kept = maxent.rake(survey, {"sex": SEX}, **options)
    assert kept.weights.sum() == pytest.approx(survey["design"].sum())
    raked = maxent.rake(survey, {"sex": SEX}, totals={"spend": 60_000}, **options)
    features = np.column_stack([(survey.sex == "F") - 0.5, survey.age - 45, survey.spend])
    logs = np.log(raked.weights / survey.design)
    assert_allclose(features @ np.linalg.lstsq(features, logs)[0], logs, atol=1e-9)
    assert raked.weights @ survey["spend"] == pytest.approx(60_000)
    assert np.average(survey["age"], weights=raked.weights) == pytest.approx(45)


def test_a_crossed_margin_is_post_stratification(survey):
    table = pd.DataFrame([[100, 200, 150], [250, 120, 180]], ["M", "F"], ["South", "NA", "North"])
    weights = maxent.rake(survey, {("sex", "region"): table}).weights
    assert_allclose(
        weights.groupby([survey["sex"], survey["region"]]).sum().unstack().reindex_like(table),
        table,
    )


@pytest.mark.parametrize("margins", [3, 9])
def test_many_rows_with_an_empty_level(margins, rng):
    frame = pd.DataFrame(rng.integers(0, 5, (150_000, margins)))
    shares = [0.1, 0.3, 0.25, 0.15, 0.2]
    targets = {column: dict(enumerate(shares)) for column in frame} | {
        0: dict(enumerate([0, 0.4, 0.25, 0.15, 0.2]))
    }
    raked = maxent.rake(frame, targets, weights=rng.uniform(1, 2, 150_000))
    assert raked.solution.status == "boundary" and not raked.weights[frame[0] == 0].any()
    for column, wanted in targets.items():
        assert_allclose(
            np.bincount(frame[column], raked.solution.p), list(wanted.values()), atol=1e-9
        )


def test_levels_match_by_label():
    frame = pd.DataFrame({"k": [1, 2, 2, 2], "g": ["a ", " A", "b", "B"]})
    raked = maxent.rake(frame, {"k": {"2": 6, 1.0: 4, "3": 0}, "g": {"B": 0.5, "a": 0.5}})
    assert_allclose(raked.weights, [4, 1, 2.5, 2.5])
    with pytest.raises(maxent.ProblemError, match="could be any of"):
        maxent.rake(pd.DataFrame({"g": ["ab", "AB", "Ab"]}), {"g": {"ab": 1, "AB": 2}})


def test_totals_that_differ_by_rounding_are_reconciled(survey):
    raked = maxent.rake(
        survey, {"sex": {"F": 500, "M": 473}, "region": {"North": 400, "South": 324, "NA": 250}}
    )
    assert raked.weights.sum() == pytest.approx(973) and "974" in raked.notes[0] in repr(raked)
    thirds = maxent.rake(survey, {"region": dict.fromkeys(REGION, 0.333)})
    assert "0.999" in thirds.notes[0]


@pytest.mark.parametrize(
    ("margins", "error", "message"),
    [
        ({"sex": {"F": 500, "M": 450}, "region": REGION}, maxent.ProblemError, "950.*1,000"),
        ({"sex": {"F": 0.5, "M": 0.4}}, maxent.ProblemError, "add up to 0.9"),
        ({"region": {"North": 1, "South": 1}}, maxent.ProblemError, r"'NA' \(\d+ rows\)"),
        ({"gappy": SEX}, maxent.ProblemError, "missing in 7 of 300"),
        ({"sx": SEX}, maxent.ProblemError, "Did you mean 'sex'"),
        ({"age": 45}, maxent.ProblemError, "means="),
        (
            {"sex": SEX | {"X": 0.5, "F": 0}},
            maxent.InfeasibleError,
            "No row with a starting weight has sex == 'X'",
        ),
    ],
)
def test_refusals(survey, margins, error, message):
    survey["gappy"] = survey["sex"].mask(survey.index < 7)
    with pytest.raises(error, match=message):
        maxent.rake(survey, margins)


def test_without_calibration_the_errors_are_the_textbook_ones(survey):
    plain, spend = maxent.rake(survey, {}), survey["spend"]
    assert plain.mean("spend", fpc=1200).standard_error == pytest.approx(
        spend.sem() * np.sqrt(0.75)
    )
    totals = spend.groupby([survey["sex"], survey["town"]]).sum()
    variance = totals.groupby("sex").apply(lambda part: len(part) * part.var()).sum()
    assert plain.total("spend", cluster="town", strata="sex").standard_error == pytest.approx(
        np.sqrt(variance)
    )


def test_errors_allow_for_the_calibration(survey):
    raked = maxent.rake(survey, {"sex": SEX}, means={"age": 47}, weights="design")
    for method in ("linearisation", "jackknife"):
        assert raked.mean("age", cluster="town", method=method) == pytest.approx((47, 0), abs=1e-8)
    jackknife = raked.mean("spend", cluster="town", method="jackknife")
    assert jackknife.standard_error == pytest.approx(
        raked.mean("spend", cluster="town").standard_error, rel=0.1
    )
    replicates = pd.DataFrame(
        {town: survey["design"] * (survey["town"] != town) for town in range(12)}
    )
    assert raked.mean("spend", replicates=replicates, scale=11 / 12) == pytest.approx(jackknife)
    again = raked.replicate(replicates)
    assert_allclose(survey["age"] @ again / again.sum(), 47)
    assert_allclose(again.sum(), replicates.sum())


def study(rng, count=500):
    frame = pd.DataFrame(
        {
            "a": rng.normal(size=count),
            "g": rng.choice(list("uvw"), count),
            "base": rng.uniform(1, 2, count),
        }
    )
    frame["t"] = rng.random(count) < 1 / (
        1 + np.exp(0.5 - 0.6 * frame["a"] - 0.5 * (frame["g"] == "u"))
    )
    return frame.assign(y=2 * frame["a"] + frame["t"] * (1 + frame["a"]) + rng.normal(size=count))


@pytest.mark.parametrize("estimand", ["ATT", "ATC", "ATE"])
def test_balance_gives_each_arm_the_target_moments(estimand, rng):
    frame = study(rng)
    result = maxent.balance(frame, "t", ["a", "g"], estimand=estimand, moments=3, weights="base")
    moments = np.column_stack(
        [frame["a"].to_numpy()[:, None] ** [1, 2, 3], pd.get_dummies(frame["g"])]
    )
    target = frame["base"] * {"ATT": frame["t"], "ATC": ~frame["t"], "ATE": 1}[estimand]
    for arm in (frame["t"], ~frame["t"]):
        assert_allclose(
            np.average(moments, 0, result.weights * arm), np.average(moments, 0, target), atol=1e-10
        )
        assert result.weights[arm].sum() == pytest.approx(frame["base"][arm].sum())


@pytest.mark.parametrize("estimand", ["ATT", "ATE"])
def test_the_effects_standard_error_is_its_spread_over_repeated_studies(estimand, rng):
    results = [
        maxent.balance(study(rng), "t", ["a", "g"], estimand=estimand).effect("y")
        for _ in range(300)
    ]
    effects, errors = np.array(results).T
    assert errors.mean() == pytest.approx(effects.std(), rel=0.12)
    everyone = study(rng, 200_000)
    truth = 1 + everyone["a"][everyone["t"] | (estimand == "ATE")].mean()
    assert effects.mean() == pytest.approx(truth, abs=0.025)


def test_a_tolerance_is_a_standardised_difference(rng):
    frame = study(rng)
    loose = maxent.balance(frame, "t", ["a"], tolerance=0.1)
    treated, control = frame["a"][frame["t"]], frame["a"][~frame["t"]]
    difference = treated.mean() - np.average(control, weights=loose.weights[~frame["t"]])
    assert difference / treated.std() == pytest.approx(0.1) == loose.imbalance["after"].iloc[0]


def test_a_treatment_with_other_labels_must_be_named(rng):
    frame = study(rng)
    named = frame.assign(t=frame["t"].map({True: "drug", False: "placebo"}))
    with pytest.raises(maxent.ProblemError, match="treated="):
        maxent.balance(named, "t", "a")
    assert_allclose(
        maxent.balance(named, "t", "a", treated="Drug").weights,
        maxent.balance(frame, "t", "a").weights,
    )


def test_the_published_raking_factors_of_kalton_and_flores_cervantes():
    sample = np.array([[20, 40, 40], [50, 140, 310], [100, 50, 50], [30, 100, 70]])
    fitted = maxent.fit_table(sample, {0: [175, 550, 430, 345], 1: [365, 415, 720]})
    printed = [[1.81, 1.45, 2.02], [1.08, 0.87, 1.21], [2.20, 1.76, 2.45], [1.83, 1.47, 2.04]]
    assert_allclose(fitted.table / sample, printed, atol=0.005)


def test_overlapping_margins_and_structural_zeros(rng):
    seed = rng.random((3, 4, 5)) * (rng.random((3, 4, 5)) > 0.1)
    truth = seed * rng.uniform(1, 9, seed.shape)
    margins = {(0, 1): truth.sum(2), (1, 2): truth.sum(0), (0, 2): truth.sum(1)}
    assert_allclose(maxent.fit_table(seed, margins).table, fitted_by_hand(seed, margins), rtol=1e-7)


@pytest.mark.parametrize("holes", [False, True])
def test_a_large_two_way_table(holes, rng):
    seed = np.exp(-(np.subtract.outer(rng.random(300), rng.random(700)) ** 2) / 0.01)
    seed *= rng.random(seed.shape) > 0.3 * holes
    truth = seed * rng.uniform(1, 5, (300, 1)) * rng.uniform(1, 5, 700)
    truth[:holes] = 0
    assert_allclose(
        maxent.fit_table(seed, {0: truth.sum(1), 1: truth.sum(0)}).table, truth, rtol=1e-5
    )


def test_labelled_tables_keep_their_labels():
    seed = pd.DataFrame(
        [[1, 1], [0, 1]], pd.Index(["a", "b"], name="r"), pd.Index(["u", "v"], name="c")
    )
    margins = {"r": pd.Series({"b": 3, "a": 7}), "c": {"v": 6, "u": 4}}
    wanted = seed * [4.0, 3.0]
    pd.testing.assert_frame_equal(maxent.fit_table(seed, margins).table, wanted)
    pd.testing.assert_series_equal(maxent.fit_table(seed.stack(), margins).table, wanted.stack())
    edge = maxent.fit_table(seed, {0: [4, 6], 1: [4, 6]})
    assert edge.solution.status == "boundary" and edge.table.loc["a", "v"] == 0
    with pytest.raises(maxent.InfeasibleError):
        maxent.fit_table(seed, {0: [3, 7], 1: [4, 6]})


def test_whole_numbers_can_name_columns(survey):
    raked = maxent.rake(survey.set_axis(range(6), axis=1), {0: SEX}, weights=4)
    assert raked.mean(5) == maxent.rake(survey, {"sex": SEX}, weights="design").mean("spend")


@pytest.mark.parametrize(
    "design",
    [{"replicates": ["design"], "scale": 1}, {"replicates": ["design", "age"]}, {"scale": 1}],
)
def test_replicates_that_give_no_variance_are_refused(survey, design):
    with pytest.raises(maxent.ProblemError, match="replicates"):
        maxent.rake(survey, {"sex": SEX}).mean("spend", **design)


@pytest.mark.parametrize("estimand", ["ATT", "ATC", "ATE"])
@pytest.mark.parametrize("constant", [0.3, 2020, "a"])
def test_a_constant_covariate_changes_nothing(constant, estimand, rng):
    frame = pd.DataFrame({"t": rng.random(300) < 0.4, "x": rng.normal(size=300), "c": constant})
    options = {"estimand": estimand, "weights": rng.uniform(0.5, 2, 300)}
    found = maxent.balance(frame, "t", ["c", "x"], **options)
    assert_allclose(found.weights, maxent.balance(frame, "t", "x", **options).weights, rtol=1e-9)
    assert found.effect("x").value == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("kind", ["means", "totals"])
def test_numeric_targets_can_be_a_series(survey, kind):
    target = 45 * (len(survey) if kind == "totals" else 1)
    raked = maxent.rake(survey, {}, population=len(survey), **{kind: pd.Series({"age": target})})
    assert np.average(survey.age, weights=raked.weights) == pytest.approx(45)
