"""Where a variable's first panels go: at kinks, and around where features meet their targets."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from maxent.arrays import EPS, TINY, Array
from maxent.core.tolerances import SLIVER
from maxent.language.enclosure import is_opaque
from maxent.language.evaluate import COMPARE, Evaluator
from maxent.language.tree import STEPS, Call, Given, Name, Node, Number, call, walk
from maxent.language.values import Anchored
from maxent.quadrature.boxes import enclosed
from maxent.quadrature.panels import Panels
from maxent.supports.points import Points
from maxent.supports.ranges import Integers, Interval
from maxent.supports.region import Region

MOST_ROOTS = 64  # of one expression; an oscillation has no end of them
NEAREST_KINK = 1e-98  # to zero; the scan starts no nearer, so a nearer one is at zero
MOST_HINTS = 12
NARROW = 1e-5  # a prior within this of zero is lost in a first window of width 1
ROOT_ZOOMS = 10
SCANNED_WINDOWS, SCANNED, MOST_SCANNED_INTEGERS = 1.5, 200_001, 4_000_000
SURROUND = 3.0  # of the first window, in spans of the landmarks
_OCTAVES = np.concatenate([np.arange(-330, -40, 2.0), np.arange(-40, 40, 0.25), np.arange(40, 333)])
_OFFSETS = np.concatenate([-(2 ** _OCTAVES[::-1]), [0.0], 2**_OCTAVES])
_STEPS = np.linspace(0, 1, 129)


def kinks_of(part: Call) -> Iterator[Node]:
    """Expressions at whose zeros this one operation changes branch."""
    if part.op in ("min", "max"):
        pairs = ((a, b) for at, a in enumerate(part.args[:8]) for b in part.args[:at])
        yield from (call("+", a, call("neg", b)) for a, b in pairs)
    elif part.op == "abs":
        yield from _factors(part.args[0])


def _switches(node: Node) -> Iterator[Node]:
    """Expressions at whose zeros the node has a kink, a jump or a singularity."""
    for part in walk(node):
        if not isinstance(part, Call):
            continue
        first, *rest = part.args
        yield from kinks_of(part)
        if part.op in STEPS:
            yield call("sin", call("*", Number(np.pi), call("/", first, *rest or [Number(1.0)])))
        elif part.op in COMPARE or part.op == "in":
            yield from (call("+", first, call("neg", other)) for other in rest)
        elif part.op in ("log", "sqrt", "/"):
            yield from _factors(part.args[-1])
        elif part.op == "^" and not (isinstance(rest[0], Number) and rest[0].value in range(99)):
            yield from _factors(first)


def _factors(node: Node) -> Iterator[Node]:
    """x² touches zero without changing sign, but its factors do change sign."""
    if isinstance(node, Call) and node.op in ("*", "^", "abs", "neg", "sqrt"):
        for part in node.args[: 2 if node.op == "*" else 1]:
            yield from _factors(part)
    else:
        yield node


def creases_of(region: Region, nodes: Iterable[Node]) -> tuple[tuple[str, Node], ...]:
    """The switches in several variables, each with the last continuous one among them."""
    intervals = [name for name, ends in region.axes.items() if isinstance(ends, Interval)]
    found = []
    for switch in dict.fromkeys(s for node in nodes for s in _switches(node)):
        parts = list(walk(switch))
        names = {part.name for part in parts if isinstance(part, Name)} & set(region.axes)
        if len(names) > 1 and not any(isinstance(part, Given) for part in parts):
            found += [(name, switch) for name in intervals if name in names][-1:]
    return tuple(found[:MOST_ROOTS])


def _bases(node: Node) -> Iterator[Node]:
    return (part.args[0] for part in walk(node) if isinstance(part, Call) and part.op == "^")


def _shift(node: Node, name: str) -> float | None:
    """c, if the node is ±(x − c), as most switches are."""
    parts = node.args if isinstance(node, Call) and node.op == "+" else (node,)
    numbers = [part.value for part in parts if isinstance(part, Number) and part.value]
    rest = [part for part in parts if not isinstance(part, Number)]
    if numbers[1:] or rest not in ([Name(name)], [call("neg", Name(name))]):
        return None
    return (0.0 - sum(numbers)) * (1 if rest == [Name(name)] else -1) + 0.0


@lru_cache(maxsize=16)
def _scan(lo: float, hi: float) -> Array:
    """Offsets at every scale between two ends, and evenly too if both are finite."""
    even = np.linspace(lo, hi, 257) if hi - lo < np.inf else np.zeros(0)
    return np.sort(np.concatenate([_OFFSETS[(lo <= _OFFSETS) & (hi >= _OFFSETS)], even]))


class Scanner:
    """Finds the zeros of expressions in one variable."""

    def __init__(self, region: Region, name: str) -> None:
        self.name, self.region, self.ends = name, region, region.ranges[name]
        self.others = set(region.axes) - {name}

    def concerns(self, node: Node) -> bool:
        names = {part.name for part in walk(node) if isinstance(part, Name)}
        if any(isinstance(part, Given) for part in walk(node)):
            return self.region.lone
        return self.name in names and not names & self.others

    def _function(self, node: Node, centre: float) -> Callable[[Array], Array]:
        whole = isinstance(self.ends, Integers) and any(isinstance(n, Given) for n in walk(node))

        def values(offsets: Array) -> Array:
            x = Anchored(centre, np.round(offsets) if whole else offsets)
            points = Points({self.name: x}, offsets.shape, self.region)
            return np.broadcast_to(Evaluator(points)(node), offsets.shape).astype(float)

        return values

    def _isolating(self, node: Node, centre: float, offsets: Array) -> Array:
        """More offsets, until bounds show that no two zeros lie between neighbours."""
        found, gaps = [offsets], np.array([offsets[:-1], offsets[1:]])
        for _ in range(ROOT_ZOOMS):
            bounds = enclosed(self.region, {}, {self.name: centre + gaps})(node)
            (low, high), (falls, rises) = bounds.range, bounds.slopes[:, 0]
            monotone = ((falls >= 0) | (rises <= 0)) & ~np.isnan(bounds.centre)
            apart = gaps[1] - gaps[0] > 64 * EPS * abs(centre + gaps[0])
            gaps = gaps[:, (low < 0) & (high > 0) & ~monotone & apart]
            if not gaps.size:
                break
            gaps = gaps[:, np.argsort(abs(gaps[0]))[:MOST_ROOTS]]
            steps = gaps[0, :, None] + (gaps[1] - gaps[0])[:, None] * _STEPS[::4]
            found.append(steps.ravel())
            gaps = np.array([steps[:, :-1].ravel(), steps[:, 1:].ravel()])
        offsets = np.unique(np.concatenate(found))
        points = Points({self.name: centre + offsets}, offsets.shape, self.region)
        values, rounding = Evaluator(points).rounded(node)
        return np.asarray(offsets[~(abs(values) < rounding.of(values))])  # noise has no sign

    def zeros(
        self, node: Node, centre: float, *, exactly: bool = True, more: Array | None = None
    ) -> list[float]:
        """Those nearest the centre: to full precision, or else by one zoom and a secant."""
        if exactly and (zero := _shift(node, self.name)) is not None:
            return [zero] * (self.ends.lo <= zero <= self.ends.hi)
        lo, hi = self.ends.lo - centre, self.ends.hi - centre
        offsets = _scan(lo, hi) if more is None else np.union1d(_scan(lo, hi), more - centre)
        if exactly and sum(1 for _ in walk(node)) > 3 and not is_opaque([node]):
            offsets = self._isolating(node, centre, offsets)
        function = self._function(node, centre)
        signs = np.sign(function(offsets))
        changes = np.flatnonzero(abs(np.diff(signs)) > 0)
        changes = changes[np.argsort(abs(offsets[changes]))[:MOST_ROOTS]]
        left, right, before = offsets[changes], offsets[changes + 1], signs[changes, None]
        rows = np.arange(len(changes))
        if not len(changes):
            return []
        for _ in range(9 if exactly else 1):
            trials = left[:, None] + (right - left)[:, None] * _STEPS
            trials[:, -1] = right
            values = function(trials)
            first = np.argmax(np.sign(values) != before, axis=1).clip(1)
            left, right = trials[rows, first - 1], trials[rows, first]
        found = np.where(before[:, 0] == 0, left, right)
        low, high = values[rows, first - 1], values[rows, first]
        if not exactly:
            found = left + (right - left) * np.nan_to_num(low / (low - high)).clip(0, 1)
        found[abs(found) < NEAREST_KINK] = 0.0
        underflown = (abs(low) + abs(high) < TINY) & (found != 0)
        return [float(zero) for zero in centre + found[~underflown]]

    def kinks(self, nodes: Iterable[Node]) -> list[float]:
        every = [switch for node in nodes for switch in _switches(node)]
        # A small disc in several variables shows only from its centre.
        centres = [base for switch in every if not self.concerns(switch) for base in _bases(switch)]
        switches = dict.fromkeys(filter(self.concerns, every + centres))
        centre = float(np.clip(0.0, self.ends.lo, self.ends.hi))
        found: set[float] = set()
        for switch in switches:
            zeros = self.zeros(switch, centre)
            # A close pair, as in |x − 1000| < 1, shows only from the kink between them.
            inner = [
                z for s in filter(self.concerns, _switches(switch)) for z in self.zeros(s, centre)
            ]
            found.update(zeros or (z for at in inner[:4] for z in self.zeros(switch, at)))
        return sorted(kink for kink in found if self.ends.lo < kink < self.ends.hi)

    def jumps(self, nodes: Iterable[Node], low: float, high: float) -> list[float]:
        """Where a callable becomes zero or changes sign, by a close scan around this window."""
        reach = SCANNED_WINDOWS * (high - low)
        low, high = max(low - reach, self.ends.lo), min(high + reach, self.ends.hi)
        hidden = dict.fromkeys(
            p for node in nodes for p in walk(node) if isinstance(p, Given) and self.concerns(p)
        )
        if not hidden:
            return []
        listed = isinstance(self.ends, Integers) and high - low < MOST_SCANNED_INTEGERS
        x = np.arange(np.ceil(low), high + 0.5) if listed else np.linspace(low, high, SCANNED)
        centre = float(np.clip(0.0, self.ends.lo, self.ends.hi))
        found = (zero for node in hidden for zero in self.zeros(node, centre, more=x))
        inside = (zero for zero in found if self.ends.lo < zero < self.ends.hi)
        return [zero for zero in inside if abs(zero) < 2 * max(-low, high)]

    def narrow_peak(self, log_prior: Node | None) -> list[float]:
        """The flanks of a prior in units so small that a window of 1 would not show it."""
        if log_prior is None or not self.concerns(log_prior) or isinstance(self.ends, Integers):
            return []
        centre = float(np.clip(0.0, self.ends.lo, self.ends.hi))
        offsets = _scan(self.ends.lo - centre, self.ends.hi - centre)
        values = self._function(log_prior, centre)(offsets)
        masses = np.nan_to_num(values + np.log(abs(offsets)), nan=-np.inf, neginf=-np.inf)
        reach = float(offsets[masses.argmax()])
        narrow = NEAREST_KINK < abs(reach) < NARROW and np.isfinite(masses.max())
        return [centre + reach, centre + 2 * reach] if narrow else []

    def hints(self, misses: Sequence[Node]) -> list[float]:
        """Where each feature equals its target: there must be mass on both sides."""
        calls = (part for miss in misses for part in walk(miss) if isinstance(part, Call))
        inner = (part.args[1] for part in calls if part.op == "when")
        own = [miss for miss in (*misses, *inner) if self.concerns(miss)]
        centre = float(np.clip(0.0, self.ends.lo, self.ends.hi))
        seen: list[float] = []
        for miss in own:
            zeros = self.zeros(miss, centre, exactly=False)
            # A narrow dip, as (x − μ)² has, shows only from μ.
            bases = () if zeros else _bases(miss)
            for dip in [z for b in bases if self.concerns(b) for z in self.zeros(b, centre)][:2]:
                zeros += [dip, *self.zeros(miss, dip, exactly=False)]
            seen += [zero for zero in zeros[:4] if self.ends.lo < zero < self.ends.hi]
            if len(seen) >= MOST_HINTS:
                break
        return seen[:MOST_HINTS]


def first_panels(
    ends: Integers | Interval, kinks: list[float], hints: list[float], order: int
) -> Panels:
    integer = isinstance(ends, Integers)
    if integer:
        kinks, hints = np.round(kinks).tolist(), np.round(hints).tolist()
    anchors = sorted({*kinks, *(float(end) for end in (ends.lo, ends.hi) if np.isfinite(end))})
    anchors = anchors or [float(np.median(hints[:1] or [0.0]))]
    marks = np.unique(anchors + hints)
    unit = float(np.ptp(marks)) or max(abs(float(marks[0])) * 1e-3, 1.0)
    unit = max(unit, 4.0) if integer else unit
    step = float(integer)  # an integer anchor belongs to the panel on its right
    rows = []
    if ends.lo == -np.inf:
        rows.append((anchors[0], -1.0, step, anchors[0] - marks[0] + SURROUND * unit))
    for left, right in pairwise(anchors):
        half = np.ceil((right - left) / 2) if integer else (right - left) / 2
        rows += [(left, 1.0, 0.0, half), (right, -1.0, step, right - left - half + step)]
    if ends.hi == np.inf:
        rows.append((anchors[-1], 1.0, 0.0, marks[-1] - anchors[-1] + SURROUND * unit))
    elif integer:
        rows.append((anchors[-1], 1.0, 0.0, 1.0))
    anchor, side, near, far = np.array([row for row in rows if row[3] > row[2]]).T.copy()
    panels = Panels(anchor, side, near, far, unit, integer, order)
    cuts = _graded(marks, panels.edge(-1), panels.edge(1))
    return panels.with_cuts(np.concatenate([cuts, kinks]) if integer else cuts)


def _graded(marks: Array, lowest: float, highest: float) -> Array:
    """The marks, and more cuts that lead from a tight cluster out to its distant neighbours."""
    edges, cuts = np.unique([lowest, *marks, highest]), list(marks)
    gaps = np.diff(edges)
    for at, gap in enumerate(gaps):
        for side, start, beside in ((1, edges[at], at - 1), (-1, edges[at + 1], at + 1)):
            width = 8 * gaps[beside] if 0 <= beside < len(gaps) else np.inf
            while SLIVER * gap < width < gap / 32:
                cuts.append(start + side * width)
                width *= 8
    return np.array(cuts)
