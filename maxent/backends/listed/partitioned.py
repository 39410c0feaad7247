"""Problems on Dask data. Each partition compiles as an ordinary table does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.backends.backend import Stated
from maxent.backends.distribution import Distribution
from maxent.backends.layout import Layout
from maxent.backends.listed.backend import ListedBackend
from maxent.backends.listed.distribution import FiniteDistribution, quantile_step, unused_name
from maxent.backends.listed.features import compile_features, read_log_prior, unusable_feature
from maxent.backends.listed.within import (
    keys_of,
    log_masses,
    totals_of,
    within_names,
    without_empty,
)
from maxent.certify.gate import Checked
from maxent.core.normalisers import Normaliser
from maxent.core.program import Multipliers, Program
from maxent.errors import PriorError, ProblemError
from maxent.features.block import Block
from maxent.features.groups import Coded, groups_of
from maxent.features.partitioned import PartitionedRows, each, lazily
from maxent.features.rows import Chunk, Rows
from maxent.language.constraints import Relation, Statistic, column_or_node
from maxent.language.evaluate import CONSTANTS, Evaluator
from maxent.language.linear import naming
from maxent.language.margin import Margin
from maxent.language.tree import Call, Given, Name, Node, Number, Text, rewritten, walk
from maxent.supports.conversion import is_partitioned
from maxent.supports.finite import Table
from maxent.supports.partitions import Columns, FramePartitions, Partition, Slot, beside

MOST_PIVOTS = 10_000  # from each partition, in the search for a quantile
HISTOGRAM_POINTS = 2000  # quantiles from each partition


MOST_LEVELS_COMPARED = 10_000


def _levels(names: list[str], table: Partition) -> list[pd.Series]:
    columns = (table.column(table.position(name)) for name in names)
    return [column.drop_duplicates().head(MOST_LEVELS_COMPARED) for column in columns]


class Recipe:
    """How to compile any partition: the trees, with their Dask collections replaced by slots."""

    def __init__(
        self, names: Sequence[str], priors: tuple[Any, Any], stated: Sequence[Stated]
    ) -> None:
        self.collections: list[Any] = []
        self.mentioned: set[str] = set()
        self.has_callable = False
        self.stated = [self._restated(item) for item in stated]
        nodes = (None if given is None else column_or_node(given, names) for given in priors)
        self.priors = [node and Statistic(self.slotted(node)) for node in nodes]
        self.names = set(names)
        self.within: list[str] = []
        self.codes: pd.Series | None = None  # each group's number, by its key

    def group_masses(self, table: Partition) -> pd.Series:
        """The log of the prior's mass in each group of one partition."""
        codes, keys = keys_of(table, self.within)
        return pd.Series(
            log_masses(Coded(codes), read_log_prior(table, *self.priors), table.size), keys
        )

    def __getstate__(self) -> dict[str, Any]:
        """Workers get their own pieces, and never the whole collections."""
        return self.__dict__ | {"collections": []}

    @property
    def columns(self) -> Columns:
        """An unknown name needs them all, to suggest the right one."""
        known = self.mentioned <= {*self.names, *CONSTANTS}
        return self.mentioned if known and not self.has_callable else None

    def slotted(self, node: Node) -> Node:
        return rewritten(node, self._leaf)

    def _leaf(self, leaf: Node) -> Node:
        if isinstance(leaf, Name):
            self.mentioned.add(leaf.name)
        if not isinstance(leaf, Given):
            return leaf
        if not is_partitioned(leaf.value):
            self.has_callable |= callable(leaf.value)
            return leaf
        if not any(leaf.value is known for known in self.collections):
            self.collections.append(leaf.value)
        position = next(at for at, known in enumerate(self.collections) if known is leaf.value)
        return Given(Slot(position, leaf.value))

    def _restated(self, item: Stated) -> Stated:
        if isinstance(item, Margin):
            self.mentioned.update(map(str, item.columns))
            return item
        return replace(
            item,
            relation=Relation((), (), source=str(item.relation)),
            subject=self.slotted(item.subject),
            parts=tuple(part._replace(feature=self.slotted(part.feature)) for part in item.parts),
            condition=item.condition and self.slotted(item.condition),
        )

    def compiled(self, table: Partition) -> tuple[Chunk, Layout]:
        with naming("one partition"):
            log_prior = read_log_prior(table, *self.priors)
            return compile_features(table, self.stated, log_prior)

    def chunk(self, table: Partition) -> Chunk:
        chunk = self.compiled(table)[0]
        if self.codes is None:
            return chunk
        codes, keys = keys_of(table, self.within)
        return replace(chunk, groups=groups_of(self.codes.reindex(keys).to_numpy()[codes]))

    def pattern(self, table: Partition) -> tuple[Block, Layout]:
        chunk, layout = self.compiled(table)
        return chunk.features.rows(np.arange(min(table.size, 64))), layout

    def unusable(self, table: Partition) -> ProblemError | None:
        chunk, layout = self.compiled(table)
        return unusable_feature(table, layout, chunk.log_prior)


@dataclass(frozen=True, eq=False)
class PartitionedBackend(ListedBackend):
    def _ungrouped_recipe(self) -> Recipe:
        priors, within = (self.statement.prior, self.statement.log_prior), self.statement.within
        recipe = Recipe(self.support.names, priors, self.stated)
        if within is not None:
            if not (names := within_names(within)):
                raise ProblemError("Beside Dask data, within takes the names of columns.")
            recipe.within = names
            recipe.mentioned.update(names)
        return recipe

    def recipe(self) -> Recipe:
        recipe = self._ungrouped_recipe()
        if recipe.within and len(self.group_keys) > 1:
            recipe.codes = pd.Series(
                without_empty(self._masses[0].to_numpy()), self._masses[0].index
            )
        return recipe

    @cached_property
    def _masses(self) -> tuple[pd.Series, bool]:
        """The log of the prior's mass in each group, and whether each lies in one partition."""
        recipe = self._ungrouped_recipe()
        pieces = pd.concat(
            each(recipe.group_masses, self.support.tables(recipe.columns, recipe.collections))
        )
        codes, keys = pieces.index.factorize()
        logs = log_masses(Coded(codes), pieces.to_numpy(), len(codes))
        return pd.Series(logs, keys.set_names(pieces.index.names)), len(keys) == len(
            codes
        ) and logs.min() > -np.inf

    @property
    def totals(self) -> Normaliser:
        if self.statement.within is None:
            return Normaliser()
        logs, whole = self._masses
        return totals_of(logs.to_numpy()[logs > -np.inf], whole=whole)

    @property
    def group_keys(self) -> pd.Index:
        return self._masses[0].index[self._masses[0] > -np.inf]

    def levels(self, name: str) -> pd.Index | None:
        if name not in self.support.labelled:
            return None
        found = each(partial(_levels, [name]), self.support.tables({name}, []))
        known = pd.Index(pd.concat([own[0] for own in found]).unique())
        return known if len(known) < MOST_LEVELS_COMPARED else None

    def features(self) -> tuple[Rows, Layout]:
        recipe = self.recipe()
        tables = self.support.tables(recipe.columns, recipe.collections)
        priors = (p for p in (self.statement.prior, self.statement.log_prior) if isinstance(p, str))
        subjects = [item.subject for item in self.requirements]
        self.refuse_typos(subjects + [column_or_node(p, self.support.names) for p in priors])
        pattern, layout = each(recipe.pattern, tables[:1])[0]
        groups = [replace(g, stated=s) for s, g in zip(self.stated, layout.groups, strict=True)]
        heights = [height for height in self.support.heights or () if height]
        rows = PartitionedRows(lazily(recipe.chunk, tables), heights, pattern)
        if not self.statement.has_prior:
            rows.least_log_prior, rows.log_prior_total = 0.0, float(np.log(rows.count))
        elif rows.log_prior_total == -np.inf:
            raise PriorError(" is zero everywhere, so no outcome is possible.")
        return rows, Layout(groups, layout.order, layout.precision)

    def refuse_typos(self, nodes: Sequence[Node]) -> None:
        """No one partition can tell a mistyped label from one that only the others have."""
        tests = [
            (name.name, part)
            for node in nodes
            for part in walk(node)
            if isinstance(part, Call) and part.op in ("==", "!=", "in")
            for name in part.args[:2]
            if isinstance(name, Name)
            and name.name in self.support.labelled
            and all(isinstance(other, Text | Number) for other in part.args if other is not name)
        ]
        if names := sorted({name for name, _ in tests}):
            found = each(partial(_levels, names), self.support.tables(set(names), []))
            levels = dict(zip(names, zip(*found, strict=True), strict=True))
        for name, test in tests:
            if len(known := pd.concat(levels[name]).drop_duplicates()) < MOST_LEVELS_COMPARED:
                Evaluator(Table(known.to_frame(name)))(test)

    @cached_property
    def prior(self) -> Distribution:
        bare = PartitionedBackend(self.statement.bare)
        return PartitionedDistribution(bare, bare.program, bare.program.at_prior)

    def unusable(self) -> ProblemError | None:
        recipe = self.recipe()
        found = each(recipe.unusable, self.support.tables(recipe.columns, recipe.collections))
        return next(filter(None, found), None)

    def distribution(self, checked: Checked) -> Distribution:
        return PartitionedDistribution(self, checked.posed, Multipliers(checked.eta, checked.level))


@dataclass(frozen=True, eq=False)
class Formula:
    """p on any partition, however the rows are grouped."""

    recipe: Recipe
    changes: Sequence[Callable[[Chunk], Chunk]]
    multipliers: Multipliers
    normaliser: Normaliser

    def p(self, table: Partition) -> Array:
        return np.asarray(np.exp(self.log_p(table)))

    def log_p(self, table: Partition) -> Array:
        chunk = reduce(lambda chunk, change: change(chunk), self.changes, self.recipe.chunk(table))
        return self.multipliers.log_p(self.normaliser, chunk)

    def shares_of_means(self, nodes: list[Node], table: Partition) -> list[Any]:
        return FiniteDistribution(table, self.p(table)).averages(nodes)

    def allows(self, condition: Node, table: Partition) -> bool:
        return FiniteDistribution(table, (self.log_p(table) > -np.inf) * 1.0).allows(condition)

    def _weighed(self, node: Node, condition: Node, table: Partition) -> tuple[Array, Array]:
        """The node's values in order, and p, where the condition leaves some."""
        part = FiniteDistribution(table, self.p(table))
        p = part.p * (table.flat(Evaluator(table)(condition)) == 1)
        return part.ordered(node, p) if p.any() else (p[:0], p[:0])

    def pivots(
        self, node: Node, condition: Node, low: float, high: float, table: Partition
    ) -> Array:
        """Evenly among the values in (low, high], with the last of them."""
        values = self._weighed(node, condition, table)[0]
        values = np.unique(values[(values > low) & (values <= high)])
        return values[:: -(len(values) // MOST_PIVOTS + 1)]

    def masses(self, node: Node, condition: Node, pivots: Array, table: Partition) -> Array:
        """At or below each."""
        values, p = self._weighed(node, condition, table)
        return np.append(0.0, p.cumsum())[values.searchsorted(pivots, "right")]

    def figures(self, table: Partition) -> tuple[float, float, Array, Array]:
        """Shares of the entropy and of Σ p²; quantiles of p, and the rows that each stands for."""
        part = FiniteDistribution(table, self.p(table))
        levels = np.linspace(0, 1, min(HISTOGRAM_POINTS, table.size))
        counts = np.full(len(levels), table.size / len(levels))
        return part.entropy, float(part.p @ part.p), np.quantile(part.p, levels), counts


class PartitionedDistribution(Distribution):
    listed = True

    def __init__(
        self, backend: PartitionedBackend, program: Program, multipliers: Multipliers
    ) -> None:
        assert isinstance(program.rows, PartitionedRows)
        self.backend, self.support = backend, backend.support
        self.names, self.lone = self.support.names, self.support.lone
        self.answer = program.rows.changes, multipliers, program.normaliser

    def _formula(self) -> Formula:
        return Formula(self.backend.recipe(), *self.answer)

    def _tables(self, formula: Formula) -> list[Any]:
        return list(self.support.tables(formula.recipe.columns, formula.recipe.collections))

    @cached_property
    def probabilities(self) -> Any:
        formula = self._formula()
        return self.support.mapped(formula.p, formula.recipe.columns, formula.recipe.collections)

    @cached_property
    def _figures(self) -> list[tuple[Any, ...]]:
        formula = self._formula()
        return list(zip(*each(formula.figures, self._tables(formula)), strict=True))

    @property
    def entropy(self) -> float:
        return float(sum(self._figures[0]))

    @property
    def ess(self) -> float:
        return float(1 / sum(self._figures[1]))

    def histogram(self) -> tuple[Array, Array]:
        return np.concatenate(self._figures[2]), np.concatenate(self._figures[3])

    @property
    def numeric_names(self) -> Sequence[str]:
        return [name for name in self.names if name not in self.support.labelled]

    def average(self, node: Node) -> Any:
        return self.averages([node])[0]

    def averages(self, nodes: Sequence[Node]) -> list[Any]:
        formula = self._formula()
        self.backend.refuse_typos(nodes)
        shares = partial(formula.shares_of_means, [*map(formula.recipe.slotted, nodes)])
        return [sum(parts) for parts in zip(*each(shares, self._tables(formula)), strict=True)]

    def allows(self, condition: Node) -> bool:
        formula = self._formula()
        allows = partial(formula.allows, formula.recipe.slotted(condition))
        return any(each(allows, self._tables(formula)))

    def quantile_of(self, node: Node, level: float, condition: Node | None) -> float:
        """Exact, by narrowing to the values between two pivots until all of them are pivots."""
        formula, low, high = self._formula(), -np.inf, np.inf
        self.backend.refuse_typos([*filter(None, (node, condition))])
        node, condition = map(formula.recipe.slotted, (node, condition or Number(1.0)))
        tables = self._tables(formula)
        while True:
            parts = each(partial(formula.pivots, node, condition, low, high), tables)
            pivots = np.unique(np.concatenate(parts))
            if not len(pivots):
                return np.nan
            below = partial(formula.masses, node, condition, np.append(pivots, np.inf))
            step = min(quantile_step(np.sum(each(below, tables), axis=0), level), len(pivots) - 1)
            low, high = pivots[step - 1] if step else low, float(pivots[step])
            if max(map(len, parts)) < MOST_PIVOTS // 2:
                return high

    def frame(self) -> Any:
        if not isinstance(self.support, FramePartitions):
            self._refuse()
        source, extra = self.support.source, {unused_name("p", self.names): self.probabilities}
        return beside(source, list(source.columns), extra)

    def marginal(self, names: Sequence[str]) -> pd.Series:
        sums = (
            self.frame()
            .groupby(list(names), dropna=False, observed=True)[unused_name("p", self.names)]
            .sum()
        )
        return sums.compute().sort_index().rename("p")

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise ProblemError("This needs the outcomes in memory. With Dask, use p and expect(f).")

    log_density = quantiles = draw = _refuse
