"""Problem files: TOML, read strictly."""

import os
import tomllib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from maxent.api.problem import Problem, problem_of
from maxent.backends.listed.within import within_names
from maxent.backends.statement import Statement
from maxent.errors import ProblemError, listing, shorten, suggestion
from maxent.files.reading import Reading
from maxent.files.sheet import Sheet
from maxent.files.storage import read_text
from maxent.files.tables import TableFile
from maxent.language.constraints import Relation
from maxent.language.linear import naming
from maxent.language.tree import Name, Node, names_in
from maxent.supports.parquet import read_folder
from maxent.supports.ranges import Integers, Interval, Simplex

FORMAT = 1
MOST_BYTES = 20_000_000
TEXT_KEYS = ("title", "description", "source")
PRIOR_KEYS = ["prior", "log_prior", "ratio_bounds"]
KEYS = (*TEXT_KEYS, "format", "support", "constraints", *PRIOR_KEYS, "within", "expect")
SUPPORTS = ("values", "integers", "interval", "product", "simplex", "table")
TABLE_OPTIONS = ("rows", "sheet", "decimal", "separator", "encoding", "na")


@dataclass(frozen=True, eq=False)
class Loaded:
    problem: Problem
    sheet: Sheet | None = None  # the rows of a table as they were, for writing out again
    table_path: Path | None = None


def load(path: str | os.PathLike[str]) -> Problem:
    """The `Problem` in a TOML file.

    Args:
        path: The file. A table that it names is looked for beside it.

    Raises:
        ProblemError: The file cannot be read, or is malformed; it says where.

    Example:
        >>> maxent.load("problems/brandeis_die.toml")
        <Problem ...: 6 outcomes, 1 constraint>
    """
    return read_problem(Path(path)).problem


def read_problem(path: Path, *, every_column: bool = True) -> Loaded:
    text = read_text(path, MOST_BYTES)
    with naming(path):
        try:
            spec = tomllib.loads(text)
        except RecursionError:
            raise ProblemError("lists or tables are nested too deeply.") from None
        except ValueError as error:
            hint = " Use straight quotes." if set(text) & set("“”‘’") else ""
            raise ProblemError(f"this is not valid TOML: {shorten(error, 200)}.{hint}") from None
        return build_problem(spec, path.parent, every_column=every_column, source=str(path))


def _require_keys(spec: dict[str, Any], known: Collection[str], where: str) -> None:
    for key in (key for key in spec if key not in known):
        if key in KEYS:
            raise ProblemError(f"'{key}' has landed in {where}. Move it above the first [heading].")
        raise ProblemError(f"{where} has no key '{shorten(key)}'. {suggestion(key, known)}")


def build_problem(
    spec: dict[str, Any], folder: Path, *, every_column: bool = True, source: str | None = None
) -> Loaded:
    """A Problem from the keys of a problem file. Tables are found relative to `folder`."""
    _require_keys(spec, KEYS, "a problem file")
    if spec.get("format", FORMAT) != FORMAT:
        raise ProblemError(f"it has format {shorten(spec['format'])}; this maxent reads {FORMAT}.")
    if not isinstance(spec.get("expect", {}), dict):
        raise ProblemError("expect must be a table of known figures.")
    for key in (key for key in spec.get("expect", {}) if key in KEYS):
        raise ProblemError(f"'{key}' has landed in [expect]. Move it above the first [heading].")
    for key in (key for key in TEXT_KEYS if not isinstance(spec.get(key, ""), str)):
        raise ProblemError(f"{key} must be text in quotes.")
    constraints = spec.get("constraints", [])
    constraints = [constraints] if isinstance(constraints, str) else constraints
    if not isinstance(constraints, list) or not all(isinstance(c, str) for c in constraints):
        raise ProblemError('constraints must be a list of strings, such as ["E[x] == 4.5"].')
    options = {key: spec[key] for key in PRIOR_KEYS if key in spec}
    for key in (k for k in ("prior", "log_prior") if not isinstance(spec.get(k, ""), str | list)):
        raise ProblemError(f"{key} must be an expression in quotes, or a list of numbers.")
    options |= {key: spec.get(key, "") for key in ("title", "description")}
    support, within = spec.get("support"), within_names(spec.get("within", ())) or []
    if "within" in spec and not (within and isinstance(spec["within"], str | list)):
        raise ProblemError("within must be a variable's name in quotes, or a list of them.")
    options |= {"within": within} if within else {}

    def problem_on(outcomes: Any) -> Problem:
        return problem_of(Statement.read(outcomes, constraints, path=source, **options))

    if not isinstance(support, dict) or "table" not in support:
        return Loaded(problem_on(read_support_spec(support)))
    _require_keys(support, ("table", *TABLE_OPTIONS), "a table's support")
    if not all(isinstance(value, str) and "\0" not in value for value in support.values()):
        raise ProblemError(f"{listing(('table', *TABLE_OPTIONS))} must be text in quotes.")
    path = folder / support["table"]
    if os.path.isdir(path):
        if "rows" in support:
            raise ProblemError("rows cannot filter a folder. Make the condition part of the prior.")
        return Loaded(problem_on(read_folder(path)), None, path)
    reading = Reading(**{key: support[key] for key in TABLE_OPTIONS[1:] if key in support})
    priors = [prior for key in ("prior", "log_prior") if isinstance(prior := options.get(key), str)]

    def nodes(sheet: Sheet) -> list[Node]:
        links = (link for text in constraints for link in Relation.parse(text).links(sheet.names))
        sides = [side for link in links for side in link.sides]
        return sides + [sheet.expression(prior) for prior in priors]

    sheet = TableFile(path, reading).first(
        lambda sheet: sheet.having([*nodes(sheet), *map(Name, within)])
    )
    if "rows" in support:
        with naming("rows"):
            sheet = sheet.where(support["rows"])
    frame = sheet.observations().frame(nodes(sheet), every_column=every_column)
    for name in within:
        frame[name] = frame[name] if name in names_in(*nodes(sheet)) else sheet.groups(name)
    return Loaded(problem_on(frame), sheet, path)


def read_support_spec(spec: Any, *, nested: bool = False) -> Any:
    kinds = SUPPORTS[:3] if nested else SUPPORTS
    if isinstance(spec, dict):
        _require_keys(spec, kinds, "the support")
    if not isinstance(spec, dict) or len(spec) != 1:
        raise ProblemError(
            f"the support needs exactly one of {listing(kinds)}, as in support = "
            f"{{ integers = [1, 6] }}."
        )
    ((kind, value),) = spec.items()
    if kind == "product":
        if not isinstance(value, dict):
            raise ProblemError("a product maps each variable's name to its support.")
        return {name: read_support_spec(part, nested=True) for name, part in value.items()}
    if kind == "simplex":
        return Simplex(*value if isinstance(value, list) else [value])
    if not isinstance(value, list) or not all(isinstance(v, int | float | str) for v in value):
        raise ProblemError(f"{kind} must be a list of numbers{' or labels' * (kind == 'values')}.")
    if any(isinstance(v, int) and abs(v) >= 2**63 for v in value):
        raise ProblemError(f"a whole number in {kind} is past the limit of 2^63.")
    if kind == "values":
        return value
    ends: list[Any] = [
        {"inf": np.inf, "+inf": np.inf, "-inf": -np.inf}.get(str(end).lower(), end) for end in value
    ]
    if len(ends) != 2:
        raise ProblemError(f"{kind} takes two ends, as in [0, inf].")
    return (Integers if kind == "integers" else Interval)(*ends)
