"""The classifier, as a scikit-learn estimator."""

from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from maxent.api.solution import answer_of
from maxent.arrays import Array, in_the_limit
from maxent.backends.listed.prediction import Rule
from maxent.errors import ProblemError
from maxent.language.constraints import Statistic
from maxent.language.tree import Name
from maxent.learning.classes import Classes, classes_of_table
from maxent.learning.fitting import fitted
from maxent.supports.finite import Table

FLOATS = np.float64, np.float32


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Multinomial logistic regression, which is conditional maximum entropy. It needs the
    `learn` extra, and takes arrays, sparse matrices and DataFrames, with `sample_weight`.

    Args:
        l1, l2: l1·|η| + l2·η²/2 is taken off the summed log-likelihood, so l2 is scikit-learn's
            1/C. Intercepts are not penalised.

    Attributes:
        classes_, coef_, intercept_: As in scikit-learn. On separable data, some are infinite.
        fit_: The `Fit`. With no penalty, the first class is its reference. It refers to the
            training rows, so delete it before you share a pickle; predicting does not need it.

    Example:
        >>> maxent.Classifier().fit([[0], [1], [2], [3]], list("abab")).predict([[9]])
        array(['b'], dtype='<U1')
    """

    def __init__(self, l1: float = 0, l2: float = 0) -> None:
        self.l1, self.l2 = l1, l2

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A DataFrame's columns of labels become an indicator for each level."""
        labelled = isinstance(X, pd.DataFrame) and not all(
            map(pd.api.types.is_numeric_dtype, X.dtypes)
        )
        if labelled:
            X, y = validate_data(self, X, y, skip_check_array=True)
            check_consistent_length(X, y := column_or_1d(y, warn=True))
        else:
            X, y = validate_data(self, X, y, accept_sparse="csr", dtype=FLOATS)
        self.classes_, codes = _encoded(y)
        weights = _weights(sample_weight, len(codes))
        if labelled:
            table = Table(X)
            likelihood = classes_of_table(
                table, [Statistic(Name(name)) for name in table.names], y, weights
            )
        else:
            names = getattr(self, "feature_names_in_", None)
            likelihood = Classes.of(X, pd.Index(self.classes_), codes, weights, names=names)
        self.fit_ = fitted(likelihood, self.l1, self.l2)
        self._design = cast(Classes, self.fit_._likelihood).design
        self._rule = Rule.of(answer_of(self.fit_.solution))
        self.coef_, self.intercept_ = self._coefficients()
        return self

    def _unpacked(self, eta: Array) -> Array:
        """A row a class: its slopes, and then its intercept where every column is zero."""
        design, count = self._design, len(self.classes_)
        slopes = np.pad(eta[: 1 - count].reshape(-1, design.width), ((design.first, 0), (0, 0)))
        intercepts = np.append(0.0, eta[1 - count :])
        intercepts -= 0.0 if design.origin is None else slopes @ design.origin
        return np.column_stack([slopes, intercepts])

    def _coefficients(self) -> tuple[Array, Array]:
        """Past two classes, a row for each, less the mean over the classes that is free."""
        ways = [self._unpacked(face.weights) for face in self._rule.faces]
        rows = in_the_limit(self._unpacked(self._rule.eta), ways)
        if len(rows) == 2:
            rows = rows[1:]
        elif not self._rule.faces:
            free = slice(None) if self._design.first else -1
            rows[:, free] -= rows[:, free].mean(axis=0)
        return rows[:, :-1], rows[:, -1]

    def predict_log_proba(self, X: Any) -> Array:
        """The log of each class's probability, a column a class."""
        check_is_fitted(self)
        if features := self._design.features:
            matrix = features.matrix(features.table(X))
        else:
            matrix = validate_data(self, X, reset=False, accept_sparse="csr", dtype=FLOATS)
        logs: Array = self._design.log_probabilities(self._rule, matrix)
        return logs

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability."""
        return np.asarray(np.exp(self.predict_log_proba(X)))

    def decision_function(self, X: Any) -> Array:
        """The log odds of two classes; for more, the log probabilities, centred if finite."""
        logs = self.predict_log_proba(X)
        if logs.shape[1] == 2:
            return np.asarray(logs[:, 1] - logs[:, 0])
        return logs if self._rule.faces else np.asarray(logs - logs.mean(axis=1, keepdims=True))

    def predict(self, X: Any) -> Array:
        """The likeliest class."""
        likeliest = self.predict_log_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])


def _encoded(y: Array) -> tuple[Array, Array]:
    """The classes, sorted, and each row's position among them."""
    codes, classes = pd.factorize(y)
    if codes.min() < 0:
        raise ProblemError(f"The class of row {int(codes.argmin())} is missing.")
    if classes.dtype.kind not in "biu":
        check_classification_targets(classes)
    order = np.argsort(classes)
    return np.asarray(classes, y.dtype)[order], np.argsort(order)[codes]


def _weights(given: Any, rows: int) -> Array | None:
    if given is None:
        return None
    weights = np.asarray(given, dtype=float)
    weights = weights if weights.ndim else np.full(rows, weights)
    if weights.shape != (rows,) or not ((weights >= 0) & (weights < np.inf)).all():
        raise ProblemError(f"sample_weight needs a number from 0 up for each of the {rows:,} rows.")
    if not weights.any():
        raise ProblemError("Every sample weight is zero.")
    return weights
