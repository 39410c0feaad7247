"""Rows that must share one weight."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.features.categorical import Categorical
from maxent.language.evaluate import is_sparse


@dataclass(frozen=True, eq=False)
class Households:
    """Members get one weight once each has the household's mean features and starting weight."""

    codes: Array | None = None

    def __bool__(self) -> bool:
        return self.codes is not None

    def of_rows(self, rows: Array) -> "Households":
        return self if self.codes is None else Households(pd.factorize(self.codes[rows])[0])

    @cached_property
    def _members(self) -> Any:
        assert self.codes is not None
        return Categorical([self.codes], [self.codes.max() + 1]).sparse().T.tocsr()

    def shared(self, values: Any) -> Any:
        """Each row of a vector or a matrix as the mean over its household."""
        if self.codes is None:
            return values
        sums, sizes = self._members @ values, np.bincount(self.codes)
        if is_sparse(sums):
            sums = sums.tocsr()
            sums.data /= np.repeat(sizes, np.diff(sums.indptr))
            return sums[self.codes]
        return (sums.T / sizes).T[self.codes]
