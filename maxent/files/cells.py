"""Cells that are neither plain text nor numbers."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Unsaved:
    """A formula whose value was never saved."""

    place: str


def is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else value is None or value != value


def as_text(value: Any) -> str | None:
    """Whole, as NumPy's own printing of a long list is not. None if it is missing."""
    if isinstance(value, list | dict | tuple | np.ndarray):
        return json.dumps(value, ensure_ascii=False, default=_plain)
    return None if pd.isna(value) else str(value)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
