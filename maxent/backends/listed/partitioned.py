"""Problems on Dask data. Each partition compiles as an ordinary table does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.backends.backend import require_possible_conditions
from maxent.backends.distribution import Distribution
from maxent.backends.layout import Layout
from maxent.backends.listed.backend import ListedSpace
from maxent.backends.listed.distribution import FiniteDistribution, unused_name
from maxent.backends.listed.features import (
    Stated,
    compile_features,
    read_log_prior,
    unusable_feature,
)
from maxent.backends.pipeline import Answer
from maxent.core.program import Multipliers, Program, log_probabilities
from maxent.errors import ProblemError
from maxent.features.block import Block
from maxent.features.partitioned import PartitionedRows, each, lazily
from maxent.features.rows import Chunk
from maxent.language.constraints import Margin, Relation, Statistic, column_or_node
from maxent.language.evaluate import CONSTANTS, Evaluator
from maxent.language.linear import Requirement, naming
from maxent.language.tree import Call, Given, Name, Node, Number, Text, rewritten, walk
from maxent.supports.conversion import is_partitioned
from maxent.supports.finite import Table
from maxent.supports.partitions import Columns, FramePartitions, Partition, Partitions, Slot, beside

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
        self.priors = [
            None if given is None else Statistic(self.slotted(column_or_node(given, names)))
            for given in priors
        ]
        self.names = set(names)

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
        return self.compiled(table)[0]

    def pattern(self, table: Partition) -> tuple[Block, Layout]:
        chunk, layout = self.compiled(table)
        return chunk.features.rows(np.arange(min(table.size, 64))), layout

    def unusable(self, table: Partition) -> ProblemError | None:
        chunk, layout = self.compiled(table)
        return unusable_feature(table, layout, chunk.log_prior)


class PartitionedSpace(ListedSpace):
    support: Partitions

    def __init__(
        self,
        support: Partitions,
        prior: Any,
        log_prior: Any,
        ratio_bounds: tuple[float, float] | None,
    ) -> None:
        self.support, self.ratio_bounds, self.priors = support, ratio_bounds, (prior, log_prior)
        self.levels: dict[str, pd.Series] = {}

    def recipe(self) -> Recipe:
        return Recipe(self.support.names, self.priors, self.statement)

    def state(self, stated: Sequence[Stated]) -> None:
        self.statement = stated
        recipe = self.recipe()
        tables = self.support.tables(recipe.columns, recipe.collections)
        self.refuse_typos([item.subject for item in stated if isinstance(item, Requirement)])
        pattern, layout = each(recipe.pattern, tables[:1])[0]
        pairs = zip(stated, layout.groups, strict=True)
        self.layout = Layout(
            [replace(group, stated=item) for item, group in pairs], layout.order, layout.precision
        )
        heights = [height for height in self.support.heights or () if height]
        rows = PartitionedRows(lazily(recipe.chunk, tables), heights, pattern)
        if all(given is None for given in self.priors):
            rows.least_log_prior, rows.log_prior_total = 0.0, float(np.log(rows.count))
        elif rows.log_prior_total == -np.inf:
            raise ProblemError("The prior is zero everywhere, so no outcome is possible.")
        self.stated = Program.build(rows, self.layout.targets(), self.ratio_bounds)

    def refuse_typos(self, nodes: Sequence[Node]) -> None:
        """No one partition can tell a mistyped label from one that only the others have."""
        priors = [column_or_node(p, self.support.names) for p in self.priors if isinstance(p, str)]
        tests = [
            (name.name, part)
            for node in (*nodes, *priors)
            for part in walk(node)
            if isinstance(part, Call) and part.op in ("==", "!=", "in")
            for name in part.args[:2]
            if isinstance(name, Name)
            and name.name in self.support.labelled
            and all(isinstance(other, Text | Number) for other in part.args if other is not name)
        ]
        if names := sorted({name for name, _ in tests} - set(self.levels)):
            found = each(partial(_levels, names), self.support.tables(set(names), []))
            for name, parts in zip(names, zip(*found, strict=True), strict=True):
                self.levels[name] = pd.concat(parts).drop_duplicates()
        for name, test in tests:
            if len(self.levels[name]) < MOST_LEVELS_COMPARED:
                Evaluator(Table(self.levels[name].to_frame(name)))(test)

    @cached_property
    def prior(self) -> Distribution:
        bare = PartitionedSpace(self.support, *self.priors, None)
        bare.state([])
        return PartitionedDistribution(
            bare, bare.program, Multipliers(np.zeros(0), bare.log_prior_total)
        )

    def unusable(self) -> ProblemError | None:
        recipe = self.recipe()
        found = each(recipe.unusable, self.support.tables(recipe.columns, recipe.collections))
        return next(filter(None, found), None)

    def distribution(self, answer: Answer) -> Distribution:
        return PartitionedDistribution(self, answer.program, answer.checked.multipliers)

    def require_conditions(self, answer: Answer, distribution: Distribution) -> None:
        require_possible_conditions(self.layout, distribution)


@dataclass(frozen=True, eq=False)
class Formula:
    """p on any partition, however the rows are grouped."""

    recipe: Recipe
    changes: Sequence[Callable[[Chunk], Chunk]]
    multipliers: Multipliers
    caps: tuple[float, float] | None

    def p(self, table: Partition) -> Array:
        return np.asarray(np.exp(self.log_p(table)))

    def log_p(self, table: Partition) -> Array:
        chunk = reduce(lambda chunk, change: change(chunk), self.changes, self.recipe.chunk(table))
        return log_probabilities(self.multipliers, self.caps, chunk)

    def shares_of_means(self, nodes: list[Node], table: Partition) -> list[Any]:
        return FiniteDistribution(table, self.p(table)).averages(nodes)

    def allows(self, condition: Node, table: Partition) -> bool:
        return FiniteDistribution(table, (self.log_p(table) > -np.inf) * 1.0).allows(condition)

    def figures(self, table: Partition) -> tuple[float, float, Array, Array]:
        """Shares of the entropy and of Σ p²; quantiles of p, and the rows that each stands for."""
        part = FiniteDistribution(table, self.p(table))
        levels = np.linspace(0, 1, min(HISTOGRAM_POINTS, table.size))
        counts = np.full(len(levels), table.size / len(levels))
        return part.entropy, float(part.p @ part.p), np.quantile(part.p, levels), counts


class PartitionedDistribution(Distribution):
    def __init__(self, space: PartitionedSpace, program: Program, multipliers: Multipliers) -> None:
        assert isinstance(program.rows, PartitionedRows)
        self.space, self.support = space, space.support
        self.names, self.lone = self.support.names, self.support.lone
        self.answer = program.rows.changes, multipliers, program.caps

    def _formula(self) -> Formula:
        return Formula(self.space.recipe(), *self.answer)

    def _tables(self, formula: Formula) -> list[Any]:
        return self.support.tables(formula.recipe.columns, formula.recipe.collections)

    @cached_property
    def p(self) -> Any:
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
        self.space.refuse_typos(nodes)
        shares = partial(formula.shares_of_means, [*map(formula.recipe.slotted, nodes)])
        return [sum(parts) for parts in zip(*each(shares, self._tables(formula)), strict=True)]

    def allows(self, condition: Node) -> bool:
        formula = self._formula()
        return any(
            each(partial(formula.allows, formula.recipe.slotted(condition)), self._tables(formula))
        )

    def frame(self) -> Any:
        if not isinstance(self.support, FramePartitions):
            self._refuse()
        return beside(
            source := self.support.source,
            list(source.columns),
            {unused_name("p", self.names): self.p},
        )

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise ProblemError("This needs the outcomes in memory. With Dask, use p and expect(f).")

    log_density = quantiles = draw = _refuse
