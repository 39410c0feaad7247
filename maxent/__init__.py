"""Maximum entropy: a certified answer, or an explained refusal."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from wrapt import register_post_import_hook

from maxent.bridge import register
from maxent.errors import (
    ConvergenceError,
    InfeasibleError,
    MaxEntError,
    NotAttainedError,
    ProblemError,
    UnboundedError,
    import_extra,
)

if TYPE_CHECKING:
    from maxent import families
    from maxent.api import plots
    from maxent.api.many import solve_many
    from maxent.api.problem import Problem, solve
    from maxent.api.solution import Solution
    from maxent.bridge.translation import from_cvxpy
    from maxent.files.problems import load
    from maxent.files.tables import read_table
    from maxent.language.constraints import (
        Corr,
        Cov,
        CVaR,
        E,
        Kurt,
        Median,
        P,
        Quantile,
        Skew,
        Std,
        Var,
    )
    from maxent.language.margin import margin
    from maxent.learning.classifier import Classifier as Classifier
    from maxent.learning.fitting import fit
    from maxent.supports.ranges import Integers, Interval, Simplex
    from maxent.weighting.balancing import balance
    from maxent.weighting.raking import rake
    from maxent.weighting.tables import fit_table
    from maxent.weighting.zones import rake_many

__version__ = "0.1.0"
__all__ = [
    "CVaR", "ConvergenceError", "Corr", "Cov", "E", "InfeasibleError", "Integers", "Interval",
    "Kurt", "MaxEntError", "Median", "NotAttainedError", "P", "Problem", "ProblemError", "Quantile",
    "Simplex", "Skew", "Solution", "Std", "UnboundedError", "Var", "balance", "exercises",
    "families", "fit", "fit_table", "from_cvxpy", "load", "margin", "plots", "rake", "rake_many",
    "read_table", "solve", "solve_many",
]  # fmt: skip

# Each is loaded at first use, so that `maxent --help` does not wait for pandas.
_HOMES = {
    "bridge.translation": ("from_cvxpy",),
    "learning.fitting": ("fit",),
    "files.problems": ("load",),
    "files.tables": ("read_table",),
    "language.constraints": (
        "E", "P", "Var", "Std", "Cov", "Corr", "Skew", "Kurt", "Quantile", "Median", "CVaR",
    ),
    "language.margin": ("margin",),
    "api.many": ("solve_many",),
    "api.problem": ("Problem", "solve"),
    "api.solution": ("Solution",),
    "supports.ranges": ("Integers", "Interval", "Simplex"),
    "weighting.balancing": ("balance",),
    "weighting.raking": ("rake",),
    "weighting.tables": ("fit_table",),
    "weighting.zones": ("rake_many",),
}  # fmt: skip
_MODULES = {"families": "families", "exercises": "learning.exercises", "plots": "api.plots"}

register_post_import_hook(register, "cvxpy")  # whether CVXPY is imported before us or after


def _lend_family(families: Any) -> None:
    """`families.Family` gives a Solution, so it is defined above that layer and lent from here."""

    def lend(name: str) -> Any:
        if name != "Family":
            raise AttributeError(f"module 'maxent.families' has no attribute {name!r}")
        return import_module("maxent.learning.family").Family

    families.__getattr__ = lend
    families.__all__.append("Family")


register_post_import_hook(_lend_family, "maxent.families")


def __getattr__(name: str) -> Any:
    if name == "Classifier":  # not in __all__, since `import *` must work without the extra
        import_extra("sklearn", "learn")
        return import_module("maxent.learning.classifier").Classifier
    if name in _MODULES:
        return import_module(f"maxent.{_MODULES[name]}")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"maxent.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'maxent' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"] + ["Classifier"] * bool(find_spec("sklearn"))
