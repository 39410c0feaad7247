"""A distribution on a product, made of parts that are independent of each other."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.backends.distribution import Distribution
from maxent.backends.factored.joints import Joint, Table, TooWideError
from maxent.backends.factored.variables import Variables
from maxent.backends.listed.distribution import FiniteDistribution
from maxent.core.tolerances import ROUGH_TOL, UNDERFLOWED
from maxent.errors import ConvergenceError, ProblemError, magnitude, shorten
from maxent.features.factored import Scope, Term
from maxent.language.terms import Terms, centred, factors_of, scope_of, terms_of, total_of
from maxent.language.tree import Call, Name, Node, Number, call, show
from maxent.language.values import Labels
from maxent.supports.columns import one_spelling
from maxent.supports.finite import Product

FEW_CELLS = 256  # up to here, a term is averaged over its whole table without looking for factors
FEW_PAIRS = 50  # of terms; a product of two longer sums goes by their covariance
LISTED = -1  # the part that has all the variables outside the blocks


class FactoredDistribution(Distribution):
    """`places` numbers the variables of `joint`. `together` joins blocks, for a question."""

    lone = False

    def __init__(
        self,
        variables: Variables,
        joint: Joint,
        places: dict[str, int],
        blocks: Sequence[Distribution] = (),
        together: Callable[["FactoredDistribution", Collection[str]], Distribution] | None = None,
    ) -> None:
        self.variables, self.joint, self.places = variables.about(self._place), joint, places
        self.blocks, self.together = blocks, together
        self.names, self.continuous = list(variables.axes), variables.region.continuous
        self.parts = dict.fromkeys(places, LISTED)
        self.parts |= {name: at for at, block in enumerate(blocks) for name in block.names}

    @cached_property
    def _drawn(self) -> Array:
        return self.joint.draw(1, np.random.default_rng(0))[:, 0]

    def _place(self, name: str) -> float:
        if name in self.places:
            return float(self._drawn[self.places[name]])
        block = self.blocks[self.parts[name]]
        if name in self.variables.ranges:
            return block.typical(Name(name), 0.5, None)
        return float(block.marginal([name]).argmax())

    def _terms(self, node: Node) -> Terms:
        """Whole, if it lies in one block."""
        if self._part(names := scope_of(node, self.parts)) not in (LISTED, None):
            return {names: node}
        return centred(terms_of(node, self.variables), self.variables)

    @cached_property
    def numeric_names(self) -> Sequence[str]:
        own = (
            n for n in self.places if not isinstance(self.variables.product([n]).lookup(n), Labels)
        )
        numeric = {*own, *(name for block in self.blocks for name in block.numeric_names)}
        return [name for name in self.names if name in numeric]

    @cached_property
    def entropy(self) -> float:
        return self.joint.entropy + sum(block.entropy for block in self.blocks)

    @contextmanager
    def _exactly(self, question: Callable[[], str]) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"):
                yield
        except TooWideError as error:
            raise ProblemError(
                f"{shorten(question())} ties too many variables together: an exact sum would need "
                f"a table of {magnitude(error.args[0])} cells. Estimate it from rvs()."
            ) from None

    def _scope(self, names: Collection[str]) -> Scope:
        return tuple(sorted(map(self.places.__getitem__, names)))

    def _table(self, node: Node, names: Collection[str]) -> Table:
        self.joint.require_room(scope := self._scope(names))
        return scope, self.variables.table(node, sorted(names, key=self.places.__getitem__))[0]

    def _part(self, names: Collection[str]) -> int | None:
        """None if they lie in several."""
        parts = {self.parts[name] for name in names} or {LISTED}
        return min(parts) if len(parts) == 1 else None

    def average(self, node: Node) -> Any:
        return self.averages([node])[0]

    def averages(self, nodes: Sequence[Node]) -> list[Any]:
        totals, small = np.zeros(len(nodes)), []
        within: dict[int, dict[int, list[Node]]] = defaultdict(lambda: defaultdict(list))
        with self._exactly(lambda: ", ".join(f"E[{show(node)}]" for node in nodes[:3])):
            for at, node in enumerate(map(self.variables.readable, nodes)):
                if (quick := self._product_of_sums(node)) is not None:
                    totals[at] = quick
                    continue
                for names, term in self._terms(node).items():
                    if (part := self._part(names)) not in (LISTED, None):
                        within[part][at].append(term)
                    elif part == LISTED and names and self.variables.size(names) <= FEW_CELLS:
                        small.append((at, *self._table(term, names)))
                    else:
                        totals[at] += self._mean_of_term(term)
            scopes = list(dict.fromkeys(scope for _, scope, _ in small))
            shares = dict(zip(scopes, self.joint.marginals(scopes) if scopes else [], strict=True))
            for at, scope, table in small:
                totals[at] += np.sum(shares[scope] * table, where=shares[scope] > 0)
            for part, own in within.items():
                totals[list(own)] += self.blocks[part].averages([*map(total_of, own.values())])
        return list(totals)

    def means(self, pairs: Sequence[tuple[Node, Node | None]]) -> list[Any]:
        for condition in dict.fromkeys(condition for _, condition in pairs if condition):
            if 0 < self.average(condition) < UNDERFLOWED:
                raise ConvergenceError(f"{shorten(show(condition))} is too rare for float64.")
        return super().means(pairs)

    def _mean_of_term(self, term: Node) -> float:
        if options := _alternatives(term):
            misses = [call("not", option) for option in options]
            if (share := 1 - self._mean_of_term(call("and", *misses))) > ROUGH_TOL**0.5:
                return share
            firsts = (call("and", option, *misses[:at]) for at, option in enumerate(options))
            return sum(map(self._mean_of_term, firsts))  # which keeps a rare event's digits
        by_part: dict[int | None, list[tuple[Node, frozenset[str]]]] = defaultdict(list)
        for factor in factors_of(term, self.variables):
            names = scope_of(factor, self.parts)
            by_part[self._part(names)].append((factor, names))
        if None in by_part:
            assert self.together is not None
            return float(self.together(self, scope_of(term, self.parts)).average(term))
        tables = [self._table(*own) for own in by_part.pop(LISTED, ())]
        means = (
            self.blocks[part or 0].average(
                reduce(lambda a, b: call("*", a, b), (f for f, _ in own))
            )
            for part, own in by_part.items()
        )
        return float(self.joint.mean_product(tables) * math.prod(means))

    def _product_of_sums(self, node: Node) -> float | None:
        if not isinstance(node, Call) or (node.op != "*" and (node.op, node.args[1:]) != SQUARE):
            return None
        sides = [node.args[0], node.args[node.op == "*"]]
        terms = [self._terms(side) for side in sides]
        if min(map(len, terms)) < 2 or math.prod(map(len, terms)) <= FEW_PAIRS:
            return None
        matrix = self._covariance(terms)
        return None if matrix is None else float(matrix[0, 1] + math.prod(self.averages(sides)))

    def _covariance(self, sums: Sequence[Terms]) -> Array | None:
        """None unless each term lies within a block or a clique."""
        listed = []
        within: dict[int, dict[int, list[Node]]] = defaultdict(lambda: defaultdict(list))
        for at, terms in enumerate(sums):
            for names, term in ((names, term) for names, term in terms.items() if names):
                if (part := self._part(names)) is None:
                    return None
                if part == LISTED:
                    scope, table = self._table(term, names)
                    listed.append(Term.of(scope, at, table - table.flat[0]))
                else:
                    within[part][at].append(term)
        if (matrix := self.joint.covariance(listed, len(sums))) is not None:
            for part, own in within.items():
                added = self.blocks[part].covariance_of([*map(total_of, own.values())])
                matrix[np.ix_(list(own), list(own))] += added
        return matrix

    def covariance_of(self, nodes: Sequence[Node]) -> Array:
        with self._exactly(lambda: "The covariance"):
            sums = [self._terms(self.variables.readable(node)) for node in nodes]
            matrix = self._covariance(sums)
        return super().covariance_of(nodes) if matrix is None else matrix

    def divergence_from(self, other: "FactoredDistribution") -> float:
        """The other's log p is a sum of small tables, each of which needs one marginal."""
        names = {place: name for name, place in other.places.items()}
        if self.blocks or other.blocks:
            raise ProblemError("A divergence takes at most three variables that cannot be listed.")
        with self._exactly(lambda: "The divergence"):
            tables = []
            for scope, logs in other.joint.log_tables():
                own = [self.places[names[variable]] for variable in scope]
                tables.append((tuple(sorted(own)), logs.transpose(np.argsort(own))))
            shares = self.joint.marginals([scope for scope, _ in tables])
            means = (
                np.sum(p * logs, where=p > 0) for p, (_, logs) in zip(shares, tables, strict=True)
            )
            return max(-float(sum(means)) - self.entropy, 0.0)

    def marginal(self, names: Sequence[str]) -> pd.Series:
        if self.variables.ranges.keys() & names:
            return super().marginal(names)
        order = sorted(self.places.keys() & names, key=self.places.__getitem__)
        with self._exactly(lambda: f"The marginal of {', '.join(names)}"):
            self.joint.require_room((), self.variables.size(names))
            shares = self.joint.marginals([self._scope(order)])[0] if order else np.ones(())
        for block in self.blocks:
            if own := [name for name in block.names if name in names]:
                order += own
                shares = np.multiply.outer(shares, block.marginal(own).to_numpy())
        outcomes = self.variables.product(order)
        return FiniteDistribution(outcomes, shares.ravel()).marginal(names)

    def log_density(self, points: Any) -> Any:
        columns, shape = self.point_columns(points)
        named = dict(zip(self.names, columns, strict=True))
        codes = np.zeros((len(self.joint.sizes), len(columns[0])), dtype=np.intp)
        for name, place in self.places.items():
            axis, column = one_spelling(pd.Index(self.variables.axes[name]), named[name])
            codes[place] = axis.get_indexer(column)
        with np.errstate(all="ignore"):
            logs = np.where(codes.min(axis=0) < 0, -np.inf, self.joint.log_p(codes.clip(0)))
        for block in self.blocks:
            logs = logs + block.log_density({name: named[name] for name in block.names})
        return logs.reshape(shape)[()]

    def draw(self, count: int, generator: np.random.Generator) -> pd.DataFrame:
        codes, axes = self.joint.draw(count, generator), self.variables.axes
        columns = {name: pd.Index(axes[name]).take(codes[at]) for name, at in self.places.items()}
        for block in self.blocks:
            columns |= dict(block.draw(count, generator).items())
        labels = zip(self.variables.columns, self.names, strict=True)
        return pd.DataFrame({label: columns[name] for label, name in labels})

    def quantiles(self, levels: Any, *, upper: bool) -> Any:
        self.require_one_variable()

    def quantile_of(self, node: Node, level: float, condition: Node | None) -> float:
        node = self.variables.readable(node)
        names = scope_of(call("+", node, self.variables.readable(condition or node)), self.parts)
        if (part := self._part(names)) is None:
            assert self.together is not None
            return self.together(self, names).quantile_of(node, level, condition)
        if part != LISTED:
            return self.blocks[part].quantile_of(node, level, condition)
        order = sorted(names) or list(self.places)[:1]
        few = FiniteDistribution(self.variables.product(order), self.marginal(order).to_numpy())
        return few.quantile_of(node, level, condition)

    def frame(self) -> pd.DataFrame:
        raise ProblemError(
            "These outcomes are too many to list. From Python, ask for marginal(names), or for a "
            "sample by rvs(size)."
        )

    @property
    def probabilities(self) -> Any:
        return self.frame()


SQUARE = "^", (Number(2.0),)


def _alternatives(node: Node) -> list[Node]:
    """Conditions of which the node says that at least one holds."""
    if isinstance(node, Call) and node.op == "not" and getattr(node.args[0], "op", "") == "and":
        return [call("not", part) for part in node.args[0].args]  # type: ignore[union-attr]
    return list(node.args) if isinstance(node, Call) and node.op == "or" else []


class ListedOnRequest(FiniteDistribution):
    """For a product that could be listed. It is, once a question needs that."""

    def __init__(self, outcomes: Product, factored: FactoredDistribution) -> None:
        self.outcomes, self.factored = outcomes, factored
        self.names, self.lone = outcomes.names, outcomes.lone

    @cached_property
    def log_p(self) -> Array:
        places = [self.factored.places[name] for name in self.names]
        return self.factored.joint.listed_logs().transpose(places).ravel()

    @cached_property
    def p(self) -> Array:  # type: ignore[override]
        return np.asarray(np.exp(self.log_p))

    @cached_property
    def entropy(self) -> float:
        return self.factored.entropy

    def averages(self, nodes: Sequence[Node]) -> list[Any]:
        with suppress(ProblemError):
            return self.factored.averages(nodes)
        return [FiniteDistribution.average(self, node) for node in nodes]

    def average(self, node: Node) -> Any:
        return self.averages([node])[0]

    def marginal(self, names: Sequence[str]) -> pd.Series:
        with suppress(ProblemError):
            return self.factored.marginal(names)
        return super().marginal(names)
