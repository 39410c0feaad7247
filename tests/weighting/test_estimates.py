import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from pytest import approx  # noqa: PT013

import maxent
from maxent import rake

SEX, REGION = {"F": 0.5, "M": 0.5}, {"North": 4000, "South": 3500, "NA": 2500}
SIZES = {"F": 4000, "M": 6000}
WAYS = {
    "counts": {"margins": {"sex": SEX, "region": REGION}, "means": {"age": 52}},
    "shares": {"margins": {"sex": SEX}, "means": {"age": 52}},
    "free": {"margins": {"sex": SEX}, "totals": {"age": 20_000}},
    "free, capped": {
        "margins": {"sex": SEX},
        "totals": {"age": 20_000},
        "ratio_bounds": (0.9, 1.5),
    },
    "capped": {"margins": {"region": REGION}, "means": {"age": 52}, "ratio_bounds": (0.6, 1.4)},
    "capped shares": {"margins": {"sex": SEX}, "means": {"age": 52}, "ratio_bounds": (0.7, 1.4)},
    "bounded": {"margins": {"region": REGION}, "means": {"age": 52}, "weight_bounds": (20, 50)},
    "bounded shares": {"margins": {"sex": SEX}, "weight_bounds": (0.7, 1.9)},
    "groups": {"margins": {"region": dict.fromkeys(REGION, 1 / 3)}, "by": "sex"},
    "sized groups": {"means": {"age": 50}, "by": "sex", "population": SIZES},
    "groups of one population": {"means": {"age": 50}, "by": "sex", "population": 5000},
    "gaps": {"margins": {"gappy": SEX}, "means": {"sparse": 50}, "missing": "keep"},
    "a free level": {"margins": {"region": {"North": 0.5, "South": None, "NA": None}}},
    "households": {"margins": {"sex": SEX}, "same_within": "home"},
}
STATISTICS = {
    "E[spend | age > 40] / E[spend]": lambda f, w: (
        np.average(f.spend, weights=w * (f.age > 40)) / np.average(f.spend, weights=w)
    ),
    "log(Std[spend]) - Corr[age, spend]^2": lambda f, w: (
        np.log((c := np.cov(f.age, f.spend, aweights=w, ddof=0))[1, 1]) / 2
        - c[0, 1] ** 2 / c[0, 0] / c[1, 1]
    ),
    "E[(spend - E[spend])^3]": lambda f, w: np.average(
        (f.spend - np.average(f.spend, weights=w)) ** 3, weights=w
    ),
}


@pytest.fixture
def sample(survey):
    return survey.assign(
        gappy=survey.sex.mask(survey.index % 9 == 0),
        sparse=survey.age.mask(survey.index % 7 == 0),
        home=survey.town * 10 + survey.index % 10,
        stratum=survey.town % 3,
    )


def nudged_error(sample, raked, statistic, step=1e-6):
    """From the change in the statistic as each town counts a little more, or a little less."""
    towns = np.eye(12)[sample.town]
    both = [
        raked.replicate(sample.design.to_numpy()[:, None] * (1 + s * towns)) for s in (step, -step)
    ]
    up, down = (np.array([statistic(sample, w[town]) for town in w]) for w in both)
    return np.sqrt(12) * np.std((up - down) / (2 * step), ddof=1)


@pytest.mark.parametrize("way", WAYS)
def test_linearisation_is_the_derivative_of_the_whole_estimator(sample, way):
    raked = rake(sample, weights="design", cluster="town", **WAYS[way])
    wanted = nudged_error(sample, raked, lambda frame, weights: frame.spend @ weights)
    assert raked.total("spend").standard_error == approx(wanted, rel=1e-5)
    for text, statistic in STATISTICS.items():
        wanted = statistic(sample, raked.weights), nudged_error(sample, raked, statistic)
        assert raked.estimate(text) == approx(wanted, rel=1e-5)


@pytest.mark.parametrize("way", [way for way in WAYS if "bounded" not in way])
def test_a_replicate_is_the_sample_raked_afresh(sample, way):
    start = sample.design * np.where(sample.town == 3, 1.1, 1)
    raked = rake(sample, weights="design", **WAYS[way])
    assert_allclose(
        raked.replicate(start.to_frame()).iloc[:, 0],
        rake(sample, weights=start, **WAYS[way]).weights,
        1e-7,
    )


def test_a_row_that_counts_twice_may_carry_twice_the_bound(sample):
    twice = pd.concat([sample, sample[sample.town == 3]], ignore_index=True)
    start = (sample.design * np.where(sample.town == 3, 2, 1)).to_frame()
    found = rake(sample, weights="design", **WAYS["bounded"]).replicate(start).iloc[:, 0]
    wanted = rake(twice, weights="design", **WAYS["bounded"]).weights
    assert_allclose(found.groupby(sample.town).sum(), wanted.groupby(twice.town).sum(), 1e-7)


def test_an_estimated_size_counts_in_a_total_and_a_known_one_does_not(sample):
    totals = (sample.design * sample.spend).groupby(sample.town).sum()
    plain = rake(sample, weights="design", cluster="town")
    for method in ("linearisation", "greg", "jackknife"):
        assert plain.total("spend", method=method) == approx((totals.sum(), 12**0.5 * totals.std()))
    known = rake(sample, weights="design", cluster="town", population=5000)
    assert known.total("spend") == approx([5000 * figure for figure in plain.mean("spend")])


def test_greg_regresses_with_the_design_weights(sample):
    raked = rake(sample, means={"age": 58}, weights="design", population=1000)
    line = np.polyfit(sample.age, sample.spend, 1, w=sample.design**0.5)
    parts = raked.weights * (sample.spend - np.polyval(line, sample.age))
    assert raked.total("spend", method="greg").standard_error == approx(300**0.5 * parts.std())


def test_two_stages_have_the_textbook_variance_by_every_method(sample):
    sample["drawn"] = sample.groupby("town").sex.transform("size")
    sample["size"] = 2 * sample.drawn + sample.town
    sample["w"] = 20 / 12 * sample["size"] / sample.drawn
    by_town = sample.groupby("town")
    sizes, drawn = by_town["size"].first(), by_town.size()
    between = 20**2 * (1 - 12 / 20) * (sizes * by_town.spend.mean()).var() / 12
    inside = 20 / 12 * (sizes**2 * (1 - drawn / sizes) * by_town.spend.var() / drawn).sum()
    for fpc in ([20, "size"], [0.6, "drawn / size"]):
        raked = rake(sample, weights="w", cluster="town", fpc=fpc)
        for method, accuracy in (("linearisation", 1e-9), ("jackknife", 1e-9), ("bootstrap", 0.06)):
            found = raked.total(
                "spend", method=method, replicates=2000 if accuracy > 0.01 else None
            )
            assert found.standard_error == approx((between + inside) ** 0.5, rel=accuracy)
            assert found.degrees_of_freedom == 11


def test_lonely_clusters(sample):
    sample["stratum"] = np.where(sample.town == 0, 9, sample.stratum)
    totals = sample.groupby(["stratum", "town"]).spend.sum()
    rest = (totals.groupby("stratum").var() * totals.groupby("stratum").size()).sum()
    wanted = {
        "certainty": rest,
        "average": rest * 4 / 3,
        "adjust": rest + (totals[9, 0] - totals.mean()) ** 2,
    }
    raked = rake(sample, cluster="town", strata="stratum")
    for lonely, variance in wanted.items():
        assert raked.total("spend", lonely=lonely).standard_error == approx(variance**0.5)
        for method in ("jackknife", "bootstrap"):
            assert raked.total("spend", lonely=lonely, method=method).standard_error == approx(
                variance**0.5, rel=0.1
            )
    with pytest.raises(maxent.ProblemError, match=r"one cluster.*9.*lonely="):
        raked.mean("spend")


def test_subgroups_keep_the_whole_design(sample):
    raked = rake(sample, {"region": REGION}, weights="design", cluster="town", strata="stratum")
    table = raked.mean("sparse", by=["sex", "region"], missing="omit")
    assert list(table) == ["value", "standard_error", "lower", "upper", "n"]
    assert table.index.is_monotonic_increasing and table.n.sum() == sample["sparse"].count()
    one = raked.mean("sparse", where="sex == 'M' and region == 'NA'", missing="omit")
    assert table.loc["M", "NA"].tolist() == approx([*one, *one.interval(), one.n])
    assert one == approx(
        raked.estimate("E[sparse | sex == 'M' and region == 'NA']", missing="omit")
    )
    assert one.interval(0.9) == approx(scipy.stats.t.interval(0.9, 12 - 3, *one))
    assert raked.total("spend", by="sex").value.sum() == approx(raked.total("spend").value)
    with pytest.raises(maxent.ProblemError, match='missing="omit"'):
        raked.mean("sparse")
    assert raked.mean("sparse", where="sparse > 0", missing="omit").n == 257


def test_shares_get_intervals_that_stay_between_0_and_1(sample):
    sample["rare"] = np.where(sample.index == sample.index[sample.sex == "F"][0], "yes", "no")
    raked = rake(sample)
    table = raked.proportions("rare", by="sex")
    assert_allclose(table.value.groupby("sex").sum(), 1)
    share, error, lower, _, _ = table.loc["F", "yes"]
    reach = scipy.stats.t.ppf(0.975, 299) * error / (share * (1 - share))
    assert scipy.special.logit(lower) == approx(scipy.special.logit(share) - reach)
    none = scipy.stats.binomtest(0, (sample.sex == "M").sum()).proportion_ci()
    assert table.loc[("M", "yes"), ["lower", "upper"]].tolist() == approx(list(none))
    assert pickle.loads(pickle.dumps(raked.estimate("P[rare == 'yes']"))).interval()[0] > 0


def test_a_quantile_has_its_large_sample_error_by_every_method(rng):
    frame = pd.DataFrame({"y": rng.normal(size=20_000), "town": rng.integers(0, 200, 20_000)})
    raked, wanted = (
        rake(frame, cluster="town"),
        (0.9 * 0.1 / 20_000) ** 0.5 / scipy.stats.norm.pdf(1.28155),
    )
    for method in ("linearisation", "jackknife"):
        found = raked.estimate("Quantile[y, 0.9]", method=method)
        assert found.value == np.quantile(frame.y, 0.9, method="inverted_cdf")
        assert found.standard_error == approx(wanted, rel=0.15)
        assert np.isin(found.interval(), frame.y).all()
    # Whatever the sample, half of it lies below its own median.
    assert raked.estimate("P[y <= Quantile[y, 0.5]]").standard_error < 0.2 * 0.5 / 20_000**0.5


def test_a_mean_within_one_cluster_has_no_standard_error(sample):
    raked = rake(sample, {"sex": SEX}, cluster="town")
    for method in ("linearisation", "jackknife"):
        found = raked.mean("spend", where="town == 4", method=method)
        assert np.isnan(found.standard_error) and "one cluster" in repr(found)


def test_a_replicate_that_cannot_meet_the_targets_is_kept_and_named(sample):
    sample["kind"] = np.where((sample.town == 5) & (sample.age > 60), "rare", "usual")
    raked = rake(sample, {"kind": {"rare": 300, "usual": 9700}, "sex": SEX}, cluster="town")
    found, replicates = raked.mean("spend", method="jackknife"), raked.replicate_weights()
    assert "Replicate 6 cannot meet the targets" in repr(found)
    assert found.standard_error == approx(raked.mean("spend").standard_error, rel=0.2)
    assert_allclose(replicates.weights[sample.sex == "F"].sum(), 5000, rtol=1e-3)
    with pytest.raises(maxent.InfeasibleError, match="In replicate a"):
        raked.replicate(pd.DataFrame({"a": sample.town != 5}))


@pytest.mark.parametrize("method", ["jackknife", "bootstrap"])
def test_replicate_weights_carry_the_variance_to_other_software(sample, method):
    raked = rake(
        sample, {"region": REGION}, weights="design", cluster="town", strata="stratum", fpc=9
    )
    replicates = raked.replicate_weights(method)
    totals = sample.spend @ replicates.weights
    wanted = np.sqrt(replicates.scale @ (totals - totals.mean()) ** 2)
    assert raked.total("spend", method=method).standard_error == approx(wanted)
    assert_allclose(replicates.weights[sample.region == "NA"].sum(), 2500)


def test_factors_and_weights_are_not_taken_for_each_other(sample):
    sample["design"] *= 30
    raked = rake(sample, {"sex": SEX}, weights="design")
    factors = pd.DataFrame((1 - np.eye(12)[sample.town]) * 12 / 11)
    weights, jackknife = (
        factors.mul(sample.design, axis=0),
        raked.total("spend", cluster="town", method="jackknife"),
    )
    assert raked.total("spend", replicate_factors=factors, scale=11 / 12) == approx(jackknife)
    assert raked.total("spend", replicates=weights, scale=11 / 12).degrees_of_freedom == 11
    with pytest.raises(maxent.ProblemError, match="replicate_factors="):
        raked.mean("spend", replicates=factors, scale=1)
    with pytest.raises(maxent.ProblemError, match="look like whole weights"):
        raked.mean("spend", replicate_factors=weights, scale=1)


def test_a_reference_brings_its_own_error(sample, rng):
    reference = pd.DataFrame({"age": rng.normal(50, 15, 200), "sex": rng.choice(["F", "M"], 200)})
    reference["block"] = np.arange(200) // 4
    source = rake(reference, cluster="block")
    raked = rake(sample, reference=source, on=["age", "sex"], cluster="town")
    for method in ("linearisation", "jackknife"):
        assert raked.mean("age", method=method) == approx(source.mean("age"), rel=1e-6)
        found = raked.proportions("sex", method=method)
        assert_allclose(found.iloc[:, :4], source.proportions("sex").iloc[:, :4], rtol=1e-6)
    with pytest.raises(maxent.ProblemError, match="reference has a column design too"):
        rake(sample, reference=sample, on="sex", weights="design")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clusters": "town"}, "Did you mean 'cluster'"),
        ({"cluster": "sex"}, "State the design once"),
        ({"method": "jacknife"}, "Did you mean 'jackknife'"),
        ({"where": "age"}, "needs a condition"),
        ({"where": "age > 200"}, "No row is left"),
        ({"by": "gappy"}, "gappy is missing"),
        ({"fpc": 5}, "no smaller than the number sampled"),
        ({"strata": ["sex", "region"]}, "one for each stage"),
        ({"method": "bootstrap", "replicates": 1}, "2 to 5,000"),
    ],
)
def test_what_an_estimate_refuses(sample, options, message):
    with pytest.raises(maxent.ProblemError, match=message):
        rake(sample, cluster="town").mean("spend", **options)


def test_a_replicate_does_not_meet_a_target_by_leaving_out_those_who_answered(sample):
    sample["kind"] = pd.Series(np.where(sample.town == 5, "rare", "usual")).mask(
        sample.gappy.isna()
    )
    raked = rake(sample, {"kind": {"rare": 0.1, "usual": 0.9}}, cluster="town", missing="keep")
    found = raked.mean("spend", replicates=raked.replicate_weights())
    assert (
        found.standard_error == approx(raked.mean("spend").standard_error, rel=0.2) and found.notes
    )


def test_a_reference_moves_only_those_who_answered(sample):
    source = rake(sample[:100].assign(sparse=sample.age))
    raked = rake(sample, reference=source, on="sparse", missing="keep", cluster="town")
    for method in ("linearisation", "jackknife"):
        assert raked.mean("sparse", missing="omit", method=method) == approx(
            source.mean("age"), rel=1e-3
        )


def test_shape_and_tail_are_estimated_as_their_definitions(survey):
    raked = maxent.rake(survey, {"sex": {"F": 0.5, "M": 0.5}})
    for moment in ("Skew[spend]", "Kurt[spend]", "CVaR[spend, 0.2]"):
        estimate = raked.estimate(moment)
        assert estimate.value == pytest.approx(raked.solution.expect(moment))
        assert 0 < estimate.standard_error < abs(estimate.value) / 2
