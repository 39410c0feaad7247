"""Classifiers, choices and presences."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse, special

import maxent
from benchmarks.race import RESIDUAL, peak_bytes, races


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


def classifier(make, shape, l2=0, solvers=("lbfgs", "newton-cholesky", "newton-cg")):
    from sklearn.linear_model import LogisticRegression

    X, y = make(*shape)
    squares = X.multiply(X) if sparse.issparse(X) else X**2
    spreads = np.sqrt(np.asarray(squares.mean(axis=0)).ravel() + 1 / len(y))

    def residual(model):
        errors = (y[:, None] == model.classes_) - model.predict_proba(X)
        pulls = (X.T @ errors).T[-len(model.coef_) :] - l2 * model.coef_
        return max(abs(pulls / spreads).max(), abs(errors.sum(axis=0)).max()) / len(y)

    model = partial(LogisticRegression, C=1 / l2 if l2 else np.inf, tol=RESIDUAL, max_iter=10_000)
    peers = {f"scikit-learn {own}": partial(model(solver=own).fit, X, y) for own in solvers}
    return lambda: maxent.Classifier(l2=l2).fit(X, y), peers, residual


def with_text(rows):
    from sklearn.linear_model import LogisticRegression

    X, y = labelled(rows, 6, 3)
    frame = pd.DataFrame(X[:, :5], columns=list("abcde"))
    frame["site"] = [f"site {at}" for at in (X[:, 5] * 2).clip(-3, 3).astype(int)]
    table = frame.assign(y=np.array(["low", "mid", "top"])[y])

    def theirs():
        design = pd.get_dummies(frame, drop_first=True)
        model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=RESIDUAL)
        return model.fit(design, table["y"]).predict_proba(design)

    wanted = theirs()
    return (
        lambda: maxent.fit(table, list(frame), classes="y").predict(frame),
        {"scikit-learn": theirs},
        lambda found: abs(np.mean(np.asarray(found) - wanted, axis=0)).max(),
    )


def choices(cases):
    from statsmodels.discrete.conditional_models import ConditionalLogit

    rng = np.random.default_rng(6)
    case = np.arange(cases).repeat(rng.integers(2, 7, cases))
    X = labelled(len(case), 6, 2)[0]
    utility = pd.Series(X @ rng.normal(0, 0.5, 6) + rng.gumbel(size=len(case)))
    chosen = (utility == utility.groupby(case).transform("max")).to_numpy(float)
    table = pd.DataFrame(X, columns=list("abcdef")).assign(case=case, chosen=chosen)

    def residual(eta):
        weights = np.exp(X @ np.asarray(eta))
        p = weights / np.bincount(case, weights)[case]
        return abs((chosen - p) @ X / X.std(axis=0)).max() / cases

    return (
        lambda: maxent.fit(table, list("abcdef"), within="case", weights="chosen").eta,
        {"statsmodels": lambda: ConditionalLogit(chosen, X, groups=case).fit(disp=0).params},
        residual,
    )


def presences(aucs, shape):
    import elapid
    from sklearn.metrics import roc_auc_score

    rng, names = np.random.default_rng(8), list("abcdef")
    land = pd.DataFrame(
        rng.normal(size=(60_000, 6)) + 0.5 * rng.normal(size=(60_000, 1)), columns=names
    )
    suits = special.softmax(np.tanh(land.a) - land.b**2 / 2 + (land.c > 0.5) + 0.3 * land.d)
    seen, later = (land.iloc[rng.choice(len(land), n, p=suits)] for n in (shape[0], 5000))
    background, test = land[: shape[1]], pd.concat([later, land[-10_000:]])
    features = [f for x in names for f in (x, f"{x}^2", f"hinges({x}, 9)")]

    def theirs():
        model = elapid.MaxentModel(feature_types=["linear", "quadratic", "hinge"], use_sklearn=True)
        model.fit(pd.concat([seen, background]), np.arange(sum(shape)) < len(seen))
        return model

    def judged(model):
        aucs.append(roc_auc_score(np.arange(len(test)) < len(later), model.predict(test)))
        return model.solution.certificate.residual if hasattr(model, "solution") else 0.0

    return partial(maxent.fit, seen, features, support=background, l1=2), {"elapid": theirs}, judged


def learning():
    shapes, shares = ((5000, 10), (20_000, 20), (200_000, 20)), []
    for kind, make in (("", labelled), (", independent", independent)):
        for classes, targets in ((2, 2), (5, (2, 2, 8))):
            contest = partial(classifier, partial(make, classes=classes))
            yield from races(f"`Classifier`, {classes} classes{kind}", contest, shapes, targets)
    contest = partial(classifier, documents, l2=1.0, solvers=("newton-cg",))
    shapes = (1000, 500), (10_000, 5000), (100_000, 50_000)
    yield from races("`Classifier`, sparse, l2", contest, shapes)
    yield from races("`fit` and `predict`, text columns", with_text, (2000, 20_000, 200_000))
    yield from races("`fit`, conditional logit", choices, (50, 500, 5000), 10)
    aucs, shapes = [], ((100, 1000), (500, 10_000), (2000, 50_000))
    yield from races("`fit`, presences", partial(presences, aucs), shapes, (2, 5, 5))
    yield "AUC on new presences, at the usual size: maxent {:.4f}, elapid {:.4f}".format(*aucs[2:])
    for classes in (2, 5):
        X, y = labelled(200_000, 20, classes)
        share = peak_bytes(partial(maxent.Classifier(l2=0).fit, X, y)) / X.nbytes
        shares.append(f"{share:.0%} with {classes} classes")
    yield f"A large classifier's peak extra memory, as a share of X: {'; '.join(shares)}"
