"""Problems on Dask data. Each partition compiles as an ordinary table does."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np

from maxent.arrays import Array
from maxent.core.certificate import log_probabilities
from maxent.core.program import Multipliers, Program
from maxent.errors import ProblemError
from maxent.features.partitioned import PartitionedRows, each, lazily
from maxent.features.rows import Chunk
from maxent.language.constraints import Margin, Relation, Statistic, as_node
from maxent.language.tree import Given, Name, Node, rewritten, walk
from maxent.model.compile import Stated, compile_features, read_log_prior, unusable_feature
from maxent.model.distribution import Distribution
from maxent.model.finite_distribution import FiniteDistribution, unused_name
from maxent.model.finite_space import ListedSpace
from maxent.model.layout import Group, Layout
from maxent.model.space import require_possible_conditions
from maxent.solvers.pipeline import Answer
from maxent.supports.partitions import Partition, Partitions, Slot
from maxent.supports.reading import is_partitioned

HISTOGRAM_POINTS = 2000  # quantiles from each partition


class Reading:
    """Trees with their Dask collections taken out, and the partitions that they need."""

    def __init__(self, support: Partitions) -> None:
        self.support = support
        self.collections: list[Any] = []
        self.columns: set[str] | None = set()

    def tree(self, node: Node) -> Node:
        for part in walk(node):
            if isinstance(part, Given) and callable(part.value):
                self.columns = None
            elif isinstance(part, Name) and self.columns is not None:
                self.columns.add(part.name)
        return rewritten(node, self._slotted)

    def _slotted(self, leaf: Node) -> Node:
        if not (isinstance(leaf, Given) and is_partitioned(leaf.value)):
            return leaf
        if not any(leaf.value is known for known in self.collections):
            self.collections.append(leaf.value)
        position = next(at for at, known in enumerate(self.collections) if known is leaf.value)
        return Given(Slot(position, leaf.value))

    def stated(self, item: Stated) -> Stated:
        if isinstance(item, Margin):
            for name in item.columns:
                self.tree(Name(str(name)))
            return item
        return replace(
            item,
            relation=Relation((), (), source=str(item.relation)),
            subject=self.tree(item.subject),
            parts=tuple(part._replace(feature=self.tree(part.feature)) for part in item.parts),
            condition=item.condition and self.tree(item.condition),
        )

    def tables(self) -> list[Any]:
        known = self.columns is not None and self.columns <= {*self.support.names, "pi"}
        return self.support.tables(self.columns if known else None, self.collections)


def _log_prior(priors: tuple[Any, Any], table: Partition) -> Array | None:
    return read_log_prior(table, *priors)


def _compiled(
    priors: tuple[Any, Any], stated: list[Stated], table: Partition
) -> tuple[Chunk, Layout]:
    log_prior = _log_prior(priors, table)
    features, layout = compile_features(table, stated, log_prior)
    return Chunk(features, log_prior), layout


def _chunk(priors: tuple[Any, Any], stated: list[Stated], table: Partition) -> Chunk:
    return _compiled(priors, stated, table)[0]


def _pattern(priors: tuple[Any, Any], stated: list[Stated], table: Partition) -> tuple[Any, Layout]:
    chunk, layout = _compiled(priors, stated, table)
    return chunk.features.rows(np.arange(min(table.size, 64))), layout


def _unusable(priors: tuple[Any, Any], layout: Layout, table: Partition) -> ProblemError | None:
    return unusable_feature(table, layout, _log_prior(priors, table))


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

    def _rows(self, stated: Sequence[Stated]) -> tuple[PartitionedRows, Layout]:
        reading = Reading(self.support)
        self._stated = [reading.stated(item) for item in stated]
        self._priors: Any = tuple(
            None if given is None
            else Statistic(reading.tree(Name(given) if isinstance(given, str) and given in self.support.names else as_node(given)))
            for given in self.priors
        )  # fmt: skip
        self._tables = reading.tables()
        pattern, layout = each(partial(_pattern, self._priors, self._stated), self._tables[:1])[0]
        parts = lazily(partial(_chunk, self._priors, self._stated), self._tables)
        heights = [height for height in self.support.heights or () if height]
        return PartitionedRows(parts, heights, pattern), layout

    def state(self, stated: Sequence[Stated]) -> None:
        rows, self._slotted_layout = self._rows(stated)
        pairs = zip(stated, self._slotted_layout.groups, strict=True)
        self.layout = Layout(
            [Group(item, group.width) for item, group in pairs], self._slotted_layout.order
        )
        if any(given is not None for given in self.priors) and rows.log_prior_total == -np.inf:
            raise ProblemError("The prior is zero everywhere, so no outcome is possible.")
        with np.errstate(all="ignore"):
            self.program = Program.build(rows, self.layout.targets(), self.ratio_bounds)

    @cached_property
    def prior(self) -> Distribution:
        rows = PartitionedSpace(self.support, *self.priors, None)._rows([])[0]
        return PartitionedDistribution(
            self.support, rows, Multipliers(np.zeros(0), rows.log_prior_total), None
        )

    def unusable(self) -> ProblemError | None:
        return next(
            filter(
                None, each(partial(_unusable, self._priors, self._slotted_layout), self._tables)
            ),
            None,
        )

    def distribution(self, answer: Answer) -> Distribution:
        program = answer.program
        assert isinstance(program.rows, PartitionedRows)
        return PartitionedDistribution(
            self.support, program.rows, answer.checked.multipliers, program.caps
        )

    def require_conditions(self, answer: Answer, distribution: Distribution) -> None:
        require_possible_conditions(self.layout, distribution)


def _probabilities(
    multipliers: Multipliers, caps: tuple[float, float] | None, chunk: Chunk
) -> Array:
    return np.asarray(np.exp(log_probabilities(multipliers, caps, chunk)))


def _partial_average(node: Node, table: Partition, p: Array) -> Any:
    return FiniteDistribution(table, p).average(node)


def _figures(p: Array) -> tuple[float, float, Array]:
    positive = p[p > 0]
    return -positive @ np.log(positive), p @ p, np.quantile(p, np.linspace(0, 1, HISTOGRAM_POINTS))


class PartitionedDistribution(Distribution):
    def __init__(
        self,
        support: Partitions,
        rows: PartitionedRows,
        multipliers: Multipliers,
        caps: tuple[float, float] | None,
    ) -> None:
        self.support, self.heights = support, rows.heights
        self.names, self.lone = support.names, support.lone
        self.parts = lazily(partial(_probabilities, multipliers, caps), rows.parts)

    @cached_property
    def p(self) -> Any:
        return self.support.collected(self.parts)

    @cached_property
    def _figures(self) -> list[tuple[Any, ...]]:
        return list(zip(*each(_figures, self.parts), strict=True))

    @property
    def entropy(self) -> float:
        return float(sum(self._figures[0]))

    @property
    def ess(self) -> float:
        return float(1 / sum(self._figures[1]))

    def histogram(self) -> tuple[Array, Array]:
        """Quantiles of p from each partition, and the number of rows that each stands for."""
        return np.concatenate(self._figures[2]), np.repeat(
            self.heights, HISTOGRAM_POINTS
        ) / HISTOGRAM_POINTS

    @property
    def numeric_names(self) -> Sequence[str]:
        source = self.support.source
        return (
            self.names
            if self.lone
            else [str(name) for name, kind in source.dtypes.items() if kind.kind in "biuf"]
        )

    def average(self, node: Node) -> Any:
        reading = Reading(self.support)
        node = reading.tree(node)
        return sum(each(partial(_partial_average, node), reading.tables(), self.parts))

    def frame(self) -> Any:
        if self.lone:
            self._refuse()
        return self.support.source.assign(**{unused_name("p", self.names): self.p})

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise ProblemError("This needs the outcomes in memory. With Dask, use p and expect(f).")

    log_density = quantiles = draw = _refuse
