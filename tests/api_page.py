"""The manual's API page, from the docstrings. To write it again: python -m tests.api_page"""

import ast
import inspect
import re
import textwrap
from functools import cached_property

import maxent
from maxent.api.frozen import Frozen
from maxent.api.many import Solutions
from maxent.api.path import SoftPath
from maxent.api.solution import Blend
from maxent.backends import statement
from maxent.certify.certificate import Certificate
from maxent.core.tolerances import DEFAULT_TOL
from maxent.language import constraints, margin
from maxent.learning.fitted import Fit, LikelihoodRatio
from maxent.learning.path import PenaltyPath
from maxent.supports import frames
from maxent.weighting import estimation, margins, published, tables
from maxent.weighting.balanced import Balancing
from maxent.weighting.estimates import Estimate
from maxent.weighting.raked import Raking
from maxent.weighting.replicates import Replicates
from maxent.weighting.result import Weighted
from maxent.weighting.tables import FittedTable
from maxent.weighting.zones import Zones
from tests.manual import ROOT

PAGE = ROOT / "docs" / "api.md"
OPENING = """# API

<!-- Made from the docstrings by `python -m tests.api_page`. -->

This page, [`maxent.families`](distributions.md#named-families), and the attributes
[`maxent.plots` and `maxent.exercises`](teaching.md) are all that is public. Results other than
`Solution` are returned to you, and not imported.

Inputs are never changed, and solves in several threads are independent. Problems, solutions and
errors can be pickled if their callables can; a pickle is for the release that made it. Whatever
solves can raise [`ConvergenceError`](verdicts.md).

```pycon
>>> import cvxpy, maxent, pandas, pathlib
```"""
TYPES = """`E` and its kin return a `Statistic`, comparing one gives a `Relation`, and `margin` a
`Margin`. A `ConstraintFunction` takes [the CVXPY variable p](cvxpy.md).
`AlreadyRead` is internal."""


def public(names):
    return [getattr(maxent, name) for name in names.split()]


SECTIONS = {
    "Solving": public("solve Problem load read_table from_cvxpy solve_many fit Classifier"),
    "Weighting": public("rake rake_many balance fit_table"),
    "Stating": public(
        "Integers Interval Simplex E P Var Std Cov Corr Skew Kurt Quantile Median CVaR margin"
    ),
    "Results": [
        maxent.Solution, Frozen, Blend, Certificate, Solutions, SoftPath, Fit, PenaltyPath,
        LikelihoodRatio, Weighted, Raking, Balancing, FittedTable, Zones, Estimate, Replicates,
    ],
    "Errors": public(
        "MaxEntError ProblemError InfeasibleError UnboundedError NotAttainedError ConvergenceError"
    ),
}  # fmt: skip


def _signature(name, function):
    node = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    node.args.args = [argument for argument in node.args.args if argument.arg != "self"]
    arguments = re.sub(r"(?<=[\w\]])=", " = ", ast.unparse(node.args))
    if len(arguments) > 70:
        arguments = "\n    " + re.sub(r", (?=\*|\w+:)", ",\n    ", arguments) + ",\n"
    result = ast.unparse(node.returns)
    arguments = arguments.replace("DEFAULT_TOL", repr(DEFAULT_TOL))
    return f"```python\n{name}({arguments}){f' -> {result}' * (result != 'None')}\n```"


def _paragraph(text):
    heading, _, body = text.partition(":\n")
    if ">>>" in text:
        return f"```pycon\n{textwrap.dedent(body if heading == 'Example' else text)}\n```"
    if heading == "Returns":
        return f"**Returns** {' '.join(body.split())}"
    if heading not in ("Args", "Raises", "Attributes"):
        return text
    items = (" ".join(item.split()).split(": ", 1) for item in re.split(r"\n    (?! )", body))
    lines = (f"- `{names.replace(', ', '`, `')}`: {meaning}" for names, meaning in items)
    return "\n".join([f"**{heading.replace('Args', 'Arguments')}**\n", *lines])


def _members(kind):
    rows = []
    for name, member in vars(kind).items():
        is_method = inspect.isfunction(member)
        if name[0] == "_" or not (is_method or isinstance(member, property | cached_property)):
            continue
        if is_method:
            parts = list(inspect.signature(member).parameters.values())[1:]
            bare = [part.replace(annotation=part.empty) for part in parts]
            name += str(inspect.Signature(bare))
        if member.__doc__:
            text = inspect.cleandoc(member.__doc__).replace("Args:", "")
            text = re.sub(r"\n    (\w[\w, ]*):", r"<br>`\1`:", text)
            rows.append(f"| `{name}` | {' '.join(text.split()).replace('|', '&#124;')} |")
    return ["\n".join(["| Member | |", "|---|---|", *rows])] if rows else []


def _entry(item):
    yield f"### {item.__name__}"
    if inspect.isfunction(item) or item is maxent.Problem:
        yield _signature(item.__name__, item if inspect.isfunction(item) else item.__init__)
    yield from map(_paragraph, inspect.getdoc(item).split("\n\n"))
    yield from _members(item) if inspect.isclass(item) else ()


def _aliases():
    modules = statement, constraints, margin, frames, margins, published, tables, estimation
    trees = (ast.parse(inspect.getsource(module)) for module in modules)
    nodes = (node for tree in trees for node in tree.body if isinstance(node, ast.AnnAssign))
    lines = (f"{node.target.id} = {ast.unparse(node.value)}" for node in nodes)
    return "\n".join(lines).replace("'", '"')


def page():
    blocks = [OPENING]
    for title, items in SECTIONS.items():
        blocks += [f"## {title}", *(block for item in items for block in _entry(item))]
    return "\n\n".join([*blocks, "## Types", TYPES, f"```python\n{_aliases()}\n```"]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
