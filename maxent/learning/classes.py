"""Classification: the outcomes are rows × classes, and each row keeps its share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from maxent.api.problem import Problem, problem_of
from maxent.arrays import EPS, Array
from maxent.backends.answer import Answer
from maxent.backends.listed.prediction import Rule, new_table
from maxent.backends.statement import Statement
from maxent.core.normalisers import GroupTotals
from maxent.core.program import Multipliers, Program, Proposal
from maxent.errors import ProblemError
from maxent.features.classes import ByClass
from maxent.features.dense import Dense
from maxent.features.groups import Even
from maxent.features.rows import SMALL_ENTRIES, Chunk, LocalRows
from maxent.features.sparse import Sparse
from maxent.language.evaluate import is_sparse
from maxent.language.rounding import type_precision
from maxent.language.tree import show
from maxent.learning.features import Features, columns_of, side_by_side
from maxent.learning.likelihood import is_tally
from maxent.learning.penalties import Penalty, by_label, matching
from maxent.learning.separable import Separable
from maxent.learning.tables import MEAN_ULPS
from maxent.solvers.newton import SAMPLE_SHARE, rough_answer
from maxent.supports.callables import as_numbers
from maxent.supports.finite import Product

SURVEYED = 400  # rows
FAR = 1e3  # spreads from zero, beyond which a column is measured from near its values
FEWEST_SAMPLED = 20  # rows for each feature, in a sample that is worth starting from
MOST_CELLS = 500_000_000  # rows × classes


@dataclass(frozen=True, eq=False)
class Design:
    """How rows become features. With the rule of an answer, it is all that predicting needs."""

    classes: pd.Index
    width: int
    first: int  # the first class that has slopes; 1 makes class 0 the reference
    names: Sequence[str] | None = None
    features: Features | None = None  # None if the rows come as a matrix
    origin: Array | None = None

    def block(self, matrix: Any) -> ByClass:
        data = Sparse(self._moved(matrix)) if is_sparse(matrix) else Dense(matrix, self.origin)
        block = ByClass(data, len(self.classes), self.first)
        block.precision = type_precision(matrix.dtype)
        return block

    def _moved(self, matrix: Any) -> Any:
        """A column that is far from zero has no zeros to lose."""
        if self.origin is None:
            return matrix
        ones = scipy.sparse.csr_array(np.ones((matrix.shape[0], 1)))
        return scipy.sparse.csr_array(matrix) - ones @ scipy.sparse.csr_array(self.origin[None])

    @property
    def columns(self) -> Sequence[str]:
        return [f"x{at}" for at in range(self.width)] if self.names is None else self.names

    def log_probabilities(self, rule: Rule, matrix: Any) -> Array:
        """A column for each class."""
        count, rows = len(self.classes), matrix.shape[0]
        if not rows:
            return np.zeros((0, count))
        if matrix.shape[1] != self.width:
            raise ProblemError(
                f"At the new rows there are {matrix.shape[1]:,} features, not {self.width:,}."
            )
        logs = rule.log_probabilities(Chunk(self.block(matrix), groups=Even(count, rows)))
        return logs.reshape(rows, count)

    def __len__(self) -> int:
        return (len(self.classes) - self.first) * self.width + len(self.classes) - 1

    def __iter__(self) -> Any:
        """Each feature's label. There may be a million, so they are made only on request."""
        origin = np.zeros(self.width) if self.origin is None else self.origin
        names = [
            f"{name} - {centre:.15g}" if centre else name
            for name, centre in zip(self.columns, origin, strict=True)
        ]
        yield from (f"{own}: {name}" for own in self.classes[self.first :] for name in names)
        yield from (f"{own}: intercept" for own in self.classes[1:])


class Classes(Separable):
    """`counts` has an entry for each row and class."""

    def __init__(self, design: Design, matrix: Any, codes: Array, weights: Array | None) -> None:
        rows, count = len(codes), len(design.classes)
        if count < 2:
            raise ProblemError(
                f"There is only one class, {design.classes[0]!r}, so there is nothing to tell "
                "apart."
            )
        if rows * count > MOST_CELLS:
            raise ProblemError(
                f"{rows:,} rows × {count:,} classes is above the limit of {MOST_CELLS:,}."
            )
        self.design, self.matrix, self.codes, self.weights = design, matrix, codes, weights
        self.width, self.subject = len(design), f"rows in {count:,} classes"
        self.counts = np.zeros(rows * count)
        self.counts[np.arange(0, rows * count, count) + codes] = 1.0 if weights is None else weights
        self.observed = Chunk(design.block(matrix), groups=Even(count, rows))

    @classmethod
    def of(
        cls, matrix: Any, classes: pd.Index, codes: Array, weights: Array | None, **about: Any
    ) -> "Classes":
        some = matrix[:: matrix.shape[0] // SURVEYED + 1].astype(float, copy=False)
        least, greatest = some.min(axis=0), some.max(axis=0)
        if is_sparse(matrix):
            matrix = matrix if matrix.has_canonical_format else matrix.tocoo().tocsr()
            least, greatest = least.toarray().ravel(), greatest.toarray().ravel()
        if matrix.size <= SMALL_ENTRIES:
            matrix = matrix.copy() if is_sparse(matrix) else np.array(matrix, order="F")
        far = (greatest > least) & (abs(least) > FAR * (greatest - least))
        design = Design(
            classes, matrix.shape[1], 1, origin=least * far if far.any() else None, **about
        )
        return cls(design, matrix, codes, weights)

    def for_penalties(self) -> "Classes":
        """No class is the reference, so their order does not matter; but two need one contrast."""
        if len(self.design.classes) == 2 or not self.design.first:
            return self
        return Classes(replace(self.design, first=0), self.matrix, self.codes, self.weights)

    @cached_property
    def penalised(self) -> Array:
        return np.arange(self.width) < self.width - len(self.design.classes) + 1

    @property
    def units(self) -> Array | None:
        """Rows that are counted several times are dealt out one observation at a time."""
        return None if is_tally(self.counts) else self.observed.grouping.codes

    def by_feature(self, name: str, penalty: Any) -> Any:
        """One for each column serves every class."""
        design = self.design
        if isinstance(penalty, Mapping | pd.Series) and len(penalty) != self.width:
            penalty = by_label(name, penalty, design.columns)
        if isinstance(penalty, list | tuple | np.ndarray) and np.shape(penalty) == (design.width,):
            return [*penalty] * (len(design.classes) - design.first) + [0] * (
                len(design.classes) - 1
            )
        return super().by_feature(name, penalty)

    def require_unchanged(self) -> None:
        if self.matrix.size > SMALL_ENTRIES and (self._own_means != self._means(self.counts)).any():
            raise ProblemError(
                "X has changed since the fit, and this figure needs it. Fit again, or to a copy."
            )

    @cached_property
    def _own_means(self) -> Array:
        return self._means(self.counts)

    def means(self, counts: Array) -> Array:
        return self._own_means if counts is self.counts else self._means(counts)

    def _means(self, counts: Array) -> Array:
        rows = LocalRows(self.observed)
        with rows.working():
            sums = rows.map(lambda chunk: chunk.features.transposed_times(counts[chunk.span]))
        return np.asarray(sum(sums) / counts.sum())

    def _log_prior(self, counts: Array) -> Array | None:
        if counts is self.counts and self.weights is None:
            return None
        groups = self.observed.grouping
        with np.errstate(divide="ignore"):
            return groups.spread(np.log(groups.sums(counts)))

    def problem(self, counts: Array, penalty: Penalty) -> Problem:
        design, block, means = self.design, self.observed.features, self.means(counts)
        head = slice(SURVEYED * len(design.classes))
        sizes = block.rows(head).deviations(counts[head], 0 * means) / (counts[head].sum() or 1.0)
        rounding = MEAN_ULPS * EPS * (sizes + abs(means))
        targets = replace(penalty.targets(means, counts.sum()), rounding=rounding)
        support = Product({"row": range(len(self.codes)), "class": design.classes})
        constraint = matching(block, targets, slice(None), columns=design)
        return problem_of(
            Statement(support, (constraint,), None, self._log_prior(counts), within="row")
        )

    def start(self, counts: Array, penalty: Penalty) -> Proposal | None:
        found, hessian = self._rough(counts, penalty, SAMPLE_SHARE)
        return Proposal(found.eta, 0.0, hessian=hessian) if found else None

    def _rough(
        self, counts: Array, penalty: Penalty, step: int
    ) -> tuple[Multipliers | None, Array | None]:
        """On every so many rows, with their own labels."""
        own = counts.reshape(len(self.codes), -1)[::step]
        if is_sparse(self.matrix) or len(own) < max(FEWEST_SAMPLED * self.width, SURVEYED):
            return None, None
        totals = own @ np.ones(own.shape[1])
        rows = np.flatnonzero(totals)
        if len(rows) < len(own) / 2:
            return None, None
        own, totals = own[rows].ravel() / totals.sum(), totals[rows] / totals.sum()
        block = self.design.block(self.matrix[rows * step]).loaded()
        groups = Even(len(self.design.classes), len(rows))
        targets = penalty.targets(block.transposed_times(own), counts.sum())
        chunk = Chunk(block, groups.spread(np.log(totals)), groups=groups)
        program = Program(LocalRows(chunk), targets, GroupTotals(totals=totals))
        with np.errstate(all="ignore"), LocalRows(self.observed).working():
            return rough_answer(
                program, len(rows), *self._rough(counts, penalty, step * SAMPLE_SHARE)
            )

    def separating(self, counts: Array) -> list[Array]:
        """Columns with a value that has each class wholly on one side; first where that is 0."""
        design, table = self.design, counts.reshape(len(self.codes), -1)
        data = design.block(self.matrix).data
        if not table.any(axis=0).all():
            return []
        ends = np.array([data.rows(np.flatnonzero(own)).extremes() for own in table.T])
        order = np.argsort(ends.sum(axis=1), axis=0)
        least, greatest = (np.take_along_axis(ends[:, end], order, axis=0) for end in (0, 1))
        below = np.maximum.accumulate(greatest)[:-1]
        above = np.minimum.accumulate(least[::-1])[-2::-1]
        span, leads = np.ptp(ends, axis=(0, 1)), np.zeros((2, len(order), design.width + 1))
        for split, (low, high) in enumerate(zip(below, above, strict=True)):
            parts = (low <= high) & (least[split] < greatest[split + 1])
            sides = (order.argsort(axis=0) > split) * parts / np.where(span, span, np.inf)
            middle = low / 2 + high / 2
            for lead, own in zip(
                leads, (sides * (middle == 0), sides * (middle != 0)), strict=True
            ):
                lead += np.column_stack([own, -own @ middle])
        leads -= leads[:, :1]
        return [np.append(lead[design.first :, :-1], lead[1:, -1]) for lead in leads if lead.any()]

    def log_probabilities(self, answer: Answer) -> Array:
        return Rule.of(answer).log_probabilities(self.observed)

    def predict(self, answer: Answer, rows: Any) -> pd.DataFrame:
        design, index = self.design, rows.index if isinstance(rows, pd.DataFrame) else None
        if design.features:
            table = design.features.table(rows)
            matrix, index = design.features.matrix(table), table.index
        else:
            matrix = self._matrix_of(rows)
        return pd.DataFrame(
            np.exp(design.log_probabilities(Rule.of(answer), matrix)), index, design.classes
        )

    def _matrix_of(self, rows: Any) -> Any:
        design = self.design
        if design.names is not None and isinstance(rows, pd.DataFrame):
            rows = new_table(rows, design.names).frame().rename(columns=str)[list(design.names)]
        matrix = as_numbers(rows, "The new rows")
        if (
            matrix.shape[1:] != (design.width,)
            or not np.isfinite(matrix.data if is_sparse(matrix) else matrix).all()
        ):
            raise ProblemError(
                f"New rows need {design.width:,} finite numbers each; these have shape "
                f"{matrix.shape}."
            )
        return matrix.tocsr() if is_sparse(matrix) else matrix


def classes_of_table(table: Any, features: Any, labels: Any, weights: Array | None) -> Classes:
    """For features in the constraint language. `labels` has each row's class."""
    if (missing := np.asarray(pd.isna(labels))).any():
        raise ProblemError(f"The class is missing at {table.describe(int(missing.argmax()))}.")
    codes, classes = pd.factorize(pd.Series(labels), sort=True)
    own = Features.read(features, table)
    blocks = [columns_of(table, tree) for tree in own.trees]
    names = [
        show(tree) + f"[{at}]" * (block.shape[1] > 1)
        for tree, block in zip(own.trees, blocks, strict=True)
        for at in range(block.shape[1])
    ]
    matrix, classes = side_by_side(blocks, table.size), pd.Index(classes.tolist())
    return Classes.of(matrix, classes, codes, weights, names=names, features=own)
