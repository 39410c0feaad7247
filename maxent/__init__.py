"""Maximum entropy: a certified answer, or an explained refusal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from maxent.errors import (
    ConvergenceError,
    InfeasibleError,
    MaxEntError,
    NotAttainedError,
    ProblemError,
    UnboundedError,
)

if TYPE_CHECKING:
    from maxent.language.constraints import Corr, Cov, E, P, Quantile, Std, Var, margin
    from maxent.model.problem import Problem, solve
    from maxent.model.solution import Solution
    from maxent.supports.ranges import Integers, Interval

__version__ = "0.1.0"

# Loaded at first use, so that `maxent --help` does not wait for pandas.
_HOMES = {
    "language.constraints": ("Corr", "Cov", "E", "P", "Quantile", "Std", "Var", "margin"),
    "families.likelihood": ("fit",),
    "weighting.raking": ("rake",),
    "weighting.balancing": ("balance",),
    "weighting.tables": ("fit_table",),
    "model.problem": ("Problem", "solve"),
    "model.solution": ("Solution",),
    "supports.ranges": ("Integers", "Interval"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"maxent.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'maxent' has no attribute {name!r}")
