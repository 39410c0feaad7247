import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import check_estimator

from maxent import Classifier, ProblemError, fit


def labelled(rng, rows, classes, columns=4):
    X = rng.normal(size=(rows, columns))
    return X, (X @ rng.normal(size=(columns, classes)) + rng.gumbel(size=(rows, classes))).argmax(1)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_s_own_checks():
    results = check_estimator(Classifier(l2=1), on_fail=None)
    assert len(results) > 50 and not [r for r in results if r["status"] == "failed"]


@pytest.mark.parametrize("classes", [2, 4])
def test_estimates_and_errors_against_statsmodels(rng, classes):
    X, y = labelled(rng, 500, classes)
    ours, peer = Classifier().fit(X, y), sm.MNLogit(y, sm.add_constant(X)).fit(disp=0)
    assert_allclose(ours.predict_proba(X), peer.predict(), atol=1e-9)
    assert_allclose(ours.fit_.standard_errors, np.append(peer.bse[1:].T, peer.bse[0]), rtol=1e-6)
    assert (ours.fit_.aic, ours.fit_.bic) == pytest.approx((peer.aic, peer.bic))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize(("rows", "classes"), [(300, 2), (300, 3), (90_000, 3)])
def test_a_weighted_ridge_against_scikit_learn(rng, form, rows, classes):
    (X, y), weights = labelled(rng, rows, classes), rng.integers(0, 4, rows)
    peer = LogisticRegression(C=1 / 3, solver="newton-cholesky", tol=1e-13).fit(X, y, weights)
    ours = Classifier(l2=3).fit(form(X), y, weights)
    assert_allclose(ours.coef_, peer.coef_, atol=1e-7)
    assert_allclose(ours.intercept_, peer.intercept_, atol=1e-7)
    assert_allclose(ours.decision_function(form(X)), peer.decision_function(X), atol=1e-6)


@pytest.mark.parametrize(("l1", "l2"), [(2, 0), (0, 1)])
def test_wide_sparse_data_meets_the_optimality_conditions(rng, l1, l2):
    X = sparse.random_array((1500, 4000), density=0.01, rng=rng, format="csr")
    y = X @ rng.normal(size=4000) + rng.logistic(size=1500) > 0
    ours = Classifier(l1=l1, l2=l2).fit(X, y)
    eta = ours.coef_[0]
    pull = X.T @ (y - ours.predict_proba(X)[:, 1]) - l2 * eta
    assert_allclose(pull[eta != 0], l1 * np.sign(eta[eta != 0]), atol=1e-6)
    assert (abs(pull[eta == 0]) <= l1 + 1e-6).all() and eta.any()


def test_a_column_far_from_zero(rng):
    X, y = labelled(rng, 300, 2)
    X = (X * 64).round()
    far = Classifier().fit(X + 1e9, y)
    assert_allclose(far.predict_proba(X + 1e9), Classifier().fit(X, y).predict_proba(X), atol=1e-9)


def test_a_column_that_gives_the_class_away_is_named_alone(rng):
    X, y = labelled(rng, 400, 2)
    ours = Classifier().fit(np.column_stack([X, 5 + y + rng.random(400)]), y)
    assert np.isinf(ours.coef_[0]).tolist() == [False] * 4 + [True]
    assert "1: x4" in repr(ours.fit_).splitlines()[2]
    assert ours.predict([[0, 0, 0, 0, 1], [0, 0, 0, 0, 9]]).tolist() == [0, 1]


@pytest.mark.parametrize("rows", [400, 40_000])
def test_the_rest_is_fitted_beside_a_level_that_separates(rng, rows):
    X, y = labelled(rng, rows, 2)
    rare = (y == 1) & (rng.random(rows) < 0.05)
    ours, rest = (
        Classifier().fit(np.column_stack([X, rare]), y),
        Classifier().fit(X[~rare], y[~rare]),
    )
    assert_allclose(ours.coef_[0], [*rest.coef_[0], np.inf], rtol=1e-7)
    assert ours.fit_.log_likelihood == pytest.approx(rest.fit_.log_likelihood)


@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_breast_cancer])
def test_classes_that_only_a_blend_separates(load):
    X, y = load(return_X_y=True)
    ours = Classifier().fit(X, y)
    assert ours.fit_.solution.status == "boundary" and ours.score(X, y) == 1


def test_nearly_separable_is_not_separable():
    ours = Classifier().fit([[0], [1], [2.000001], [2], [3], [4]], [0, 0, 0, 1, 1, 1])
    assert ours.fit_.solution.status == "optimal" and 10 < ours.coef_.item() < 20


def test_columns_of_labels_and_a_pickle_without_the_rows(rng):
    X, y = labelled(rng, 200, 3)
    table = pd.DataFrame({"size": X[:, 0], "kind": rng.choice(["p", "q"], 200)})
    ours = Classifier().fit(table, y)
    own = fit(table.assign(y=y), ["size", "kind == 'p'"], classes="y").predict(table)
    del ours.fit_
    assert_allclose(pickle.loads(pickle.dumps(ours)).predict_proba(table), own)
    with pytest.raises(ProblemError, match="has not seen"):
        ours.predict(table.assign(kind="r"))


def ratings(seed):
    """Few whole numbers, so that many rows tie on a face."""
    rng = np.random.default_rng(seed)
    rows, columns, classes = rng.choice([15, 30, 60]), rng.integers(2, 6), rng.integers(2, 6)
    X = rng.integers(1, rng.choice([4, 6]), (rows, columns)) * 1.0
    liking = (X - X.mean(0)) @ rng.normal(size=(columns, classes)) * 3
    chosen = (liking + rng.gumbel(size=(rows, classes))).argmax(1)
    return X, np.unique(chosen, return_inverse=True)[1]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", [1, 7, 50, 1068, 1333])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_separable_ratings_reach_the_supremum(seed, offset):
    X, y = ratings(seed)
    peer = LogisticRegression(C=1e8, solver="newton-cg", tol=1e-12, max_iter=2000).fit(X, y)
    ours = Classifier().fit(sparse.csr_array(X + offset) if offset else X, y)
    assert_allclose(ours.predict_proba(X + offset), peer.predict_proba(X), atol=0.01)
    assert not np.isnan(ours.intercept_).any()
    rank = np.linalg.matrix_rank(sm.add_constant(X))
    assert ours.fit_.degrees_of_freedom == rank * y.max()


def test_errors_allow_for_the_finite_part_of_an_infinite_coefficient():
    X, y = datasets.load_iris(return_X_y=True)
    peer = sm.Logit(y[y > 0] == 1, sm.add_constant(X[y > 0])).fit(disp=0)
    assert_allclose(Classifier().fit(X, y).fit_.standard_errors[:2], peer.bse[1:3], rtol=1e-7)


@pytest.mark.parametrize("rows", [200, 100_000])
def test_changing_the_rows_after_the_fit(rng, rows):
    X, y = labelled(rng, rows, 2)
    right, ours = Classifier().fit(X, y).fit_.log_likelihood, Classifier().fit(X, y)
    X *= 10
    if rows == 200:
        assert ours.fit_.log_likelihood == right
    else:
        with pytest.raises(ProblemError, match="has changed"):
            _ = ours.fit_.aic


@pytest.mark.parametrize("bands", [pd.Categorical, lambda codes: pd.cut(codes, [0, 1, 2, 3])])
def test_categories_of_numbers_are_levels(bands):
    X = pd.DataFrame({"g": bands(np.repeat([1, 2, 3], 10))})
    y = np.tile(np.arange(10), 3) < np.repeat([1, 9, 1], 10)
    assert_allclose(Classifier().fit(X, y).predict_proba(X)[::10, 1], [0.1, 0.9, 0.1])


def test_penalties_by_column_and_by_label(rng):
    X, y = labelled(rng, 300, 3, 2)
    X = pd.DataFrame(X, columns=["a", "b"])
    for l1 in ([1, 1e3], pd.Series({"b": 1e3, "a": 1})):
        assert Classifier(l1=l1).fit(X, y).coef_.any(axis=0).tolist() == [True, False]
    assert (fit(X[y == 0], ["a", "b"], support=X, l1={"b": 0, "a": 1e3}).eta != 0).tolist() == [
        False,
        True,
    ]
    with pytest.raises(ProblemError, match="needs the labels a, b"):
        Classifier(l1={"a": 1, "c": 2}).fit(X, y)


def test_features_that_are_not_expressions(rng):
    X, y = labelled(rng, 200, 2, 2)
    table = pd.DataFrame(
        {"a": X[:, 0], "b": X[:, 1], "y": y, "day": pd.date_range("2020", periods=200)}
    )
    both = fit(table, [lambda rows: rows[["a", "b"]].to_numpy()], classes="y")
    assert_allclose(both.predict(table[:5]), Classifier().fit(X, y).predict_proba(X[:5]))
    with pytest.raises(ProblemError, match="given as an array"):
        fit(table, [table["a"]], classes="y").predict(table[::-1])
    with pytest.raises(ProblemError, match="one slope or a level each"):
        fit(table, "day", classes="y")


def test_counted_rows_are_held_out_one_observation_at_a_time(rng):
    X, y = labelled(rng, 600, 2, 1)
    table = pd.DataFrame({"x": X[:, 0].round(), "y": y})
    counted = table.value_counts().reset_index()
    scores = [
        own.path(l1=[1, 0.1], folds=5).table["held_out"]
        for own in (fit(table, "x", classes="y"), fit(counted, "x", classes="y", weights="count"))
    ]
    assert_allclose(*scores, atol=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_what_separates_does_not_depend_on_the_weights(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2000, 3))
    y, weights = X @ [1, -1, 0.5] > 0.3, 10 ** rng.uniform(-6, 6, 2000)
    ours = Classifier().fit(X, y, weights)
    assert ours.fit_.solution.status == "boundary" and ours.fit_.log_likelihood == 0
    assert (ours.predict(X) == y).all()
