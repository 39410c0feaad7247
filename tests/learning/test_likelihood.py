"""Fitting to data, and families of a user's own."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import maxent
from maxent import Integers, Interval
from maxent import families as f


def test_weights_count_observations():
    counted = maxent.fit(
        pd.DataFrame({"k": [0, 1, 4], "n": [3, 2, 1]}), "x", support=Integers(0), weights="n"
    )
    listed = maxent.fit([0, 0, 0, 1, 1, 4], "x", support=Integers(0))
    assert_allclose(counted.to_frame(), listed.to_frame())
    assert counted.aic == pytest.approx(listed.aic)


@pytest.mark.parametrize(
    ("data", "support"),
    [
        ([1, -2], Interval(0)),
        ([1, 2.5], Integers(0)),
        ([1, 9], range(3)),
        ([1, np.nan], Interval(0)),
    ],
)
def test_data_outside_the_support_are_refused(data, support):
    with pytest.raises(maxent.ProblemError, match=r"1 of 2 observations .* in row 1"):
        maxent.fit(data, "x", support=support)


def test_your_own_family_has_the_same_interface():
    gamma = f.Gamma(2.5, 3)
    own = f.Family(Interval(0), ["x", np.log]).with_mean(gamma.mean_parameters)
    for name in ("eta", "log_partition", "mean_parameters", "covariance", "entropy"):
        assert_allclose(getattr(own, name), getattr(gamma, name), rtol=1e-9)
    assert own.kl(own.with_natural([-1, 1])) == pytest.approx(gamma.kl(f.Gamma(2, 1)))


def test_far_from_zero_digits_are_kept_or_the_fit_is_refused(rng):
    assert f.Normal(1e8, 1).kl(f.Normal(1e8 + 1, 1)) == pytest.approx(0.5)
    x = 1e6 + rng.normal(size=200)
    with pytest.raises(maxent.ProblemError, match=r"Write \(x - 1000000\)"):
        maxent.fit(x, ["x^2", "x^4"], support=Interval(0))
    centred = maxent.fit(x, ["x - 1e6", "(x - 1e6)^2"], support=Interval())
    assert centred.family.sigma == pytest.approx(x.std())


@pytest.mark.parametrize("data", [[], range(0), [[1, 2], [3]]], ids=str)
def test_data_that_are_no_table_are_refused(data):
    with pytest.raises(maxent.ProblemError):
        maxent.fit(data, "x", support=Interval(0))


def test_labelled_rows_go_by_label():
    rows = [pd.Series({"j": 0, "i": 1}), pd.Series({"j": 1, "i": 2})]
    fit = maxent.fit(rows, ["i", "j"], support={"i": range(3), "j": range(3)})
    assert_allclose(fit.to_frame()["sample mean"], [1.5, 0.5])
