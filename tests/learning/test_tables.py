"""Choices and presences."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.discrete.conditional_models import ConditionalLogit

from maxent import Interval, NotAttainedError, ProblemError, fit, solve


@pytest.fixture
def trips(rng):
    case = np.arange(150).repeat(rng.integers(2, 5, 150))
    table = pd.DataFrame({"case": case, "cost": rng.normal(size=len(case))})
    table = table.assign(time=rng.normal(size=len(case)), mode=rng.choice(list("abc"), len(case)))
    liking = (table["mode"] == "a") - table.cost + rng.gumbel(size=len(case))
    return table.assign(chosen=liking == liking.groupby(case).transform("max")).sample(
        frac=1, random_state=0
    )


@pytest.fixture
def land(rng):
    return pd.DataFrame({"heat": rng.normal(size=800), "rain": rng.uniform(0, 9, 800)})


@pytest.fixture
def seen(land):
    return land.sample(150, weights=np.exp(-((land.heat - 0.5) ** 2)), replace=True, random_state=0)


def choices(trips, features, **options):
    return fit(trips, features, within="case", weights="chosen", **options)


def test_uneven_choices_against_statsmodels(trips):
    ours = choices(trips, ["cost", "time"])
    peer = ConditionalLogit(trips.chosen * 1.0, trips[["cost", "time"]], groups=trips.case)
    peer = peer.fit(method="newton", disp=0)
    assert_allclose(ours.eta, peer.params, rtol=1e-7)
    assert_allclose(ours.standard_errors, peer.bse, rtol=1e-4)
    assert ours.bic == pytest.approx(2 * np.log(150) - 2 * peer.llf)
    assert_allclose(ours.predict(trips).groupby(trips.case).sum(), 1)


def test_counts_are_repeated_cases(trips):
    twice = pd.concat([trips, trips[trips.case < 40].assign(case=lambda t: t.case + 1000)])
    counted = trips.assign(chosen=trips.chosen * np.where(trips.case < 40, 2, 1))
    one, other = (choices(table, ["cost", "mode"]) for table in (twice, counted))
    assert_allclose(one.to_frame(), other.to_frame(), atol=1e-12)


def test_the_likelihood_ratio(trips):
    small, large = choices(trips, "cost"), choices(trips, ["cost", "mode"])
    statistic = 2 * (large.log_likelihood - small.log_likelihood)
    assert_allclose(small.likelihood_ratio(large), (statistic, 2, stats.chi2.sf(statistic, 2)))
    with pytest.raises(ProblemError, match="not nested"):
        choices(trips, "time").likelihood_ratio(large)
    with pytest.raises(ProblemError, match="penalty"):
        small.likelihood_ratio(choices(trips, ["cost", "time"], l2=1))


def test_a_mode_that_nobody_chose_is_named(trips):
    walks = trips[trips.chosen & (trips.case < 9)].assign(mode="walk", chosen=False)
    ours = choices(pd.concat([trips, walks], ignore_index=True), ["cost", "mode"])
    assert ours.eta[np.isinf(ours.eta)].to_dict() == {"mode == 'walk'": -np.inf}
    assert ours.eta["cost"] == pytest.approx(choices(trips, ["cost", "mode"]).eta["cost"])


def test_new_rows_that_cannot_be_predicted(trips):
    ours = choices(trips, ["cost", "mode"])
    with pytest.raises(ProblemError, match=r"'tram'.* has not seen"):
        ours.predict(trips.assign(mode="tram"))
    for column in ("cost", "case"):
        with pytest.raises(ProblemError, match=f"no column '{column}'"):
            ours.predict(trips.drop(columns=column))


@pytest.mark.parametrize(("l1", "l2"), [(0, 0), (12, 0), (0, 30), (12, 30)])
def test_presences_meet_the_penalised_optimality_conditions(land, seen, l1, l2):
    ours = fit(seen, ["heat", "heat^2", "rain / 9"], support=land, l1=l1, l2=l2)
    eta = ours.eta.to_numpy()
    there, everywhere = (np.c_[t.heat, t.heat**2, t.rain / 9] for t in (seen, land))
    p = special.softmax(everywhere @ eta)
    pull = there.sum(axis=0) - 150 * p @ everywhere - l2 * eta
    assert_allclose(pull[eta != 0], l1 * np.sign(eta[eta != 0]), atol=1e-8)
    assert (abs(pull[eta == 0]) <= l1).all() and (eta[2] == 0) == bool(l1)
    assert_allclose(ours.predict(land), p)
    assert ours.log_likelihood == pytest.approx(np.log(ours.predict(seen)).sum())


def test_hinges_keep_the_background_s_knots(land, seen):
    ours = fit(seen, ["hinges(heat, 4)", "thresholds(rain, 2)"], support=land, l1=1)
    assert len(ours.eta) == 10 and ours.eta.index[-2] == "rain > 3"
    assert_allclose(ours.predict(land[:3]), ours.solution.p[:3])
    with pytest.raises(ProblemError, match="could be one feature"):
        fit(seen, "hinge(heat, 4)", support=land)


def test_presences_beyond_the_background(land):
    with pytest.raises(NotAttainedError, match="Add the presences"):
        fit(land[:5].assign(rain=12), "rain", support=land)


def test_a_path_is_its_fits_and_chooses_by_held_out_likelihood(land, seen):
    features = ["heat", "heat^2", "hinges(rain, 5)"]
    path = fit(seen, features, support=land, l1=1).path(folds=4)
    assert path.table["nonzero"].iloc[0] == 0 < path.table["nonzero"].iloc[1]
    alone = fit(seen, features, support=land, l1=path.penalty)
    assert_allclose(path.best.solution.p, alone.solution.p, rtol=1e-7)
    assert path.table.index[0] > path.penalty > path.table.index[-1]
    assert path.plot().axes[0].get_xlabel() == "l1"


def test_leaving_one_out_is_what_it_says(rng):
    x = rng.exponential(2, 6)
    path = fit(x, "x", support=Interval(0)).path(l2=[0], folds=6)
    held = [stats.expon.logpdf(x[at], scale=np.delete(x, at).mean()) for at in range(6)]
    assert path.table["held_out"].item() == pytest.approx(np.mean(held))


@pytest.mark.parametrize("options", [{"l1": -1}, {"l2": "big"}, {"l1": [1, 2, 3]}])
def test_a_bad_penalty(trips, options):
    with pytest.raises(ProblemError, match="from 0 up"):
        choices(trips, ["cost", "time"], **options)


def test_a_group_that_the_prior_excludes_has_no_probability():
    table = pd.DataFrame({"g": list("aabbcc"), "x": [0, 1] * 3, "h": [1, 1, 0, 0, 1, 1]})
    found = solve(table, "E[x] == 0.3", prior="h", within="g")
    assert_allclose(found.pmf(table), [0.35, 0.15, 0, 0, 0.35, 0.15])
