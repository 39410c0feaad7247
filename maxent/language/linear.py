"""Each constraint as bounds on the expectation of one feature, where it is linear in p."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from maxent.errors import ProblemError, shorten
from maxent.language.constraints import Relation
from maxent.language.evaluate import MIRRORED, Evaluator
from maxent.language.moments import Thresholds, at_thresholds
from maxent.language.polynomial import implied_value
from maxent.language.terms import total_of
from maxent.language.tree import (
    Call,
    Given,
    Node,
    Number,
    call,
    conditioned,
    has_moment,
    is_moment,
    minus,
    scaled,
    show,
    unconditioned,
    walk,
)

Terms = list[tuple[float, Node]]  # coefficients and moments
# A moment can lean on those of lower rank: a correlation needs variances, which need means.
RANKS = {"E": 0, "P": 0, "Quantile": 0, "Var": 1, "Std": 1, "Cov": 2, "Corr": 2}
FREE_RANK = 3
LARGEST_SPREAD = 1e150  # whose square is finite


class Part(NamedTuple):
    feature: Node
    lower: Any
    upper: Any


@dataclass(frozen=True, eq=False)
class Requirement:
    """lower ≤ subject ≤ upper as the user put it, and the linear parts that say the same.

    A quantile or a two-sided conditional can have two parts, of which at most one binds. A
    constraint that is not linear has none.
    """

    relation: Relation
    subject: Node
    lower: Any
    upper: Any
    spread: Any
    parts: tuple[Part, ...]
    softness: Any = 0.0
    condition: Node | None = None  # which must keep a positive probability
    form: str = "mean"  # the subject is E[feature] ("mean"), its "root", or "other"
    rounding: Any = 0.0  # what cancellation left in the target of its one part
    draft: bool = False  # whether it is only a step in a search, whose rounding need not be known
    tangent: bool = False  # whether its part says the same only near the answer
    factor: float = 1.0  # the user's target over this one, where a coefficient was divided out
    thresholds: Thresholds = field(default_factory=dict)  # at which its part takes each CVaR

    @classmethod
    def plain(cls, relation: Relation, part: Part, spread: float = 0.0) -> "Requirement":
        """On E[feature] itself, in the words of a relation that it stands in for."""
        return cls(relation, call("E", part.feature), *part[1:], spread, (part,), spread**2)

    @classmethod
    def watching(cls, feature: Node) -> "Requirement":
        """A feature with no target."""
        return cls.plain(Relation((), (), source=show(feature)), Part(feature, -np.inf, np.inf))

    @property
    def is_free(self) -> bool:
        """Whether it is linear only once a search has found some moments."""
        return not self.parts

    def smooth(self) -> tuple[Node, Any, Any]:
        """The subject and its bounds, with a hard Std as its square and CVaRs at thresholds."""
        subject, ends = at_thresholds(self.subject, self.thresholds), (self.lower, self.upper)
        if self.form != "root":
            return subject, *ends
        moment, condition = unconditioned(subject)
        lower, upper = (end * abs(end) for end in ends)
        return conditioned(call("Var", *moment.args), condition), lower, upper

    def touching(self, mean: float) -> "Requirement":
        """That its subject equals its tangent, whose mean this is."""
        return replace(self, subject=self.smooth()[0], lower=mean, upper=mean, spread=0.0)

    @property
    def is_plain(self) -> bool:
        """Whether its subject is E[φ] under any distribution, which a variance is not."""
        moments = (part for part in walk(self.subject) if isinstance(part, Call))
        return not self.tangent and all(m.op in ("E", "P") for m in moments if is_moment(m))


class NotLinearError(Exception):
    """The moments that would make a constraint linear are not all fixed."""


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Say where a ProblemError arose."""
    try:
        yield
    except ProblemError as error:
        raise ProblemError(f"In {shorten(place)}: {error}") from error.__cause__


def linearise(
    relations: Sequence[Relation], under_prior: Callable[[Node], Any]
) -> list[Requirement]:
    reader = Linearisation(under_prior)
    stated = []
    for relation in relations:
        with naming(relation):
            stated.append(reader.rearranged(relation))
    done: dict[int, Requirement] = {}
    for position in sorted(range(len(stated)), key=lambda at: _rank(stated[at][0])):
        with naming(relations[position]):
            done[position] = reader.requirement(relations[position], *stated[position])
    return [done[position] for position in range(len(stated))]


def _rank(terms: Terms) -> tuple[bool, int, bool]:
    if not all(_can_be_linear(term) for _, term in terms):
        return True, FREE_RANK, True
    moments = [unconditioned(moment) for _, moment in terms]
    conditional = any(condition is not None for _, condition in moments)
    return conditional, max(RANKS[moment.op] for moment, _ in moments), len(terms) > 1


def _total(terms: Terms) -> Node:
    return total_of([scaled(*term) for term in terms])


def _can_be_linear(term: Node) -> bool:
    if not is_moment(term):
        return False
    moment, condition = unconditioned(term)
    return moment.op in RANKS and not any(
        map(has_moment, (*moment.args, condition or moment.args[0]))
    )


class Linearisation:
    def __init__(self, under_prior: Callable[[Node], Any]) -> None:
        self.constants = Evaluator(None, lambda node: under_prior(node.args[0]))
        # What hard equalities have fixed so far: E[feature | condition], by condition.
        self.known: dict[Node | None, dict[Node, float]] = {}

    def constant(self, node: Node) -> Any:
        value = self.constants(node)
        try:
            if isinstance(value, dict | pd.Series):
                return pd.Series(value, dtype=float)
            value = np.array(value, dtype=float)
        except (TypeError, ValueError):
            raise ProblemError("a target must be a number, or an array of numbers.") from None
        return value if value.ndim else float(value)

    def split(self, node: Node) -> tuple[Terms, Any]:
        """A node as Σ coefficient · term + constant. A term is a moment, or is not linear."""
        if is_moment(node):
            return [(1.0, self._settled(node))], 0.0
        if not has_moment(node):
            return [], self.constant(node)
        assert isinstance(node, Call)
        if node.op == "+":
            parts = [self.split(argument) for argument in node.args]
            return [term for terms, _ in parts for term in terms], sum(c for _, c in parts)
        moving = [has_moment(argument) for argument in node.args]
        if node.op == "neg":
            factor = -1.0
        elif (node.op == "*" and not all(moving)) or (node.op == "/" and not moving[1]):
            factor = self.constant(node.args[moving.index(False)])
        else:
            return [(1.0, self._folded(node))], 0.0
        if np.ndim(factor) or not math.isfinite(factor) or (node.op == "/" and factor == 0):
            raise ProblemError("a moment's coefficient must be one finite number.")
        factor = 1 / factor if node.op == "/" else factor
        terms, constant = self.split(node.args[moving.index(True)])
        return [(factor * coefficient, moment) for coefficient, moment in terms], factor * constant

    def _number(self, node: Node) -> Number:
        if np.ndim(value := self.constant(node)) or not math.isfinite(value):
            raise ProblemError(f"{shorten(show(node))} must be one finite number here.")
        return Number(value)

    def _folded(self, node: Node) -> Node:
        """With what has no moment as a number."""
        if not has_moment(node):
            return self._number(node)
        assert isinstance(node, Call)
        return (
            self._settled(node) if is_moment(node) else call(node.op, *map(self._folded, node.args))
        )

    def _settled(self, node: Node) -> Node:
        """A moment, with each prior(...) in it and a CVaR's level as numbers."""
        if not isinstance(node, Call):
            return node
        if node.op == "CVaR":
            level = Number(quantile_level(self.constant(node.args[1]), node.op))
            return call(node.op, self._settled(node.args[0]), level)
        return (
            self._number(node)
            if node.op == "prior"
            else call(node.op, *map(self._settled, node.args))
        )

    def rearranged(self, relation: Relation) -> tuple[Terms, Any, Any]:
        """The moments on one side, and their lower and upper bound."""
        senses = relation.relations
        if not senses:
            raise ProblemError("there is no target. Add one, as in E[x] == 4.5.")
        if not {"==", "<=", ">="}.issuperset(senses):
            raise ProblemError("moments are compared with ==, <= or >=, never <, > or !=.")
        sides = [self.split(side) for side in relation.sides]
        if not any(terms for terms, _ in sides):
            raise ProblemError("there is no moment here, such as E[x] or P[x > 2].")
        if len(senses) == 1:
            sense = senses[0] if sides[0][0] else MIRRORED.get(senses[0], "==")
            (terms, shift), (others, target) = sides if sides[0][0] else sides[::-1]
            target = target - shift
            if not np.isfinite(target).all():
                raise ProblemError(f"the target is not finite{_first_bad(target)}.")
            terms = terms + [(-coefficient, moment) for coefficient, moment in others]
            return terms, -np.inf if sense == "<=" else target, np.inf if sense == ">=" else target
        if senses not in (("<=", "<="), (">=", ">=")) or sides[0][0] or sides[2][0]:
            raise ProblemError("a two-sided constraint reads: number <= moment <= number.")
        (_, lower), (terms, shift), (_, upper) = sides if senses[0] == "<=" else sides[::-1]
        lower, upper = lower - shift, upper - shift
        if not (np.all(lower < np.inf) and np.all(upper > -np.inf)):
            raise ProblemError("a bound is NaN, or infinite on the wrong side.")
        return terms, lower, upper

    def requirement(self, relation: Relation, terms: Terms, lower: Any, upper: Any) -> Requirement:
        spread = 0.0 if relation.spread is None else self.constant(relation.spread)
        if relation.spread is not None and not np.all((spread >= 0) & (spread < LARGEST_SPREAD)):
            raise ProblemError("the spread after +- must be finite, and not negative.")
        lone = len(terms) == 1 and is_moment(terms[0][1]) and relation.spread is None
        special = unconditioned(terms[0][1])[0].op if lone and terms[0][0] else None
        special = special if special in ("Std", "Quantile") else None
        factor = 1.0
        if special and not (np.ndim(lower) or np.ndim(upper)):
            factor = terms[0][0]
            ends = sorted((lower / factor, upper / factor))
            (lower, upper), terms = ends[:: 1 if lower <= upper else -1], [(1.0, terms[0][1])]
        with suppress(NotLinearError):
            found = self._linear(relation, terms, special, lower, upper, spread)
            return found if factor == 1 else replace(found, factor=factor)
        if np.ndim(lower) or np.ndim(upper) or np.ndim(spread):
            raise ProblemError("what is not linear in p takes one number as its target.")
        form = "root" if special == "Std" else "mean"
        return Requirement(
            relation, _total(terms), lower, upper, spread, (), spread**2, form=form, factor=factor
        )

    def _linear(
        self,
        relation: Relation,
        terms: Terms,
        special: str | None,
        lower: Any,
        upper: Any,
        spread: Any,
    ) -> Requirement:
        if not all(_can_be_linear(term) for _, term in terms):
            raise NotLinearError
        moments = [unconditioned(moment) for _, moment in terms]
        conditions = {condition for _, condition in moments}
        if not special and any(moment.op in ("Std", "Quantile") for moment, _ in moments):
            raise NotLinearError
        if (special or conditions != {None}) and (np.ndim(lower) or np.ndim(upper)):
            raise ProblemError("a Std, a Quantile or a conditional takes one number as target.")
        subject = _total(terms)
        condition = moments[0][1]
        if len(conditions) > 1 or (condition is not None and relation.spread is not None):
            terms = [(c, self._unconditional(moment)) for c, moment in terms]
            condition = None
        else:
            terms = [(c, self.feature(moment)) for c, moment in terms]
        if special == "Quantile":
            parts = self._quantile_parts(moments[0][0], lower, upper)
        elif special == "Std":
            parts = (Part(_total(terms), lower * abs(lower), upper * abs(upper)),)
        else:
            parts = (Part(_total(terms), lower, upper),)
        fixed = isinstance(lower, float) and isinstance(upper, float) and lower == upper
        if fixed and not np.any(spread) and special != "Quantile":
            self.known.setdefault(condition, {}).setdefault(parts[0].feature, parts[0].lower)
        form = {None: "mean", "Std": "root"}.get(special, "other")
        if condition is not None:
            parts, form = tuple(p for part in parts for p in _within(condition, part)), "other"
        rounding = relation.rounding + self._rounding(relation) if form == "mean" else 0.0
        return Requirement(
            relation, subject, lower, upper, spread, parts, spread**2, condition, form, rounding
        )

    def _rounding(self, relation: Relation) -> float:
        """Of the numbers that were added up to make a target, as in E[x] + 100 == 100.3."""
        sums = (s.args if isinstance(s, Call) and s.op == "+" else [s] for s in relation.sides)
        terms = [t for t in chain(*sums) if not has_moment(t) and Given not in map(type, walk(t))]
        if len(terms) < len(relation.sides) and not any(isinstance(term, Call) for term in terms):
            return 0.0
        sizes = [(value, error.of(value)) for value, error in map(self.constants.rounded, terms)]
        return float(sum(error for value, error in sizes if np.isfinite(value)))

    def feature(self, node: Node) -> Node:
        """What the moment is the expectation of, given its condition."""
        moment, condition = unconditioned(node)
        if moment.op in ("E", "P", "Quantile"):
            return moment.args[0]
        centred = [minus(f, self._fixed(f, condition)) for f in moment.args]
        squares = [call("^", deviation, Number(2.0)) for deviation in centred]
        if moment.op in ("Var", "Std"):
            return squares[0]
        if moment.op == "Cov":
            return call("*", *centred)
        variances = [self._fixed(square, condition) for square in squares]
        if min(variances) <= 0:
            raise ProblemError("a correlation needs both variances to be positive.")
        return call("/", call("*", *centred), Number(math.prod(map(math.sqrt, variances))))

    def _fixed(self, feature: Node, condition: Node | None) -> float:
        known = self.known.get(condition, {})
        value = known[feature] if feature in known else implied_value(feature, [*known.items()])
        if value is None:
            raise NotLinearError
        return value

    def _unconditional(self, node: Node) -> Node:
        """E[f | c] as E[f·1{c}] / P[c], which is linear once P[c] is fixed."""
        feature, condition = self.feature(node), unconditioned(node)[1]
        if condition is None:
            return feature
        share = self._fixed(condition, None)
        if share <= 0:
            raise ProblemError(f"P[{shorten(show(condition))}] must be positive.")
        return call("/", call("when", condition, feature), Number(share))

    def _quantile_parts(self, moment: Call, lower: float, upper: float) -> tuple[Part, ...]:
        variable, level = moment.args[0], quantile_level(self.constant(moment.args[1]))
        # v is a quantile when P[x < v] ≤ level ≤ P[x ≤ v].
        parts = [Part(call("<=", variable, Number(upper)), level, np.inf)] if upper < np.inf else []
        if lower > -np.inf:
            parts.append(Part(call("<", variable, Number(lower)), -np.inf, level))
        return tuple(parts)


def quantile_level(level: Any, kind: str = "Quantile") -> float:
    if np.ndim(level) or not 0 < level < 1:
        raise ProblemError(f"a quantile's level lies between 0 and 1, as in {kind}[x, 0.05].")
    return float(level)


def _within(condition: Node, part: Part) -> Iterator[Part]:
    """E[f | c] ≥ b is E[(f − b)·1{c}] ≥ 0."""
    if part.lower == part.upper:
        yield Part(call("when", condition, minus(part.feature, part.lower)), 0.0, 0.0)
        return
    if part.lower > -np.inf:
        yield Part(call("when", condition, minus(part.feature, part.lower)), 0.0, np.inf)
    if part.upper < np.inf:
        yield Part(call("when", condition, minus(part.feature, part.upper)), -np.inf, 0.0)


def _first_bad(target: Any) -> str:
    values = np.ravel(target)
    at = int(np.argmin(np.isfinite(values)))
    return f" ({values[at]}, at position {at})" if np.ndim(target) else f" ({values[at]})"
