import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx  # noqa: PT013

import maxent
from maxent import rake, rake_many
from maxent.solvers.batch import Batch

SEX = {"F": 0.5, "M": 0.5}
CELLS = pd.DataFrame(
    [[1000, 2000, 1500], [2500, 1200, 1800]],
    pd.Index(["F", "M"], name="sex"),
    pd.Index(["South", "NA", "North"], name="region"),
)


def sums(raked, *columns):
    return raked.weights.groupby(list(columns)).sum()


def test_groups_meet_their_own_targets_and_join_into_one_solution(survey):
    means = {"age": {"F": 45, "M": 52}}
    raked = rake(
        survey, {"region": CELLS}, by="sex", means=means, weights="design", ratio_bounds=(0.3, 3)
    )
    for sex, rows in survey.groupby("sex"):
        alone = rake(
            rows,
            {"region": CELLS.loc[sex]},
            means={"age": means["age"][sex]},
            weights="design",
            ratio_bounds=(0.3, 3),
        )
        assert_allclose(raked.weights[rows.index], alone.weights)
    assert_allclose(raked.solution.p * 10_000, raked.weights)
    assert raked.targets.loc["region == 'NA' | sex == 'M'", "after"] == approx(1200)
    shares = rake(survey, {"region": CELLS.div(CELLS.sum(axis=1), axis=0)}, by="sex")
    assert sums(shares, survey.sex).to_dict() == approx(survey.sex.value_counts().to_dict())


@pytest.mark.parametrize("unit", [1, 100])
@pytest.mark.parametrize("axis", [0, 1])
def test_shares_within_groups_are_sent_to_by(survey, axis, unit):
    shares = (unit * CELLS.div(CELLS.sum(axis=axis), axis=1 - axis)).round(3)
    with pytest.raises(maxent.ProblemError, match=f"by='{['region', 'sex'][axis]}'"):
        rake(survey, {("sex", "region"): shares})


def test_counts_shares_and_the_population(survey):
    assert rake(survey, {"sex": {"F": 1, "M": 0}}).population == 1
    assert rake(survey, {"sex": {"F": 1, "M": 0}, "region": CELLS.sum()}).population == 10_000
    assert rake(survey, {"sex": {"F": "100%", "M": "0%"}}).population == 300
    percentages = {"sex": {"F": 51, "M": 49}}
    assert sums(rake(survey, percentages, population=2000), survey.sex).tolist() == approx(
        [1020, 980]
    )
    for ask in (
        lambda: rake(survey, percentages).total("age"),
        lambda: rake(survey, percentages, totals={"age": 4500}),
    ):
        with pytest.raises(maxent.ProblemError, match="population="):
            ask()


@pytest.mark.parametrize("scale", [1e-6, 1, 1e9])
def test_totals_alone_need_no_constant(scale):
    x = np.array([1.0, 2, 3])
    weights = rake(pd.DataFrame({"x": x}), totals={"x": 12 * scale}).weights
    assert weights @ x == approx(12 * scale)
    assert_allclose(weights, weights[0] ** x, rtol=1e-7)


def test_targets_hold_among_those_who_answered(survey):
    survey["said"], survey["years"] = (
        survey.sex.mask(survey.town == 0),
        survey.age.mask(survey.town < 2),
    )
    raked = rake(survey, {"said": {"F": 300, "M": 700}}, means={"years": 50}, missing="keep")
    assert sums(raked, survey.said)["F"] / sums(raked, survey.said).sum() == approx(0.3)
    assert raked.mean("years", missing="omit") == approx((50, 0), abs=1e-8)
    assert raked.population == 1000 and np.ptp(raked.weights[survey.town == 0]) == 0


def test_free_levels_share_what_is_left(survey):
    raked = rake(survey, {"region": {"North": 500, "South": None, "NA": None}}, population=2000)
    assert sums(raked, survey.region)["North"] == approx(500)
    assert raked.weights[survey.region != "North"].std() == approx(0, abs=1e-9)
    with pytest.raises(maxent.ProblemError, match=r"leaves nothing for 'NA'.*missing=\"keep\""):
        rake(survey, {"region": {"North": 0.5, "South": 0.5, "NA": None}})


@pytest.mark.parametrize(
    "bands",
    [
        ["18-34", "35-64", "65+"],
        ["Under 35", "35 to 64 years", "65 and over"],
        ["<35", "[35, 65)", ">=65"],
        ["≤ 34", "35–64", "over 64"],
        list(pd.IntervalIndex.from_breaks([0, 34, 64, 99])),
    ],
)
def test_bands(bands):
    frame = pd.DataFrame({"age": [18, 34, 35, 64, 65]})
    weights = rake(frame, {"age": dict(zip(bands, [30, 50, 40], strict=True))}).weights
    assert weights.tolist() == approx([15, 15, 25, 25, 40])


@pytest.mark.parametrize(
    ("bands", "message"),
    [(["18-35", "35+"], "35.0 is in both"), (["18-34", "35+"], "no band: 34.5")],
)
def test_a_value_in_two_bands_or_between_them_is_refused(bands, message):
    with pytest.raises(maxent.ProblemError, match=message):
        rake(pd.DataFrame({"age": [18, 34.5, 35]}), {"age": dict.fromkeys(bands, 0.5)})


def test_bounds_on_the_weights_agree_with_cvxpy(survey):
    import cvxpy as cp

    raked = rake(
        survey, {"region": CELLS.sum()}, means={"age": 52}, weights="design", weight_bounds=(20, 50)
    )
    w, regions = cp.Variable(300), pd.get_dummies(survey.region)[CELLS.columns].to_numpy(float)
    constraints = [
        w @ regions == CELLS.sum() / 30,
        w @ (survey.age - 52) == 0,
        w >= 20 / 30,
        w <= 50 / 30,
    ]
    cp.Problem(cp.Minimize(cp.sum(cp.rel_entr(w, survey.design))), constraints).solve()
    assert_allclose(raked.weights, 30 * w.value, rtol=1e-3)
    assert (raked.weights.min(), raked.weights.max()) == approx((20, 50))


def test_a_household_has_one_weight(survey):
    survey["home"] = survey.index // 3
    raked = rake(survey, {"sex": SEX}, means={"age": 50}, weights="design", same_within="home")
    assert (raked.weights.groupby(survey.home).nunique() == 1).all() and "differ" in raked.notes[0]
    assert (raked.mean("sex == 'F'").value, raked.mean("age").value) == approx((0.5, 50))
    assert raked.mean("spend").degrees_of_freedom == 99


def test_a_long_table_and_a_crosstab_with_its_totals(survey):
    long = pd.DataFrame(
        [("Sex", "F", "45%"), (None, "M", "55%"), ("age", "mean", 50)],
        columns=["Variable", "level", "target"],
    )
    assert_allclose(
        rake(survey, long).weights,
        rake(survey, {"sex": {"F": 0.45, "M": 0.55}}, means={"age": 50}).weights,
    )
    crosstab = pd.crosstab(survey.sex, survey.region, survey.spend, aggfunc="sum", margins=True)
    for margins in (crosstab, {("sex", "region"): crosstab}):
        assert_allclose(
            sums(rake(survey, margins), survey.sex, survey.region).unstack(), crosstab.iloc[:2, :3]
        )


def test_overlapping_margins_that_differ_by_rounding(survey, rng):
    raked = rake(survey, {("sex", "region"): CELLS, "sex": {"F": 4501, "M": 5499}})
    assert sums(raked, survey.sex).tolist() == approx([4501, 5499]) and "rounding" in raked.notes[0]
    with pytest.raises(maxent.InfeasibleError, match="sex == "):
        rake(survey, {("sex", "region"): CELLS, "sex": {"F": 4520, "M": 5480}})
    truth = rng.uniform(5, 50, (4, 5, 6))
    margins = {
        pair: truth.sum(3 - sum(pair)).round() for pair in itertools.combinations(range(3), 2)
    }
    assert abs(maxent.fit_table(truth, margins).table - truth).max() < 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"means": {"age": 90}}, "make the mean of age 90: it is at most 79"),
        (
            {"totals": {"age": 90_000}, "population": 1000},
            "the total of age 90,000: it is at most 79000",
        ),
        ({"totals": {"age": -5}}, "the total of age -5"),
        (
            {"margins": {"sex": SEX}, "ratio_bounds": (0, 1.05)},
            "within ratio_bounds.*share with sex.*would work",
        ),
        ({"margins": {"sex": SEX}, "weight_bounds": (2, 3)}, "must add up to 300"),
        ({"margins": {"sex": SEX}, "weight_bounds": (0.95, 3)}, "within weight_bounds"),
        ({"means": {"age": {"F": 40, "M": 99}}, "by": "sex"}, "Where sex == 'M': No weights"),
    ],
)
def test_refusals_are_in_the_words_that_stated_the_targets(survey, options, message):
    with pytest.raises(maxent.InfeasibleError, match=message) as caught:
        rake(survey, **options)
    assert "E[" not in str(caught.value) and "P[" not in str(caught.value)


def test_totals_by_position_follow_sorted_levels_unless_the_seed_has_its_own_order():
    seed = (
        pd.DataFrame({"zone": list("AABBB"), "age": [2, 3, 1, 2, 3]})
        .groupby(["zone", "age"])
        .size()
    )
    assert maxent.fit_table(seed, {"age": [20, 30, 50]}).table.groupby(
        "age"
    ).sum().tolist() == approx([20, 30, 50])
    with pytest.raises(maxent.ProblemError, match=r"seed's order .* or the sorted one"):
        maxent.fit_table(CELLS.stack(), {"region": [20, 30, 50]})


@pytest.fixture
def zones(survey, rng):
    survey["band"] = survey.age // 20
    people = rng.multinomial([1, 2, 0, 7, 30, 500, 5000], np.full(300, 1 / 300))
    dummies = {name: pd.get_dummies(survey[name]) for name in ("sex", "region", "band", "town")}
    return {name: pd.DataFrame(people, list("abcdefg")) @ own for name, own in dummies.items()}


def test_each_zone_is_raked_as_it_would_be_alone(survey, zones):
    zones["sex"].loc["e"] += [3, 0]
    zones["region"] = zones["region"].iloc[::-1].assign(Abroad=0)
    zones["region"].loc["d"] = [0, 0, 0, 7]
    found = rake_many(survey, zones, weights="design")
    assert found.status.tolist() == [
        "boundary",
        "boundary",
        "empty",
        "infeasible",
        "bad_input",
        "optimal",
        "optimal",
    ]
    assert "region == 'Abroad'" in str(found.errors["d"]) and "more than rounding" in str(
        found.errors["e"]
    )
    assert not found.weights["c"].any() and found.weights[["d", "e"]].isna().all(axis=None)
    for zone in "abfg":
        alone = rake(
            survey, {name: counts.loc[zone] for name, counts in zones.items()}, weights="design"
        )
        assert_allclose(found.weights[zone], alone.weights, rtol=1e-7)


def test_whole_weights_keep_every_margin_and_follow_the_fractions(survey, zones):
    found = rake_many(survey, zones)
    whole = found.integerise(seed=1)
    for name, counts in zones.items():
        assert whole.groupby(survey[name]).sum().T.to_numpy().tolist() == counts.to_numpy().tolist()
    assert whole.equals(found.integerise(seed=1)) and not whole.equals(found.integerise(seed=2))
    assert abs(whole - found.weights)[["f", "g"]].max(axis=None) < 1 and not whole.attrs["misses"]
    copies = rake_many(
        survey,
        {name: counts.loc[["f"] * 150].reset_index(drop=True) for name, counts in zones.items()},
    )
    assert abs(copies.integerise().mean(axis=1) - found.weights["f"]).mean() < 0.06


def test_where_no_whole_weights_keep_the_margins_the_least_miss_is_reported():
    rows = pd.DataFrame([(0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 0)], columns=list("abc"))
    whole = rake_many(rows, dict.fromkeys("abc", pd.DataFrame([[1, 1]], ["z"]))).integerise()
    assert whole["z"].sum() == 2 and whole.attrs["misses"] == {"z": 2}


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({"means": {"x": 100}}, "mean of x 100: it is at most 3"),
        ({"margins": {"x": {1: 0.5, 2: 0.2, 3: 0.2, 4: 0.1}}}, "x == 4"),
    ],
)
def test_a_target_is_not_met_by_leaving_out_everyone_who_answered(targets, message):
    frame = pd.DataFrame({"x": [1, 2, 3, None, None]})
    with pytest.raises(maxent.InfeasibleError, match=f"Among those who answered x: .*{message}"):
        rake(frame, missing="keep", **targets)
    assert rake(frame, means={"x": 2.8}, missing="keep").targets.loc["x", "before"] == approx(2)


def test_a_group_of_one_level_is_still_in_shares_and_a_group_of_nobody_has_no_weight(survey):
    survey.loc[survey.region == "NA", "sex"] = "F"
    counts = pd.crosstab(survey.region, survey.sex)
    assert_allclose(
        rake(survey, {"sex": counts.div(counts.sum(axis=1), axis=0)}, by="region").weights, 1
    )
    with pytest.raises(maxent.ProblemError, match="percentages or counts"):
        rake(survey, {"sex": 100 * counts.div(counts.sum(axis=1), axis=0)}, by="region")
    with pytest.raises(maxent.ProblemError, match="percentages or counts"):
        rake(survey, {"town": dict.fromkeys(["0-5", "6+"], 50)}, by="region", population=9000)
    counts.loc["NA"] = 0
    assert_allclose(rake(survey, {"sex": counts}, by="region").weights, survey.region != "NA")


def test_groups_go_by_the_names_of_their_axes(survey):
    survey = survey.assign(a=survey.town % 2, c=survey.age % 2)
    sizes = pd.Series(
        [100, 200, 300, 400], pd.MultiIndex.from_product([[0, 1]] * 2, names=["c", "a"])
    )
    assert sums(
        rake(survey, by=["a", "c"], population=sizes), survey.c, survey.a
    ).tolist() == approx(sizes.tolist())
    assert sums(
        rake(survey, {"c": sizes.unstack()}, by="a"), survey.c, survey.a
    ).tolist() == approx(sizes.tolist())


def test_the_groups_sizes_come_from_counts_or_from_a_margin_of_their_own(survey):
    shares = {"region": dict.fromkeys(CELLS.columns, 1 / 3)}
    for margins in ({"region": CELLS}, shares | {"sex": CELLS.sum(axis=1)}):
        raked = rake(survey, margins, by="sex", population=1000)
        assert sums(raked, survey.sex).tolist() == approx([450, 550])


def test_a_seed_with_its_totals_is_refused(survey):
    with pytest.raises(maxent.ProblemError, match="'All' adds up"):
        maxent.fit_table(pd.crosstab(survey.sex, survey.region, margins=True), {"sex": [1, 2, 3]})


def test_totals_that_only_zeros_could_meet_and_groups_without_starting_weights(survey):
    for total in (0, 9000):
        with pytest.raises(maxent.InfeasibleError):
            rake(survey, means={"town": 99}, totals={"age": total})
    start = survey.design * (survey.sex == "F")
    assert_allclose(rake(survey, by="sex", weights=start).weights, start)
    with pytest.raises(maxent.InfeasibleError, match="every starting weight is zero"):
        rake(survey, {"region": CELLS}, by="sex", weights=start)


def test_the_gate_catches_a_batch_that_lies(survey, zones, monkeypatch):
    wanted = rake_many(survey, zones).weights
    monkeypatch.setattr(
        Batch, "solve", lambda self, targets, log_h: (targets * 0 + 0.1, targets[:, 0] > -1)
    )
    assert_allclose(rake_many(survey, zones).weights, wanted, rtol=1e-7)
