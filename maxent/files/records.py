"""Results as JSON. Infinities are the strings "inf" and "-inf", and NaN is null."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from maxent.api.solution import Solution, answer_of
from maxent.backends.listed.distribution import FiniteDistribution
from maxent.errors import MaxEntError, status_of
from maxent.weighting.estimates import ESTIMATE_COLUMNS

if TYPE_CHECKING:
    from maxent.learning.fitted import Fit
    from maxent.learning.path import PenaltyPath
    from maxent.weighting.estimation import Estimates
    from maxent.weighting.result import Weighted
    from maxent.weighting.zones import Zones


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    if isinstance(value, pd.Series | np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return None if np.isnan(value) else str(value)
    return value


def as_json(record: dict[str, Any]) -> str:
    return json.dumps(_plain(record), allow_nan=False, default=str)


def solution_record(solution: Solution, *, with_p: bool = True) -> dict[str, Any]:
    names = ("status", "method", "eta", "log_partition", "entropy", "kl", "ess", "redundant")
    record = {name: getattr(solution, name) for name in names}
    certificate = asdict(solution.certificate) | {"passed": solution.certificate.passed}
    del certificate["misses"], certificate["units"]
    family = solution.family
    record["constraints"] = solution.constraints.rename_axis("feature").reset_index()
    record["certificate"], record["notes"] = certificate, solution.notes
    record["family"] = family and {"name": type(family).__name__, **family.parameters}
    listed = isinstance(answer_of(solution).distribution, FiniteDistribution)
    return record | ({"p": solution.p} if with_p and listed else {})


def weighting_record(result: "Weighted") -> dict[str, Any]:
    figures = {name: getattr(result, name) for name in ("ess", "design_effect", "notes")}
    tables = {"extremes": result.extremes.to_dict(), "targets": result.targets.reset_index()}
    if hasattr(result, "arms"):
        tables["arms"] = result.arms.rename_axis("arm").reset_index()
    return solution_record(result.solution, with_p=False) | figures | tables


def estimate_record(estimate: "Estimates") -> dict[str, Any]:
    if isinstance(estimate, pd.DataFrame):
        rows = estimate.set_axis(estimate.index.to_flat_index()).reset_index(names="level")
        return {"rows": rows, "notes": estimate.attrs.get("notes", [])}
    figures = (*estimate, *estimate.interval(), estimate.n)
    return dict(zip(ESTIMATE_COLUMNS, figures, strict=True)) | {"notes": estimate.notes}


def zones_record(zones: "Zones") -> dict[str, Any]:
    table = pd.concat([zones.status, zones.ess], axis=1).rename_axis("zone").reset_index()
    return {
        "zones": table,
        "errors": {z: str(e) for z, e in zones.errors.items()},
        "notes": zones.notes,
    }


def fit_record(fit: "Fit", path: "PenaltyPath | None") -> dict[str, Any]:
    names = ("standard_errors", "log_likelihood", "aic", "bic", "observations")
    chosen = {} if path is None else {"l1": path.penalty, "path": path.table.reset_index()}
    return solution_record(fit.solution) | {name: getattr(fit, name) for name in names} | chosen


def error_record(error: MaxEntError) -> dict[str, Any]:
    record = {"status": status_of(error), "message": str(error)}
    details = {name: getattr(error, name, None) for name in ("conflict", "misses")}
    return record | {name: value for name, value in details.items() if value is not None}
