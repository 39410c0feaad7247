"""An answer's formula at rows that it has not seen."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from maxent.arrays import HUGE, Array
from maxent.backends.answer import Answer
from maxent.backends.listed.backend import ListedBackend
from maxent.backends.listed.features import compile_features, read_log_prior, unusable_feature
from maxent.backends.listed.within import keys_of, within_names
from maxent.core.direction import CLEARLY, Direction
from maxent.core.program import LARGEST_FEATURE
from maxent.errors import ProblemError, listing, suggestion
from maxent.features.dense import Dense
from maxent.features.groups import Coded
from maxent.features.rows import Chunk, LocalRows
from maxent.features.shifted import shifted
from maxent.language.constraints import column_or_node
from maxent.language.margin import Margin
from maxent.language.tree import Given, Node, names_in, walk
from maxent.supports.finite import Table
from maxent.supports.frames import as_pandas


def new_table(rows: Any, needed: Sequence[str]) -> Table:
    """From a DataFrame, a dict of columns, or one row as a dict or a Series."""
    rows = as_pandas(rows)
    try:
        if isinstance(rows, pd.Series):
            rows = rows.to_frame().T.infer_objects()
        elif isinstance(rows, dict):
            rows = pd.DataFrame(rows if any(map(np.ndim, rows.values())) else [rows])
    except ValueError as error:
        raise ProblemError(f"The new rows are not a table: {error}.") from None
    if not isinstance(rows, pd.DataFrame):
        raise ProblemError(f"New rows are a DataFrame with the columns {listing(needed)}.")
    table = Table(rows)
    table.partial = True  # a level that they lack is no slip
    for name in (name for name in needed if name not in table.names):
        raise ProblemError(f"The new rows have no column '{name}'. {suggestion(name, table.names)}")
    return table


def refuse_unseen(table: Table, name: str, known: pd.Index | None) -> None:
    if known is None:
        return
    column = table.column(table.position(name)).dropna()
    if len(unseen := pd.unique(column[~column.isin(known)]).tolist()):
        raise ProblemError(
            f"In the new rows, {name} has {listing(map(repr, unseen))}, which the model has not "
            f"seen. It knows {listing(map(repr, known.tolist()))}."
        )


def refuse_arrays(what: str, trees: Sequence[Node]) -> None:
    if any(isinstance(n, Given) and not callable(n.value) for tree in trees for n in walk(tree)):
        raise ProblemError(
            f"{what} was given as an array, so it has no value at new rows. Make it a column, "
            "an expression or a callable."
        )


def features_at(backend: ListedBackend, rows: Any) -> tuple[Table, Chunk]:
    """The new rows, and the backend's features and prior on them."""
    statement, names = backend.statement, backend.support.names
    trees: list[Node] = [part.feature for item in backend.requirements for part in item.parts]
    margins = [str(c) for item in backend.stated if isinstance(item, Margin) for c in item.columns]
    prior = [column_or_node(statement.given_prior, names)] if statement.has_prior else []
    refuse_arrays("A feature", trees)
    refuse_arrays("The prior", prior)
    used = [name for name in names if name in names_in(*trees, *prior) or name in margins]
    table = new_table(rows, used)
    if not table.size:
        return table, Chunk(Dense(np.zeros((0, len(backend.layout.owners)))))
    for name in used:
        refuse_unseen(table, name, backend.levels(name))
    log_prior = read_log_prior(table, statement.prior, statement.log_prior)
    chunk, layout = compile_features(table, backend.stated, log_prior)
    if not abs(np.array(LocalRows(chunk).extremes)).max(initial=0.0) < LARGEST_FEATURE:
        raise unusable_feature(table, layout, log_prior) or ProblemError("A feature is not finite.")
    return table, chunk


def log_formula(answer: Answer, chunk: Chunk) -> Array:
    """log(h·exp(η·φ − A)). Beyond a face it is infinite, as it is in the limit."""
    normaliser = answer.posed.normaliser
    chunk = replace(chunk, features=shifted(chunk.features, answer.targets.origin))
    logs, undecided = answer.log_p(normaliser, chunk), chunk.log_h > -np.inf
    for face in answer.faces:
        scores, error = face.scores(chunk)
        gaps = scores - normaliser.spread(face.level, chunk)
        off = undecided & (abs(gaps) > 2 * CLEARLY * error)
        logs, undecided = np.where(off, np.copysign(np.inf, gaps), logs), undecided & ~off
    return logs


def log_density_at(answer: Answer, rows: Any) -> pd.Series:
    """With groups, each row has the level of its own, which must be one of the answer's."""
    backend = answer.backend
    assert isinstance(backend, ListedBackend)
    if not answer.exponential:
        raise ProblemError(
            "With nonlinear constraints on p, the answer has no formula for new rows."
        )
    table, chunk = features_at(backend, rows)
    if np.ndim(answer.level) and table.size:
        if not (names := within_names(backend.statement.within)):
            raise ProblemError("The groups were given as an array. For new rows, make it a column.")
        codes, keys = keys_of(new_table(table.frame(), names), names)
        known = backend.group_keys.get_indexer(keys)
        if (unknown := (known < 0) & (np.bincount(codes, chunk.log_h > -np.inf) > 0)).any():
            raise ProblemError(
                f"The answer has no group {listing(map(repr, keys[unknown].tolist()))}. To "
                "normalise within new groups, use the predict of a fit."
            )
        chunk = replace(chunk, groups=Coded(known.clip(0)[codes]))
    return pd.Series(log_formula(answer, chunk) if table.size else [], table.index, float)


class Rule(NamedTuple):
    """What an answer says of any group: all that is needed to predict."""

    eta: Array
    faces: tuple[Direction, ...]

    @classmethod
    def of(cls, answer: Answer) -> "Rule":
        return cls(answer.eta, tuple(replace(face, level=0.0) for face in answer.faces))

    def log_probabilities(self, chunk: Chunk) -> Array:
        """Normalised in each of the chunk's groups. A face leaves those that score best on it."""
        rows = LocalRows(chunk)
        with np.errstate(all="ignore"), rows.working():
            return np.concatenate(rows.map(self._logs))

    def _logs(self, chunk: Chunk) -> Array:
        groups = chunk.grouping
        for face in self.faces:
            scores, error = face.scores(chunk)
            best = groups.peaks(np.where(chunk.log_h > -np.inf, scores - error, -np.inf))
            chunk = chunk.with_prior(
                np.where(scores + CLEARLY * error < groups.spread(best), -np.inf, chunk.log_h)
            )
        scores = chunk.log_weights(self.eta)
        scores -= groups.spread(groups.peaks(scores).clip(-HUGE))
        return np.asarray(scores - groups.spread(np.log(groups.sums(np.exp(scores)).clip(1))))
