"""Classifiers, choices and presences."""

import numpy as np
import pandas as pd
from scipy import sparse, special

import maxent
from benchmarks.race import RESIDUAL, Race, peak_bytes, timed


def labelled(rows, columns, classes, seed=3):
    """Correlated columns, a third of them skewed and a third indicators."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) + 0.7 * rng.normal(size=(rows, 1))
    X[:, ::3], X[:, 1::3] = np.exp(X[:, ::3] / 2), X[:, 1::3] > 0.5
    slopes = rng.normal(size=(columns, classes)) / np.sqrt(columns)
    return X, ((X - X.mean(axis=0)) @ slopes + rng.gumbel(size=(rows, classes))).argmax(axis=1)


def independent(rows, columns, classes):
    """The best case of L-BFGS."""
    rng = np.random.default_rng(4)
    X, slopes = rng.normal(size=(rows, columns)), rng.normal(size=(columns, classes))
    return X, (X @ slopes / np.sqrt(columns) + rng.gumbel(size=(rows, classes))).argmax(axis=1)


def documents(rows, words, length=60):
    """Whether each word occurs, with Zipf's frequencies."""
    rng = np.random.default_rng(5)
    shares = 1 / np.arange(10, words + 10)
    used = rng.choice(words, rows * length, p=shares / shares.sum())
    starts = np.arange(0, len(used) + 1, length)
    X = sparse.csr_matrix((np.ones(len(used)), used, starts), (rows, words))
    X.sum_duplicates()
    X.data[:] = 1
    return X, X @ rng.normal(0, 0.3, words) + rng.logistic(size=rows) > 0


def _classifier_race(job, X, y, l2, solvers, target):
    from sklearn.linear_model import LogisticRegression

    squares = X.multiply(X) if sparse.issparse(X) else X**2
    spreads = np.sqrt(np.asarray(squares.mean(axis=0)).ravel() + 1 / len(y))

    def residual(model):
        errors = (y[:, None] == model.classes_) - model.predict_proba(X)
        pulls = (X.T @ errors).T[-len(model.coef_) :] - l2 * model.coef_
        return max(abs(pulls / spreads).max(), abs(errors.sum(axis=0)).max()) / len(y)

    def theirs(solver):
        model = LogisticRegression(
            C=1 / l2 if l2 else np.inf, solver=solver, tol=RESIDUAL, max_iter=10_000
        )
        return timed(f"scikit-learn {solver}", lambda: model.fit(X, y), residual)

    def ours():
        return maxent.Classifier(l2=l2).fit(X, y)

    return Race(job, timed("maxent", ours, residual), [*map(theirs, solvers)], target), ours


def classifiers():
    shares, solvers = [], ("lbfgs", "newton-cholesky", "newton-cg")
    for kind, make in (("", labelled), (", independent", independent)):
        for rows, columns, classes, target in (
            (5000, 10, 2, 2),
            (200_000, 20, 2, 2),
            (200_000, 20, 5, 8),
        ):
            X, y = make(rows, columns, classes)
            job = f"{classes} classes, {rows:,} × {columns}{kind}"
            race, ours = _classifier_race(job, X, y, 0, solvers, target)
            yield race
            if rows > 5000 and not kind:
                shares.append(f"{peak_bytes(ours) / X.nbytes:.0%} with {classes} classes")
    X, y = documents(100_000, 50_000)
    job = "2 classes, sparse 100,000 × 50,000, l2"
    race, ours = _classifier_race(job, X, y, 1.0, ("lbfgs", "newton-cg", "liblinear"), 2)
    yield race
    shares.append(f"{peak_bytes(ours) / (X.data.nbytes + X.indices.nbytes):.0%} sparse")
    yield f"A large classifier's peak extra memory, as a share of X: {'; '.join(shares)}"


def choices():
    from statsmodels.discrete.conditional_models import ConditionalLogit

    for cases in (300, 5000):
        rng = np.random.default_rng(6)
        case = np.arange(cases).repeat(rng.integers(2, 7, cases))
        X = labelled(len(case), 6, 2)[0]
        utility = pd.Series(X @ rng.normal(0, 0.5, 6) + rng.gumbel(size=len(case)))
        chosen = (utility == utility.groupby(case).transform("max")).to_numpy(float)
        table = pd.DataFrame(X, columns=list("abcdef")).assign(case=case, chosen=chosen)

        def residual(eta, X=X, case=case, chosen=chosen, cases=cases):
            weights = np.exp(X @ np.asarray(eta))
            p = weights / np.bincount(case, weights)[case]
            return abs((chosen - p) @ X / X.std(axis=0)).max() / cases

        def ours(table=table):
            return maxent.fit(table, list("abcdef"), within="case", weights="chosen").eta

        def theirs(method, X=X, case=case, chosen=chosen):
            return ConditionalLogit(chosen, X, groups=case).fit(method=method, disp=0).params

        others = [
            timed(f"statsmodels {method}", lambda method=method, fit=theirs: fit(method), residual)
            for method in ("BFGS", "newton")
        ]
        yield Race(
            f"Conditional logit, {cases:,} choices", timed("maxent", ours, residual), others, 10
        )


def presences():
    import elapid
    from sklearn.metrics import roc_auc_score

    rng, names = np.random.default_rng(8), list("abcdef")
    land = pd.DataFrame(
        rng.normal(size=(40_000, 6)) + 0.5 * rng.normal(size=(40_000, 1)), columns=names
    )
    suits = special.softmax(np.tanh(land.a) - land.b**2 / 2 + (land.c > 0.5) + 0.3 * land.d)
    seen, later = (land.iloc[rng.choice(len(land), n, p=suits)] for n in (500, 5000))
    background, test = land[:10_000], pd.concat([later, land[-10_000:]])
    features = [f for x in names for f in (x, f"{x}^2", f"hinges({x}, 9)")]

    def ours():
        return maxent.fit(seen, features, support=background, l1=2)

    def theirs():
        model = elapid.MaxentModel(feature_types=["linear", "quadratic", "hinge"], use_sklearn=True)
        model.fit(pd.concat([seen, background]), np.arange(len(seen) + 10_000) < len(seen))
        return model

    own = timed("maxent", ours, lambda fit: fit.solution.certificate.residual)
    yield Race("500 presences, 10,000 background, hinges", own, [timed("elapid", theirs)], 5)
    present = np.arange(len(test)) < len(later)
    aucs = (roc_auc_score(present, fitting().predict(test)) for fitting in (ours, theirs))
    yield "AUC on new presences: maxent {:.4f}, elapid {:.4f}".format(*aucs)
