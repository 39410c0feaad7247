"""Which variables a problem ties together, and the cheapest way of summing over them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial, reduce
from typing import NamedTuple

import scipy

from maxent.backends.backend import Stated
from maxent.backends.factored.variables import Variables
from maxent.backends.statement import Statement
from maxent.core.ordering import Elimination, eliminate, neighbours
from maxent.errors import ProblemError, listing, magnitude
from maxent.features.factored import Scope
from maxent.features.halves import RANK_OF_A_PASS, Split
from maxent.language.constraints import column_or_node
from maxent.language.evaluate import no_variable
from maxent.language.linear import Part, Requirement, naming
from maxent.language.terms import Terms, factors_of, scope_of, terms_of
from maxent.language.tree import Call, Node, Number, call

MOST_CELLS = 20_000_000  # in the tables of a junction tree
MOST_TILED = 300_000_000  # outcomes
MOST_PARTS = 600  # values of the parts of terms that cross between the halves, on each side
MOST_SIDE_ENTRIES = 40_000_000  # states of one half × its tables
CELL_COST, TILED_COST = 25, 4  # in entries of a matrix of features, as a listed outcome's is too


class Feature(NamedTuple):
    """One column of the Program, from a requirement; or several, from a margin."""

    first: int
    stated: Stated
    part: Part | None
    terms: Terms
    whole: Node


class PriorPart(NamedTuple):
    scope: frozenset[str]
    node: Node
    logged: bool  # whether it is a term of log h, or a factor of h


class Plan(NamedTuple):
    """The listed variables in the order of the sum; their cliques, if it is by elimination."""

    names: list[str]
    cliques: list[Scope] | None
    cost: float


class Structure:
    def __init__(self, statement: Statement, stated: Sequence[Stated]) -> None:
        self.variables = Variables(statement.support)
        self.features = list(self._features(stated))
        with naming("the prior"):
            self.prior = list(self._prior_parts(statement))
        scopes = [scope for own in self.features for scope in own.terms]
        self.scopes = [*dict.fromkeys(filter(None, [*scopes, *(p.scope for p in self.prior)]))]

    def _features(self, stated: Sequence[Stated]) -> Iterator[Feature]:
        variables, first = self.variables, 0
        for item in stated:
            if isinstance(item, Requirement):
                with naming(item.relation):
                    nodes = [variables.readable(part.feature) for part in item.parts]
                for part, node in zip(item.parts, nodes, strict=True):
                    yield Feature(first, item, part, terms_of(node, variables), node)
                    first += 1
                continue
            for name in (str(name) for name in item.columns if str(name) not in variables.axes):
                raise ProblemError(no_variable(name, list(variables.axes)))
            yield Feature(
                first, item, None, {frozenset(map(str, item.columns)): Number(0.0)}, Number(0.0)
            )
            first += len(item.amounts)

    def _prior_parts(self, statement: Statement) -> Iterator[PriorPart]:
        variables, names = self.variables, self.variables.axes
        if own := getattr(statement.log_prior, "by_variable", None):
            yield from (PriorPart(frozenset([name]), node, True) for name, node in own.items())
        elif statement.has_prior:
            node = variables.readable(column_or_node(statement.given_prior, names))
            if statement.prior is None:
                yield from (PriorPart(*term, True) for term in terms_of(node, variables).items())
                return
            signed = []
            for factor in factors_of(node, variables):
                scope = scope_of(factor, names)
                if isinstance(factor, Call) and factor.op == "exp":
                    yield PriorPart(scope, factor.args[0], True)
                elif (
                    variables.is_small(scope)
                    and (variables.table(factor, sorted(scope))[0] < 0).any()
                ):
                    signed.append(factor)
                else:
                    yield PriorPart(scope, factor, False)
            if signed:  # their signs may cancel
                product = reduce(partial(call, "*"), signed)
                yield PriorPart(scope_of(product, names), product, False)

    def _numbered(self, names: Sequence[str]) -> list[Scope]:
        """The scopes among these variables."""
        places = dict(zip(names, range(len(names)), strict=True))
        own = (scope for scope in self.scopes if min(scope) in places)
        return sorted(tuple(sorted(map(places.__getitem__, scope))) for scope in own)

    @cached_property
    def blocks(self) -> list[list[str]]:
        """The independent sets of variables that have one which cannot be listed."""
        names, ranges = list(self.variables.axes), self.variables.ranges
        if not ranges:
            return []
        graph = neighbours(len(names), self._numbered(names))
        members = defaultdict(list)
        for name, label in zip(
            names, scipy.sparse.csgraph.connected_components(graph)[1], strict=True
        ):
            members[label].append(name)
        return [own for own in members.values() if not ranges.keys().isdisjoint(own)]

    @cached_property
    def owners(self) -> dict[str, int]:
        """The block of each variable that is in one."""
        return {name: at for at, names in enumerate(self.blocks) for name in names}

    def is_in_one_block(self, feature: Feature) -> bool:
        blocks = {self.owners.get(min(scope)) for scope in feature.terms if scope}
        return len(blocks) == 1 and None not in blocks

    @cached_property
    def plan(self) -> Plan:
        apart = self.owners
        names = [name for name in self.variables.axes if name not in apart]
        if not names:
            return Plan([], [], 0.0)
        by_name = sorted(names)  # so that the order in which they were named changes nothing
        found = eliminate([*map(self.variables.region.count, by_name)], self._numbered(by_name))
        ordered, plans = [by_name[variable] for variable in found.order], []
        if found.cells <= MOST_CELLS:
            plans.append(Plan(ordered, found.cliques, CELL_COST * found.cells))
        if not apart and names[1:] and (cost := self._tiled_cost(names)):
            plans.append(Plan(names, None, cost))
        if not plans:
            raise self._too_wide(ordered, found)
        return min(plans, key=lambda plan: plan.cost)

    def _tiled_cost(self, names: list[str]) -> float | None:
        if (size := self.variables.size(names)) > MOST_TILED:
            return None
        sizes, scopes = [*map(self.variables.region.count, names)], self._numbered(names)
        split = Split.of(sizes, scopes)
        parts = [sum(math.prod(sizes[v] for v in scope) for scope in own) for own in split.parts]
        states = max(math.prod(sizes[: split.middle]), math.prod(sizes[split.middle :]))
        if max(parts) > MOST_PARTS or states * (len(scopes) + max(parts)) > MOST_SIDE_ENTRIES:
            return None
        return TILED_COST * size * (1 + parts[1] / RANK_OF_A_PASS)

    def _too_wide(self, names: list[str], found: Elimination) -> ProblemError:
        cliques = ([names[variable] for variable in clique] for clique in found.cliques)
        tied = self.in_order(max(cliques, key=self.variables.size))
        size = self.variables.size(tied)
        in_all = f", and {magnitude(found.cells)} in all" if size <= MOST_CELLS else ""
        return ProblemError(
            f"The constraints and the prior tie {len(tied)} variables together ({listing(tied)}), "
            f"so an exact sum needs a table of {magnitude(size)} cells{in_all}. The limit is "
            f"{MOST_CELLS:,} cells in all, or {MOST_TILED:,} outcomes if each term has few "
            "variables. Drop some of the terms that join them, or merge levels."
        )

    def in_order(self, names: Iterable[str]) -> list[str]:
        own = set(names)
        return [name for name in self.variables.axes if name in own]

    @property
    def listing_cost(self) -> int:
        return self.variables.size(self.variables.axes) * (len(self.features) + TILED_COST)
