"""From the terms on listed variables to a Program."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from maxent.arrays import NOISE_MARGIN, Array
from maxent.backends.factored.structure import Feature, Structure
from maxent.backends.listed.features import margin_codes, read_log_prior, require_conditions
from maxent.core.cliques import CliqueRows, Consistent
from maxent.core.junction import JunctionTree
from maxent.core.normalisers import Normaliser
from maxent.core.program import FAR_OFFSET, LARGEST_FEATURE, Program, Survey, Targets
from maxent.errors import PriorError, ProblemError, shorten
from maxent.features.factored import Factors, Scope, Term, projection
from maxent.features.halves import TiledRows
from maxent.features.rows import Chunk, Rows
from maxent.language.constraints import Statistic
from maxent.language.linear import Requirement, naming
from maxent.language.margin import Margin
from maxent.language.terms import scope_of
from maxent.language.tree import LOGICAL, Call, Node, call, show, walk
from maxent.supports.finite import Product


class Nodes(NamedTuple):
    """An independent block on its quadrature nodes, with some of the Program's features."""

    chunk: Chunk
    features: Array
    origin: Array


class Tables:
    """The blocks come first among the variables, each as one whose values are its nodes."""

    def __init__(self, structure: Structure, targets: Targets) -> None:
        self.structure, self.variables, self.plan = structure, structure.variables, structure.plan
        self.places = {name: at for at, name in enumerate(self.plan.names, len(structure.blocks))}
        self.origin, self.precision, self.rounding = np.zeros((3, len(targets.lower)))
        self.constant, self.priors = 0.0, dict[Scope, Array]()
        for part in (part for part in structure.prior if part.scope <= self.places.keys()):
            self._add_prior(part.scope, Statistic(part.node), logged=part.logged)
        self.terms = [term for feature in structure.features for term in self._terms(feature)]
        rounding = targets.rounding + self.rounding
        self.targets = replace(targets, precision=self.precision, rounding=rounding)

    def _numbered(self, scope: frozenset[str]) -> tuple[list[str], Scope]:
        names = sorted(scope, key=self.places.__getitem__)
        return names, tuple(map(self.places.__getitem__, names))

    def _terms(self, feature: Feature) -> Iterator[Term]:
        item, at = feature.stated, feature.first
        own = {scope: node for scope, node in feature.terms.items() if scope <= self.places.keys()}
        if not any(own) and self.structure.is_in_one_block(feature):
            own = {}  # the block takes it whole, with its constant
        if isinstance(item, Margin):
            if not own:
                raise ProblemError(
                    f"{item} is tied to a variable that cannot be listed. Write P[...] == share."
                )
            names, scope = self._numbered(*own)
            outcomes = self.variables.product(names)
            codes = outcomes.flat(margin_codes(outcomes, item)).astype(np.intp)
            yield Term(scope, np.arange(len(codes)), at + codes, np.ones(len(codes)))
            return
        with naming(item.relation):
            self._require_conditions(item)
            tables = [(scope, self._table(feature, scope, node)) for scope, node in own.items()]
        origins = []
        for tied, table in tables:
            least, greatest = float(table.min()), float(table.max())
            if min(abs(least), abs(greatest)) > FAR_OFFSET * (greatest - least):
                self.rounding[at] += self.precision[at] * abs(least) * (len(feature.terms) > 1)
                origins.append(least)
                table = table - least
            if tied:
                yield Term.of(self._numbered(tied)[1], at, table)
        self.origin[at] = math.fsum(origins)

    def _excluded(self, scope: Scope) -> Array:
        """The cells of a table that some factor of the prior rules out by itself."""
        sizes = [self.variables.region.count(name) for name in self.plan.names]
        sizes = [0] * len(self.structure.blocks) + sizes
        own = (tied for tied in self.priors if {*tied} <= {*scope})
        flags = [self.priors[tied][projection(sizes, scope, tied)] == -np.inf for tied in own]
        return np.asarray(np.any(flags, axis=0)).reshape([sizes[v] for v in scope] if flags else ())

    def _table(self, feature: Feature, scope: frozenset[str], node: Node) -> Array:
        names, at = self._numbered(scope)[0], feature.first
        table, rounding = self.variables.table(node, names)
        if not (abs(table) < LARGEST_FEATURE).all():
            table = np.where(self._excluded(self._numbered(scope)[1]), 0.0, table)
        if not (usable := abs(table) < LARGEST_FEATURE).all():
            where = self.variables.product(names).describe(int(usable.argmin())) if names else "all"
            raise ProblemError(
                f"{shorten(show(node))} is {table.flat[usable.argmin()]:g} at {where}. A feature "
                f"must be a number below {LARGEST_FEATURE:g} in size."
            )
        self.precision[at] = max(self.precision[at], rounding.relative)
        if rounding.absolute is not None:
            errors = np.nan_to_num(rounding.absolute, posinf=0.0)
            self.rounding[at] += np.median(errors)
            for bound in feature.part[1:] if feature.part and len(feature.terms) == 1 else ():
                table = np.where(abs(table - bound) <= NOISE_MARGIN * errors, bound, table)
        return table

    def _require_conditions(self, item: Requirement) -> None:
        moments = (n for n in walk(item.subject) if isinstance(n, Call) and n.op in ("P", "given"))
        for moment in moments:
            test, given = moment.args[-1], moment.op == "given"
            if given or getattr(test, "op", "") not in LOGICAL:
                test = self.variables.readable(test)
                scope = scope_of(test, self.variables.axes)
                if scope <= self.places.keys():
                    names = self._numbered(scope)[0]
                    require_conditions(self.variables.product(names), call("P", test))
                    if given and not self.variables.table(test, names)[0].any():
                        raise ProblemError(f"no outcome has {shorten(show(test))}.")

    def _add_prior(self, names: frozenset[str], part: Statistic, *, logged: bool) -> None:
        order, scope = self._numbered(names)
        outcomes = self.variables.product(order) if order else Product({"x": range(1)})
        logs = read_log_prior(outcomes, *((None, part) if logged else (part, None)))
        assert logs is not None
        if scope:
            self.priors[scope] = self.priors.get(scope, 0.0) + logs
        else:
            self.constant += float(logs[0])

    def program(self, blocks: Sequence[Nodes] = ()) -> Program:
        origin, terms = self.origin.copy(), list(self.terms)
        priors = {(at,): own.chunk.log_h for at, own in enumerate(blocks)} | self.priors
        for at, own in enumerate(blocks):
            origin[own.features] += own.origin
            columns = zip(own.features.tolist(), own.chunk.features.dense().T, strict=True)
            terms += [Term.of((at,), *column) for column in columns]
        sizes = [own.chunk.features.height for own in blocks]
        sizes += map(self.variables.region.count, self.plan.names)
        if self.constant:
            priors[(0,)] = priors.get((0,), np.zeros(sizes[0])) + self.constant
        factors, log_prior = Factors.of(sizes, terms, len(origin), list(priors)), None
        if priors:
            log_prior = np.concatenate(list(priors.values()))
            log_prior = np.pad(log_prior, (0, factors.starts[-1] - len(log_prior)))
        rows: Rows
        if self.plan.cliques is None:
            rows, normaliser = TiledRows(factors, log_prior), Normaliser()
        else:
            cliques = [tuple(v + len(blocks) for v in clique) for clique in self.plan.cliques]
            tree = JunctionTree(sizes, [*((at,) for at in range(len(blocks))), *cliques])
            rows, normaliser = CliqueRows.of(tree, factors, log_prior), Consistent.of(tree)
        if log_prior is not None and log_prior.min() == -np.inf and rows.log_prior_total == -np.inf:
            raise PriorError(" is zero everywhere, so no outcome is possible.")
        survey = Survey(np.subtract(*factors.extremes[::-1]), np.zeros(len(origin)))
        return Program(rows, self.targets.moved(origin), normaliser, survey)
