"""The user's features and prior as trees that quadrature can bound."""

from functools import lru_cache, partial

import numpy as np

from maxent.arrays import HUGE
from maxent.language.enclosure import is_opaque
from maxent.language.evaluate import Evaluator
from maxent.language.logarithm import logarithm, with_logs_taken_apart
from maxent.language.tracing import trace
from maxent.language.tree import Call, Given, Name, Node, call, minus, rewritten, walk
from maxent.quadrature.boxes import enclosed
from maxent.supports.points import Points, listed_values
from maxent.supports.ranges import Integers
from maxent.supports.region import Region

PROBES = 61


@lru_cache(maxsize=4)
def _probes(region: Region) -> Points:
    """Points at many scales, with no pattern between the variables."""
    generator, values = np.random.default_rng(0), {}
    for name in region.axes:
        if (ends := region.ranges.get(name)) is None:
            positions = generator.integers(0, region.count(name), PROBES)
            values[name] = listed_values(region, name, positions)
            continue
        x = np.clip(0, ends.lo, ends.hi) + generator.standard_normal(
            PROBES
        ) * 10 ** generator.uniform(-1, 3, PROBES)
        x = np.where(x < ends.lo, 2 * ends.lo - x, np.where(x > ends.hi, 2 * ends.hi - x, x))
        x = generator.uniform(ends.lo, ends.hi, PROBES) if np.isfinite(ends.hi - ends.lo) else x
        values[name] = np.round(x) if isinstance(ends, Integers) else x
    return Points(values, (PROBES,), region)


def traced(region: Region, node: Node) -> Node:
    """With each callable replaced by its tree, or else marked as having none."""

    def leaf(part: Node) -> Node:
        if not isinstance(part, Given) or part.opaque or not callable(part.value):
            return part
        tree = trace(part.value, _probes(region), lone=region.lone)
        return tree or Given(part.value, opaque=True)

    return rewritten(node, leaf) if is_opaque([node]) else node


def feature_tree(region: Region, node: Node, target: float) -> Node:
    """Terms that cancel to their rounding, as in an identity, are made to cancel exactly."""
    node = traced(region, node)
    sums = (part.args for part in walk(node) if isinstance(part, Call) and part.op == "+")
    if not any(
        sum(any(isinstance(leaf, Name | Given) for leaf in walk(t)) for t in terms) > 1
        for terms in sums
    ):
        return node
    values, rounding = Evaluator(_probes(region)).rounded(miss := minus(node, target))
    within = rounding.hides(values)
    if not (within.all() or np.count_nonzero(within & (values != 0)) > 1):
        return node
    return minus(call("denoised", miss), -target)


def _never_negative(region: Region, node: Node) -> bool:
    names = {getattr(part, "name", None) for part in walk(node)}
    if is_opaque([node]) or names & (region.axes.keys() - region.ranges.keys()):
        return False
    ends = {name: np.clip([[a.lo], [a.hi]], -HUGE, HUGE) for name, a in region.ranges.items()}
    with np.errstate(all="ignore"):
        return bool(enclosed(region, {}, ends)(node).range[0, 0] >= 0)


def log_prior_tree(region: Region, node: Node, *, logged: bool) -> Node:
    rewrite = with_logs_taken_apart if logged else logarithm
    return rewrite(traced(region, node), partial(_never_negative, region), lone=region.lone)
