"""Which backend takes a statement."""

from contextlib import suppress

from maxent.backends.backend import Backend
from maxent.backends.listed.memory import MemoryBackend
from maxent.backends.statement import Statement
from maxent.errors import ProblemError, shorten
from maxent.supports.finite import Outcomes, Product
from maxent.supports.partitions import Partitions
from maxent.supports.ranges import Interval, Simplex

ALWAYS_LISTED = 20_000  # outcomes
POSED_WHOLE = 100_000  # outcomes; up to here, CVXPY's p is the outcomes' and not the cliques'


def compile_statement(statement: Statement) -> Backend:
    backend = _for_support(statement)
    if backend.is_ready:
        return backend
    from maxent.search.shortfall import ShortfallBackend
    from maxent.search.smooth import SmoothBackend
    from maxent.search.thresholds import tails_of

    tails = any(map(tails_of, backend.requirements))
    return (ShortfallBackend if tails else SmoothBackend)(statement, backend)


def _for_support(statement: Statement) -> Backend:
    if isinstance(statement.support, Product):
        return _for_product(statement)
    if isinstance(statement.support, Outcomes):
        return MemoryBackend(statement)
    if isinstance(statement.support, Partitions):
        from maxent.backends.listed.partitioned import PartitionedBackend

        return PartitionedBackend(statement)
    if isinstance(statement.support, Simplex):
        from maxent.backends.simplex.backend import SimplexBackend

        return SimplexBackend(statement)
    return _for_region(statement)


def _for_product(statement: Statement) -> Backend:
    """Listed, unless that cannot be done or costs more."""
    support = statement.support
    if support.is_listable and (support.size <= ALWAYS_LISTED or len(support.axes) < 2):
        return MemoryBackend(statement)
    from maxent.backends.factored.backend import FactoredBackend

    if not support.is_listable:
        return FactoredBackend(statement)
    with suppress(ProblemError):  # listing takes more, and has its own words for bad input
        if (backend := FactoredBackend(statement)).is_ready:
            plan, listing_cost = backend.structure.plan, backend.structure.listing_cost
            worthwhile = plan.cliques is None or support.size > POSED_WHOLE
            if worthwhile and 2 * plan.cost < listing_cost and backend.program:
                return backend
    return MemoryBackend(statement)


def _for_region(statement: Statement) -> Backend:
    from maxent.backends.region.backend import MOST_COMBINATIONS, ORDERS, QuadratureBackend
    from maxent.backends.region.normal import NormalBackend

    region = statement.support
    axes = list(region.axes.values())
    all_of_space = len(axes) > 1 and all(isinstance(a, Interval) and a == Interval() for a in axes)
    if len(region.ranges) <= max(ORDERS) and region.listed_size <= MOST_COMBINATIONS:
        return (NormalBackend if all_of_space else QuadratureBackend)(statement)
    from maxent.backends.factored.regions import BlocksBackend

    with suppress(ProblemError):
        if all_of_space and (
            not (normal := NormalBackend(statement)).is_ready or normal.is_quadratic
        ):
            return normal
    if not (backend := BlocksBackend(statement)).is_ready:
        free = next(item for item in backend.requirements if item.is_free)
        raise ProblemError(
            f"{shorten(free.relation)} is not linear in p, which is limited to {max(ORDERS)} "
            "variables that cannot be listed. Fix the means and variances under it."
        )
    return backend
