"""From listed outcomes and stated constraints to arrays."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from maxent.arrays import NOISE_MARGIN, Array
from maxent.backends.backend import Stated
from maxent.backends.layout import Group, Layout
from maxent.core.program import LARGEST_FEATURE, SURVEYED_ROWS
from maxent.errors import PriorError, ProblemError, shorten
from maxent.features.block import Block
from maxent.features.categorical import Categorical
from maxent.features.crossed import Crossed
from maxent.features.dense import Dense
from maxent.features.rows import Chunk
from maxent.features.sparse import Sparse
from maxent.features.stacked import side_by_side
from maxent.features.threads import threaded_elementwise, threaded_map
from maxent.language.constraints import column_or_node
from maxent.language.evaluate import Evaluator, Scope, is_sparse
from maxent.language.linear import Part, Requirement, naming
from maxent.language.logarithm import SUBNORMAL, logarithm, with_logs_taken_apart
from maxent.language.margin import Margin
from maxent.language.rounding import NO_CANCELLATION, STORED, Rounding
from maxent.language.tree import LOGICAL, Call, Given, Node, show, walk
from maxent.supports.finite import Outcomes, Product
from maxent.supports.levels import are_shares, cell_codes

MOST_FEATURE_BYTES = 8 * 2**30
COMPACT_ABOVE = 40_000_000  # entries; small whole numbers then take a byte each
THREADED_ABOVE = 100_000  # outcomes


def read_log_prior(outcomes: Outcomes, prior: Any, log_prior: Any) -> Array | None:
    """log h for each outcome, or None for h = 1."""
    if prior is None and log_prior is None:
        return None
    what, given = ("prior", prior) if log_prior is None else ("log_prior", log_prior)
    with naming(f"the {what}"):
        node = column_or_node(given, outcomes.names)
        values = Evaluator(outcomes)(node)
        if feature_width(outcomes, values) is not None:
            raise ProblemError(f"one number an outcome is needed, not shape {values.shape}.")
    values = outcomes.flat(np.asarray(values, dtype=np.float64))
    with np.errstate(all="ignore"):
        logs = threaded_elementwise(np.log if what == "prior" else np.positive, values)
    computed = isinstance(node, Call) or (isinstance(node, Given) and callable(node.value))
    if computed and not (logs.min() > SUBNORMAL[1] and logs.max() < np.inf):
        again = outcomes.flat(_in_logarithms(outcomes, node, logged=what != "prior"))
        lost = ~((logs > SUBNORMAL[1]) & (logs < np.inf)) & ~np.isnan(again)
        logs = np.where(lost & ~((values < 0) & (what == "prior")), again, logs)
    greatest = logs.max(initial=-np.inf)
    if not greatest < np.inf:
        unusable = np.flatnonzero(~(logs < np.inf))
        rule = "finite, and not negative" if what == "prior" else "finite, or -inf"
        name = f" ({shorten(given)})" if isinstance(given, str) else ""
        raise PriorError(
            f"{name} is {_shown(values[unusable[0]])} at {outcomes.describe(int(unusable[0]))}"
            f"{_and_more(len(unusable))}. It must be {rule}.",
            what,
        )
    if greatest == -np.inf and not outcomes.partial:
        raise PriorError(" is zero everywhere, so no outcome is possible.")
    return logs


def _in_logarithms(outcomes: Outcomes, node: Node, *, logged: bool) -> Any:
    """log h again, for where h left the range of floating point on the way."""
    evaluate, lone = Evaluator(outcomes), outcomes.lone
    if isinstance(node, Given):
        node = outcomes.tree_of(node.value) or node
    rewrite = with_logs_taken_apart if logged else logarithm
    try:
        return evaluate(rewrite(node, lambda part: not np.any(evaluate(part) < 0), lone=lone))
    except ProblemError:  # the callable has its own rules for labels
        return np.nan


def _shown(value: float) -> str:
    return "missing (NaN)" if np.isnan(value) else f"{value:g}"


def _and_more(count: int) -> str:
    return f" and {count - 1:,} more" if count > 1 else ""


def feature_width(outcomes: Outcomes, values: Any) -> int | None:
    """The number of columns of a matrix of features; None for one feature."""
    shape = np.shape(values)
    single = len(shape) in (0, len(outcomes.shape)) and all(
        length in (1, full) for length, full in zip(shape, outcomes.shape, strict=False)
    )
    return None if single and not is_sparse(values) else int(shape[-1])


def evaluate_feature(scope: Scope, node: Node) -> Any:
    with _combining(node):
        return Evaluator(scope)(node)


@contextmanager
def _combining(node: Node) -> Iterator[None]:
    given = [part.value for part in walk(node) if isinstance(part, Given)]
    if len({np.ndim(value) for value in given if not callable(value)}) > 1:
        raise ProblemError("a matrix of features cannot be combined with a single feature.")
    try:
        yield
    except ProblemError:
        raise
    except (ValueError, TypeError, NotImplementedError) as error:
        raise ProblemError(f"the arrays cannot be combined like this: {error}.") from None


def _feature(outcomes: Outcomes, part: Part) -> tuple[Any, Rounding]:
    """Where a single feature is within its rounding of a target, it is that target."""
    with _combining(part.feature):
        values, rounding = Evaluator(outcomes).rounded(part.feature)
    if rounding.absolute is None:
        return values, rounding
    if feature_width(outcomes, values) is not None:
        typical = np.median(np.nan_to_num(rounding.absolute / abs(values)))
        return values, Rounding(rounding.relative + min(float(typical), NO_CANCELLATION))
    with np.errstate(invalid="ignore"):
        errors = np.nan_to_num(rounding.absolute, posinf=0.0)
        for bound in {end for end in part[1:] if isinstance(end, float) and np.isfinite(end)}:
            values = np.where(abs(values - bound) <= NOISE_MARGIN * errors, bound, values)
    return values, Rounding(rounding.relative, errors)


def require_conditions(scope: Scope, subject: Node) -> None:
    """What stands in P[...], or after a bar, must be true or false."""
    for node in walk(subject):
        if isinstance(node, Call) and node.op in ("P", "given"):
            condition = node.args[-1]
            if isinstance(condition, Call) and condition.op in LOGICAL:
                continue
            values = Evaluator(scope)(condition)
            values = values.data if is_sparse(values) else values
            if np.any((values != 0) & (values != 1) & (values == values)):
                raise ProblemError(
                    f"{shorten(show(condition))} is not a condition: it takes values other than "
                    "0 and 1. Compare it with something, or use E[...] for its mean."
                )


def compile_features(
    outcomes: Outcomes, stated: Sequence[Stated], log_prior: Array | None
) -> tuple[Chunk, Layout]:
    """Single features share one dense block, and margins one categorical block."""
    excluded = None
    if log_prior is not None and log_prior.min() == -np.inf:
        excluded = np.flatnonzero(log_prior == -np.inf)
    groups: list[Group] = []
    singles: list[Callable[[], tuple[Any, Rounding]]] = []
    matrices: list[Block] = []
    precisions: list[Any] = []
    kinds: list[int] = []
    for item in stated:
        if isinstance(item, Margin):
            groups.append(Group(item))
            kinds.append(2)
            continue
        if isinstance(ready := getattr(item.parts[0].feature, "value", None), Block):
            groups.append(Group(item, ready.width))
            kinds.append(1)
            matrices.append(ready)
            precisions.append(np.full(ready.width, ready.precision))
            continue
        own = [partial(_named_feature, outcomes, item, part) for part in item.parts]
        with naming(item.relation):
            require_conditions(outcomes, item.subject)
            whole = item.condition is not None and not outcomes.partial
            if whole and item.condition and not np.any(Evaluator(outcomes)(item.condition)):
                raise ProblemError(f"no outcome has {shorten(show(item.condition))}.")
            width = None
            if any(isinstance(node, Given) for node in walk(item.subject)):
                found = [_feature(outcomes, part) for part in item.parts]
                own = [partial(found.__getitem__, at) for at in range(len(found))]
                width = feature_width(outcomes, found[0][0])
            groups.append(Group(item, width))
            if width is not None and item.form != "mean":
                raise ProblemError("only a plain expectation can take a matrix of features.")
            groups[-1].bounds()
        kinds.append(int(width is not None))
        if width is None:
            singles += own
        elif width:
            matrices.append(_matrix_block(found[0][0], excluded))
            precisions.append(_column_precisions(*found[0]))
    margins = [item for item in stated if isinstance(item, Margin)]
    blocks = matrices + ([_margin_block(outcomes, margins)] if margins else [])
    roundings: list[Rounding] = []
    if singles or not blocks:
        block, roundings = _dense_block(outcomes, singles, excluded)
        blocks.insert(0, block)
    features = side_by_side(blocks)
    precision = np.concatenate(
        [[r.relative for r in roundings], *precisions, np.zeros(features.width)]
    )
    errors = {
        at: outcomes.flat(r.absolute) for at, r in enumerate(roundings) if r.absolute is not None
    }
    order = sorted(range(len(groups)), key=kinds.__getitem__)
    return Chunk(features, log_prior, rounding=errors), Layout(
        groups, order, precision[: features.width]
    )


def _named_feature(outcomes: Outcomes, item: Requirement, part: Part) -> tuple[Any, Rounding]:
    with naming(item.relation):
        if item.draft:
            return evaluate_feature(outcomes, part.feature), Rounding(STORED)
        return _feature(outcomes, part)


def _column_precisions(matrix: Any, rounding: Rounding) -> Array:
    """Indicators and counts are exact in any type, which some of the rows are enough to show."""
    if rounding.relative <= NO_CANCELLATION:
        return np.full(matrix.shape[1], rounding.relative)
    if is_sparse(matrix):
        entries = matrix.tocoo()
        rounded = (
            np.bincount(entries.col, entries.data != np.rint(entries.data), matrix.shape[1]) > 0
        )
    else:
        rows = matrix[:: max(len(matrix) // SURVEYED_ROWS, 1)]
        rounded = ((rows != np.rint(rows)) | (abs(rows) * rounding.relative > 1)).any(axis=0)
    return np.asarray(rounding.relative * rounded)


def _matrix_block(values: Any, excluded: Array | None) -> Block:
    """Whatever stands where the prior is zero must not reach a product."""
    if is_sparse(values):
        values = values.tocsr()
        if excluded is not None and not (abs(values[excluded].data) < LARGEST_FEATURE).all():
            values = values.copy()
            values.data[np.isin(values.tocoo().row, excluded)] = 0
        return Sparse(values)
    if excluded is not None and not (np.abs(values[excluded], dtype=float) < LARGEST_FEATURE).all():
        values = values.copy()
        values[excluded] = 0
    return Dense(values)


def _dense_block(
    outcomes: Outcomes, singles: list[Callable[[], tuple[Any, Rounding]]], excluded: Array | None
) -> tuple[Block, list[Rounding]]:
    dtype: np.dtype[Any] = np.dtype(np.float64)
    if outcomes.size * len(singles) > COMPACT_ABOVE and all(
        _fits_a_byte(single()[0]) for single in singles
    ):
        dtype = np.dtype(np.int8)
    if outcomes.size * len(singles) * dtype.itemsize > MOST_FEATURE_BYTES:
        raise ProblemError(
            f"{len(singles):,} features on {outcomes.size:,} outcomes need more than the limit "
            f"of {MOST_FEATURE_BYTES >> 30} GiB. Use margins, a sparse array or a Dask table."
        )
    matrix = np.empty((len(singles), *outcomes.shape), dtype=dtype)

    def fill(column: int) -> Rounding:
        matrix[column], rounding = singles[column]()
        return rounding

    spread = threaded_map if outcomes.size > THREADED_ABOVE else map
    roundings = list(spread(fill, range(len(singles))))
    features = matrix.reshape(len(singles), outcomes.size).T
    if excluded is not None:
        features[excluded] = 0
    return Dense(features), roundings


def _fits_a_byte(values: Any) -> bool:
    with np.errstate(invalid="ignore"):
        samples = (np.ravel(values)[:64], values)
        return all(np.array_equal(np.asarray(v).astype(np.int8), v) for v in samples)


def margin_codes(outcomes: Outcomes, margin: Margin) -> Array:
    are_shares(margin)
    return cell_codes(margin, [outcomes.labels(name) for name in margin.columns])


def _margin_block(outcomes: Outcomes, margins: list[Margin]) -> Block:
    codes = [margin_codes(outcomes, margin) for margin in margins]
    sizes = [len(margin.amounts) for margin in margins]
    if isinstance(outcomes, Product) and outcomes.axes[1:]:
        return Crossed(outcomes.shape, [own.astype(np.intp) for own in codes], sizes)
    narrow = (c if c.size == outcomes.size else c.astype(np.int32) for c in codes)
    return Categorical([outcomes.flat(column) for column in narrow], sizes)


def unusable_feature(
    outcomes: Outcomes, layout: Layout, log_prior: Array | None
) -> ProblemError | None:
    """Find the value that the solver could not use."""
    allowed = np.ones(outcomes.size, dtype=bool) if log_prior is None else log_prior > -np.inf
    for group in layout.groups:
        for part in group.stated.parts if isinstance(group.stated, Requirement) else ():
            values = Evaluator(outcomes)(part.feature)
            if is_sparse(values):
                entries = values.tocoo()
                bad = ~(abs(entries.data) < LARGEST_FEATURE)
                rows, columns, found = entries.row[bad], entries.col[bad], entries.data[bad]
            else:
                values = outcomes.flat(values)[:, None] if group.width is None else values
                rows, columns = np.nonzero(~(abs(values) < LARGEST_FEATURE) & allowed[:, None])
                found = values[rows, columns]
            if not len(rows):
                continue
            entry = group.entries()[columns[0]]
            advice = (
                f"Features are limited to {LARGEST_FEATURE:g} in size; change its units."
                if np.isfinite(found[0])
                else "Fill in or drop missing values, and look for a division by zero, or the log "
                "or root of a negative number."
            )
            return ProblemError(
                f"In {shorten(entry.text)}: {shorten(entry.feature)} is {_shown(found[0])} at "
                f"{shorten(outcomes.describe(int(rows[0])))}{_and_more(len(rows))}. {advice}"
            )
    return None
