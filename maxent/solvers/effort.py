"""How much of the Hessian each pass gathers: as little as gets the search done soonest."""

import math
from dataclasses import replace

from maxent.core.dual import Detail, Dual, GroupDual, LogPartition
from maxent.core.factored_duals import TiledDual, TreeDual
from maxent.core.tolerances import LAST_HESSIAN
from maxent.features.sparse import Sparse

CHEAP_PASS = 150_000  # entries; below this, every step gets an exact Hessian
CHEAP_HESSIAN = 5  # plain passes; below this, it is gathered from every outcome
CHEAP_ROOT = 3e8  # rows × features²
WIDEST_HESSIAN = 600  # for sparse features; dense ones and second attempts go further
WIDEST_HESSIAN_AT_ALL = 3000
DEAR_TO_INVERT = 300  # features; past this, a few inverses can cost more than all the passes
FEW_FEATURES, DEAR_ON_A_TREE = 20, 300_000  # cells × features; past both, the diagonal is quicker
AFFORDABLE_ON_A_TREE = 100_000_000  # cells × features, for one Hessian
FAR_OFF = 0.3  # spreads from the answer, beyond which a Hessian is soon out of date


class Effort:
    def __init__(self, dual: Dual, *, patient: bool) -> None:
        width = len(dual.targets.lower)
        share = dual.density * min(getattr(dual, "width", width) / max(width, 1), 1.0)
        dense, wide = share > 1 / 2, patient or share > 1 / 4
        self.diagonal = width > (WIDEST_HESSIAN_AT_ALL if wide else WIDEST_HESSIAN)
        entries = dual.count * dual.entries_per_row
        pattern = dual.program.rows.pattern if isinstance(dual, LogPartition) else None
        penalised = isinstance(dual, GroupDual) and dual.targets.any_soft
        if not wide and (isinstance(pattern, Sparse) or penalised):
            self.diagonal |= width > DEAR_TO_INVERT and entries <= 4 * width**2
            entries *= 4  # a sparse Hessian is dear, entry for entry
        self.tiled = isinstance(dual, TiledDual)
        self.affordable = not self.diagonal and dual.count * width <= AFFORDABLE_ON_A_TREE
        if isinstance(dual, TreeDual) and not patient and width > FEW_FEATURES:
            self.diagonal |= dual.count * width > DEAR_ON_A_TREE
        self.cheap = patient or entries <= CHEAP_PASS
        self.always_fresh = self.cheap or self.diagonal
        # Among inequalities, a flat direction mostly leads to a zero of η and needs no more digits.
        root = CHEAP_ROOT if dual.targets.all_equal else CHEAP_ROOT / 10
        self.may_factor = patient or dual.count * width**2 <= root
        rough = self.diagonal if isinstance(dual, TreeDual) else dense and not self.always_fresh
        self.whole = Detail(1.0, self.diagonal, rough)
        self.cost, self.free_diagonal = dual.gram_cost, not isinstance(dual, GroupDual)
        each = 25 if self.tiled else 60  # draws a feature; beside tiles, passes are cheaper
        drawn = max(dual.count * getattr(dual, "drawn_share", 1.0), each * width, 4000)
        worth_drawing = (
            not self.always_fresh and self.cost > CHEAP_HESSIAN and 2 * drawn < dual.count
        ) and not isinstance(dual, TreeDual)
        self.quick = replace(self.whole, share=drawn / dual.count) if worth_drawing else self.whole
        self.drawing_error = 1.5 * math.sqrt(width / drawn) if worth_drawing else 0.0

    def last_detail(self, gathered: Detail) -> Detail | None:
        """For a Hessian that shows redundancy and rules out faces, if the search left none."""
        if self.tiled and gathered.rough and gathered.share < 1:
            return replace(gathered, rough=False)
        return Detail() if self.diagonal and self.affordable else None

    def raise_precision(self) -> None:
        self.whole, self.quick = replace(self.whole, rough=False), replace(self.quick, rough=False)

    def stop_drawing(self) -> None:
        self.quick, self.drawing_error = self.whole, 0.0

    def next_detail(self, size: float, shrinkage: float, goal: float) -> Detail | None:
        """What to gather after a step of this size, which should shrink the next by `shrinkage`."""
        if self.diagonal:
            return self.whole if self.free_diagonal or size > FAR_OFF**3 else None
        if self.always_fresh:
            return None if size < LAST_HESSIAN and shrinkage < 0.01 else self.whole
        if size > FAR_OFF:
            return self.quick
        left = size * min(shrinkage, 1.0)

        def passes(rate: float) -> float:
            return math.log(goal / max(left, goal)) / math.log(min(max(rate, LAST_HESSIAN), 0.99))

        options = {
            self.quick: self.cost * self.quick.share + 0.7 + passes(left + self.drawing_error),
            self.whole: self.cost + passes(left),
            None: passes(shrinkage),
        }
        return min(options, key=options.__getitem__)
