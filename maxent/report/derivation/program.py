"""A short CVXPY program that poses the problem at hand and runs as printed."""

import re
import textwrap
from collections.abc import Iterable
from contextlib import suppress
from fractions import Fraction
from typing import Any

import numpy as np

from maxent.arrays import Array
from maxent.backends.answer import Answer
from maxent.backends.backend import Backend
from maxent.backends.factored.backend import FactoredBackend
from maxent.backends.listed.memory import MemoryBackend
from maxent.backends.region.backend import QuadratureBackend, UnlistedBackend
from maxent.backends.region.distribution import QuadratureDistribution
from maxent.backends.simplex.backend import SimplexBackend
from maxent.backends.statement import Statement
from maxent.core.program import Program
from maxent.core.tolerances import CONIC_RESOLVED, FULL_PRECISION
from maxent.features.groups import Even, groups_of
from maxent.language.constraints import column_or_node
from maxent.language.linear import Requirement
from maxent.language.tree import Node, walk
from maxent.quadrature.landmarks import Scanner
from maxent.report.notation import (
    MOST_TYPED,
    UnprintableError,
    identifier,
    numpy,
    python_number,
    rounded,
)
from maxent.supports.finite import Product

MOST_NUMBERS = 300  # written out
CUT_TAIL = 1e-10  # the mass that a printed program leaves out, far below what CVXPY resolves
MOST_PRINTED = 20_000
MOST_FEATURES = 30
PRINTED_DIGITS = 8
FAR = 1e4  # from zero, in extents of the feature
NEAREST_NODE = 1e-12  # to an end, as a share of the interval
SIMPLEST = 1000  # the largest denominator that is printed
RULE = [
    "t = np.linspace(-3, 3, 121)  # tanh-sinh quadrature on each piece",
    "s = 1 / (1 + np.exp(-np.pi * np.sinh(t)))",
    "a, b = edges[:-1, None], edges[1:, None]",
    "{x} = (a + (b - a) * s).ravel()",
    "w = ((b - a) * s * (1 - s) * np.pi * np.cosh(t) * (t[1] - t[0])).ravel()",
]


def _item(value: float) -> str:
    """A sixth is 1/6, which is exact and short."""
    text = python_number(value)
    ratio = Fraction(float(value)).limit_denominator(SIMPLEST) if len(text) > MOST_TYPED else None
    return str(ratio) if ratio is not None and float(ratio) == value else text


def _array(values: Iterable[Any]) -> str:
    items = [ascii(v) if isinstance(v, str) else _item(v) for v in values]
    if len(items) > MOST_NUMBERS:
        raise UnprintableError
    lines, line = [], ""
    for item in items:
        if line and len(line) + len(item) > 76:
            lines.append(line.rstrip())
            line = ""
        line += f"{item}, "
    block = textwrap.indent("\n".join([*lines, line.rstrip()]), "    ")
    return f"[\n{block}\n]" if lines else f"[{line[:-2]}]"


def _weights(logs: Array) -> str:
    """log h, by way of h itself where someone typed that."""
    with np.errstate(over="ignore"):
        weights = [float(f"{weight:.6g}") for weight in np.exp(logs)]
    if (
        0 < min(weights) <= max(weights) < np.inf
        and abs(np.log(weights) - logs).max() < FULL_PRECISION
    ):
        return f"np.log({_array(weights)})"
    return f"np.array({_array(logs)})"


def _varies(node: Node, names: dict[str, str]) -> bool:
    return any(getattr(part, "name", None) in names for part in walk(node))


def _values(axis: Any) -> str:
    values = np.asarray(axis)
    if values.dtype.kind not in "iuf":
        if not all(isinstance(value, str) for value in axis):
            raise UnprintableError
        return f"np.array({_array(axis)})"
    ends = f"{python_number(values[0])}, {python_number(values[-1])}"
    grid = np.linspace(values[0], values[-1], len(values))
    even = np.allclose(values, grid, FULL_PRECISION, FULL_PRECISION * np.ptp(values))
    if even and len(values) > 8:
        return f"np.linspace({ends}, {len(values)})"
    return f"np.array({_array(values)}, dtype=float)"


def _listed_outcomes(backend: MemoryBackend, names: dict[str, str]) -> list[str]:
    support = backend.support
    if not isinstance(support, Product) or support.size > MOST_PRINTED:
        raise UnprintableError
    lines = [f"{x} = {_values(axis)}" for x, axis in zip(names.values(), support.axes, strict=True)]
    if len(names) > 1:
        together = ", ".join(names.values())
        lines.append(f"{together} = (v.ravel() for v in np.meshgrid({together}, indexing='ij'))")
    return lines


def _allowed_outcomes(backend: MemoryBackend, names: dict[str, str]) -> str:
    prior, together = backend.statement.prior, ", ".join(names.values())
    if not isinstance(prior, str) or len(names) < 2:
        raise UnprintableError
    h = numpy(column_or_node(prior, names), names, 1)
    return f"{together} = (all_of[{h} > 0] for all_of in ({together}))"


def _nodes(backend: QuadratureBackend, answer: Answer | None, x: str) -> tuple[list[str], bool]:
    """Lines that make x, and whether they make weights w too."""
    distribution = answer and answer.distribution
    if not (answer and isinstance(distribution, QuadratureDistribution)) or distribution.names[1:]:
        raise UnprintableError
    ((name, ends),) = backend.support.ranges.items()
    first, middle, last = answer.distribution.quantiles([0.01, 0.5, 0.99], upper=False)
    low = answer.distribution.quantiles(CUT_TAIL, upper=False)
    high = answer.distribution.quantiles(CUT_TAIL, upper=True)
    if high - low > 30 * (last - first) + 60 * (not distribution.continuous):
        raise UnprintableError  # a heavy tail needs the solver's own nodes
    if not distribution.continuous:
        if high - low > MOST_PRINTED:
            raise UnprintableError
        return [f"{x} = np.arange({low:.1f}, {high + 1:.1f})  # all but {CUT_TAIL} a side"], False
    edge = np.array(
        [answer.distribution.quantiles(CONIC_RESOLVED, upper=own) for own in (False, True)]
    )
    if abs(edge - [ends.lo, ends.hi]).min() < NEAREST_NODE * (high - low):
        raise UnprintableError  # so does a pole at an end
    digits = int(2 - np.floor(np.log10(high - low)))
    room = (high - low) / 2
    low = ends.lo if low - room < ends.lo else round(low, digits)
    high = ends.hi if high + room > ends.hi else round(high, digits)
    kinks = Scanner(backend.support, name).kinks(backend.integrand.trees)
    inner = [kink for kink in kinks if low < kink < high] or [round(middle, digits + 1)]
    edges = np.unique([low, *inner, high])
    return [f"edges = np.array({_array(edges)})", *(line.format(x=x) for line in RULE)], True


def _share_nodes(names: list[str]) -> list[str]:
    """Each share takes a fraction of what the earlier ones left."""
    if len(names) > 3:
        raise UnprintableError
    rule = [
        RULE[0].replace("121", "41"),
        RULE[1],
        "w = s * s[::-1] * np.pi * np.cosh(t) * (t[1] - t[0])",
    ]
    shares = (
        ["s, s[::-1]"]
        if len(names) == 2
        else [
            "np.kron(s, s**0), np.kron(s[::-1], s), np.kron(s[::-1], s[::-1])",
            "w = np.kron(w * s[::-1], w)",
        ]
    )
    return [*rule, f"{', '.join(names)} = {shares[0]}", *shares[1:]]


def _log_prior(statement: Statement, in_logarithms: Node, names: dict[str, str]) -> str:
    """In the user's own words, unless those could underflow."""
    with suppress(UnprintableError):
        stated = numpy(column_or_node(statement.given_prior, names), names)
        if statement.log_prior is not None or "np.exp" not in stated:
            return stated if statement.log_prior is not None else f"np.log({stated})"
    return numpy(in_logarithms, names, 1)


def _symbolic(backend: Backend, answer: Answer | None) -> tuple[list[str], bool]:
    """Lines that make phi, and log_h if the second result says so, from the user's own words."""
    weighted = False
    too_many = len(backend.layout.owners) > MOST_FEATURES
    if too_many or not isinstance(backend, MemoryBackend | UnlistedBackend):
        raise UnprintableError
    names = {name: identifier(name, at) for at, name in enumerate(backend.support.names)}
    first = next(iter(names.values()), "x")
    if isinstance(backend, MemoryBackend):
        lines = _listed_outcomes(backend, names)
        if backend.log_prior is not None and backend.log_prior.min() == -np.inf:
            lines.append(_allowed_outcomes(backend, names))
    elif isinstance(backend, SimplexBackend):
        lines, weighted = _share_nodes(list(names.values())), True
    elif isinstance(backend, QuadratureBackend):
        lines, weighted = _nodes(backend, answer, first)
    if not all(isinstance(item, Requirement) for item in backend.stated):
        raise UnprintableError
    trees = [part.feature for item in backend.requirements for part in item.parts]
    ones = f" * np.ones(len({first}))"
    features = [numpy(tree, names) + ones * (not _varies(tree, names)) for tree in trees]
    if features:
        joined = ", ".join(features)
        listed = joined if len(joined) < 60 else "\n" + "".join(f"    {f},\n" for f in features)
        lines.append(f"phi = np.array([{listed}])")
    given = backend.statement.given_prior
    terms = ["np.log(w)"] * weighted
    if isinstance(backend, QuadratureBackend | SimplexBackend) and backend.statement.has_prior:
        assert backend.log_prior is not None
        terms.insert(0, _log_prior(backend.statement, backend.log_prior, names))
    elif isinstance(backend, MemoryBackend) and backend.log_prior is not None:
        node = column_or_node(given, names)
        worded = isinstance(given, str) and given not in names and _varies(node, names)
        logged = backend.statement.log_prior is not None
        shown = numpy(node, names) if worded else _weights(backend.log_prior)
        terms.append(f"np.log({shown})" if worded and not logged else shown)
    lines += [f"log_h = {' + '.join(terms)}"] if terms else []
    return [*lines, "", f"p = cp.Variable(len({first}))"], bool(terms)


def _written_out(program: Program) -> tuple[list[str], bool]:
    if program.rows.count * max(program.rows.width, 1) > MOST_NUMBERS:
        raise UnprintableError
    outcomes = program.local.allowed()
    rows = (outcomes.features.dense() + program.targets.origin).T
    lines = ["phi = np.array([", *(textwrap.indent(_array(r), "    ") + "," for r in rows), "])"]
    lines = lines if len(rows) else []
    if outcomes.log_prior is not None:
        lines.append(f"log_h = {_weights(outcomes.log_prior)}")
    count = outcomes.features.height
    note = "  # only the outcomes that the prior allows" * (count < program.rows.count)
    return [*lines, "", f"p = cp.Variable({count}){note}"], outcomes.log_prior is not None


def _totals(program: Program, *, has_prior: bool) -> list[str]:
    count = len(program.normaliser.totals)
    if count < 2:
        return ["total = cp.sum(p) == 1"]
    groups = program.local.allowed().grouping
    even = groups_of(groups.codes)
    codes = (
        f"np.arange(p.size) // {even.size}"
        if isinstance(even, Even)
        else f"np.array({_array(groups.codes)})"
    )
    masses = "member @ np.exp(log_h)" if has_prior else "member.sum(axis=1)"
    return [
        f"group = {codes}",
        f"member = group == np.arange({count})[:, None]",
        f"share = {masses}",
        "total = member @ p == share / share.sum()",
    ]


def _in_stated_order(backend: Backend) -> list[str]:
    """The solver keeps matrices and margins last."""
    order = backend.layout.stated_order
    if (np.diff(order) == 1).all():
        return []
    if len(order) > MOST_NUMBERS:
        return ["# eta has the other constraints first, then the matrices, then the margins."]
    return [f"eta = eta[{_array(order)}]  # in the order stated"]


def _model(backend: Backend, program: Program, *, has_prior: bool) -> list[str]:
    stated = backend.layout.targets()
    count = len(stated.lower)
    objective = "cp.sum(cp.entr(p))" + " + log_h @ p" * has_prior
    lines, moments = _totals(program, has_prior=has_prior), "phi @ p"
    listed = isinstance(backend, MemoryBackend)
    centred = listed and bool(
        np.any((abs(stated.centres) > FAR * program.extent) & (program.extent > 0))
    )
    if centred:
        lines.append(f"centre = np.array({_array(stated.centres)})  # a large offset costs digits")
        lines.append("phi = phi - centre[:, None]")
        stated = stated.moved(stated.centres)
    if stated.any_soft:
        lines.append(f"miss = cp.Variable({count})  # in units of each soft target's spread")
        moments += f" - cp.multiply({_array(np.sqrt(stated.softness))}, miss)"
        objective += " - cp.sum_squares(miss) / 2"
    sizes = abs(stated.centres) + program.extent * listed
    scaled = count and (sizes.max() > 1e3 or (0 < sizes.max() < 1e-3))
    if scaled:
        lines.append("unit = abs(phi).max(axis=1)  # the solver prefers numbers near 1")
    names, signs = ["total"], []
    named = zip(("equal", "at_least", "at_most"), "-+-", stated.senses, strict=True)
    for name, sign, (sense, chosen, bound) in named:
        if not chosen.any():
            continue
        pick = "" if chosen.all() else f"[{np.flatnonzero(chosen).tolist()}]"
        left = f"({moments}){pick}" if pick or (scaled and stated.any_soft) else moments
        right, per = f"np.array({_array(bound[chosen])})", f" / unit{pick}" if scaled else ""
        lines.append(f"{name} = {left}{per} {sense} {right}{per}")
        names.append(name)
        signs.append(f"eta{pick} {sign}= {name}.dual_value{per}")
    if backend.statement.ratio_bounds is not None:
        low, high = backend.statement.ratio_bounds
        lines.append("q = np.exp(log_h) / np.exp(log_h).sum()" if has_prior else "q = 1 / p.size")
        names += [f"p >= {python_number(low)} * q"]
        names += [f"p <= {python_number(high)} * q"] * (high < np.inf)
    if backend.statement.p_bounds is not None:
        low, high = backend.statement.p_bounds
        names += [f"p >= {python_number(low)}"] + [f"p <= {python_number(high)}"] * (high < np.inf)
    lines += [
        f"entropy = {objective}",
        f"cp.Problem(cp.Maximize(entropy), [{', '.join(names)}]).solve(cp.CLARABEL)",
    ]
    if count and stated.all_equal:
        signs = [signs[0].replace("eta -= ", "eta = -")]
    else:
        signs.insert(0, f"eta = np.zeros({count})")
    level = "A = total.dual_value + 1" + " + eta @ centre" * centred
    return [*lines, "", *signs, level, *_in_stated_order(backend)]


def _from_the_library(backend: Backend, *, solved: bool) -> list[str]:
    start = ["# `problem` is the maxent.Problem, as in solution.problem."]
    if backend.statement.path is not None:
        loading = f"problem = maxent.load({backend.statement.path!a})"
        start = ["import cvxpy as cp", "import maxent", "", loading]
    else:
        start = ["import cvxpy as cp", "", *start]
    lines = [*start, "model = problem.to_cvxpy()", "model.solve(cp.CLARABEL)"]
    targets = backend.layout.targets()
    if not solved:
        return [*lines, "print(model.status)"]
    if len(targets.lower) and targets.all_equal and len(set(targets.softness > 0)) == 1:
        eta, total = (f"model.constraints[{at}].dual_value" for at in (1, 0))
        if isinstance(backend, FactoredBackend):  # the tables' totals have many duals
            total = "model.solution.opt_val + eta @ model.constraints[1].args[1].value"
            level = [] if targets.any_soft else [f"A = {total}"]
            return [*lines, "", f"eta = -{eta}", *level]
        return [*lines, "", f"eta = -{eta}", f"A = {total} + 1", *_in_stated_order(backend)]
    return [*lines, "", "duals = [constraint.dual_value for constraint in model.constraints]"]


def _in_few_digits(lines: list[str]) -> list[str]:
    """CVXPY has no use for more. But a comparison could tell, so the data for one keep all."""
    code = "\n".join(lines)
    if not re.search(
        r"1\.0 \* (\(|np.isin)|np\.(floor|ceil|mod|where)|'", code.replace("'ij'", "")
    ):
        return _shortened(code).splitlines()
    start = next(at for at, line in enumerate(lines) if line.startswith("p = "))
    return [*lines[:start], *map(_shortened, lines[start:])]


def _shortened(code: str) -> str:
    return re.sub(
        r"\d+\.\d+(e-?\d+)?", lambda found: repr(rounded(float(found[0]), PRINTED_DIGITS)), code
    )


def cvxpy_program(backend: Backend, answer: Answer | None, *, rounding: bool = False) -> str:
    """`rounding` says that no large terms cancel, so that long decimals can be cut."""
    try:
        correlated = backend.layout.targets().correlation is not None
        if (
            backend.functions
            or correlated
            or not isinstance(backend, MemoryBackend | UnlistedBackend)
        ):
            raise UnprintableError
        try:
            lines, has_prior = _symbolic(backend, answer)
        except UnprintableError:
            if not isinstance(backend, MemoryBackend):
                raise
            lines, has_prior = _written_out(backend.program.centred)
        model = _model(backend, backend.sketch(), has_prior=has_prior)
    except UnprintableError:
        return "\n".join(_from_the_library(backend, solved=answer is not None))
    if answer is None:
        *posing, solving = model[: model.index("")]
        posed = solving.removesuffix(".solve(cp.CLARABEL)")
        model = [*posing, f"model = {posed}", "model.solve(cp.CLARABEL)", "print(model.status)"]
    imports = ["import cvxpy as cp", "import numpy as np"]
    imports += ["from scipy import special"] * any("special.gammaln" in line for line in lines)
    body = [*lines, *model]
    on_edge = answer is None or answer.boundary or answer.redundant
    return "\n".join([*imports, "", *(_in_few_digits(body) if rounding and not on_edge else body)])
