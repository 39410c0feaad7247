"""Which backend takes a statement."""

from maxent.backends.backend import Backend
from maxent.backends.listed.memory import MemoryBackend
from maxent.backends.statement import Statement
from maxent.supports.finite import Outcomes
from maxent.supports.partitions import Partitions
from maxent.supports.ranges import Interval, Simplex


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
    if isinstance(statement.support, Outcomes):
        return MemoryBackend(statement)
    if isinstance(statement.support, Partitions):
        from maxent.backends.listed.partitioned import PartitionedBackend

        return PartitionedBackend(statement)
    if isinstance(statement.support, Simplex):
        from maxent.backends.simplex.backend import SimplexBackend

        return SimplexBackend(statement)
    from maxent.backends.region.backend import QuadratureBackend
    from maxent.backends.region.normal import NormalBackend

    axes = list(statement.support.axes.values())
    all_of_space = len(axes) > 1 and all(isinstance(a, Interval) and a == Interval() for a in axes)
    return (NormalBackend if all_of_space else QuadratureBackend)(statement)
