"""Trees as LaTeX and as NumPy. Nothing that a user wrote passes through unchecked."""

import keyword
import re
from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np

from maxent.language.evaluate import CONSTANTS
from maxent.language.tree import COMPARISONS, LOGICAL, Call, Name, Node, Number, Text

DIGITS = 6  # that are worth reading
MOST_TYPED = 12  # digits; a longer number came from arithmetic, and is rounded
LONGEST_FRACTION = 45  # characters of LaTeX above or below the bar, where no line can break
_RELATIONS = {"==": "=", "!=": r"\ne", "<": "<", "<=": r"\le", ">": ">", ">=": r"\ge"}
_JOINTS = {"and": r" \;\text{and}\; ", "or": r" \;\text{or}\; "}
_OURS = {*"pAhHLDESe"}  # a variable with such a name is set in typewriter, or in backticks
_FUNCTIONS = {"abs": r"\lvert %s \rvert", "sqrt": r"\sqrt{%s}", "lgamma": r"\log\Gamma(%s)"}
_FUNCTIONS |= {"floor": r"\lfloor %s \rfloor", "ceil": r"\lceil %s \rceil"}
_TAKEN = {"cp", "np", "p", "phi", "eta", "A", "w", "t", "s", "a", "b", "edges", "unit", "miss"}
_CALLED = {"abs", "len", "print", "moments", "total", "special", "entropy", "float"}


class UnprintableError(Exception):
    """The tree holds an array, a callable, or a name that is not plain."""


def rounded(value: float, digits: int = DIGITS) -> float:
    """A stated number: as it is if someone could have typed it, and otherwise to these digits."""
    short = float(f"{value:.{MOST_TYPED}g}")
    return short if short == float(f"{value:.15g}") else float(f"{value:.{digits}g}")


def latex_number(value: float, digits: int = DIGITS) -> str:
    mantissa, _, exponent = f"{value + 0.0:.{digits}g}".partition("e")
    if exponent:
        return re.sub(r"^(-?)1 \\times ", r"\1", f"{mantissa} \\times 10^{{{int(exponent)}}}")
    return mantissa.replace("inf", r"\infty")


def latex_stated(value: float, digits: int = DIGITS) -> str:
    if abs(value) in (np.pi, 2 * np.pi):
        return f"{value / np.pi:g}".removesuffix("1") + r"\pi"
    return str(value) if type(value) is int else latex_number(rounded(value, digits), 15)


def in_few_digits(text: str) -> str:
    """A user's words, with each very long decimal cut short."""

    def cut(found: re.Match[str]) -> str:
        long = len(found[0].replace(".", "").strip("0")) > MOST_TYPED
        return found[0][: max(found[0].index(".") + 2, DIGITS + 2)] + "…" if long else found[0]

    return re.sub(r"\d+\.\d+", cut, text)


def latex_name(name: str) -> str:
    if name in ("pi", "π"):
        return r"\pi"
    if plain := re.fullmatch(r"([A-Za-z])_?([0-9]{0,4})", name):
        letter = rf"\mathtt{{{plain[1]}}}" if name in _OURS else plain[1]
        return f"{letter}_{{{plain[2]}}}" if plain[2] else letter
    return _words(name)


def _words(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9 _.+-]{0,23}", text):
        raise UnprintableError
    return r"\text{" + text.replace("_", r"\_") + "}"


def latex_product(left: str, right: str) -> str:
    """With a dot wherever the two would otherwise run together."""
    runs_on = re.match(r"[\d.]|\\(text|mathbf|frac)", right) or re.search(r"\\text{[^}]*}$", left)
    return rf"{left} \cdot {right}" if runs_on else rf"{left} \, {right}"


def latex_times(coefficient: str, factor: str) -> str:
    """A coefficient of 1 is not written."""
    return (
        coefficient[:-1] + factor
        if coefficient in ("1", "-1")
        else latex_product(coefficient, factor)
    )


def latex_sum(terms: Iterable[str]) -> str:
    return " + ".join(terms).replace("+ -", "- ") or "0"


def latex(node: Node, within: int = 0, digits: int = DIGITS) -> str:
    """`within` is 1 inside a product and 2 under a power, where brackets may be needed."""
    if isinstance(node, Number):
        text = latex_stated(node.value, digits)
        return f"({text})" if within and (node.value < 0 or "^" in text * (within - 1)) else text
    if isinstance(node, Name):
        return latex_name(node.name)
    if isinstance(node, Text):
        return _words(node.value)
    if not isinstance(node, Call):
        raise UnprintableError
    op, parts, inner = node.op, node.args, partial(latex, digits=digits)
    if op in LOGICAL:
        return rf"\mathbf{{1}}\{{{_condition(node, digits)}\}}"
    if op == "denoised":
        return inner(parts[0], within)
    if op == "neg":
        text, loosest = "-" + inner(parts[0], 1), 0
    elif op == "+":
        text, loosest = latex_sum(map(inner, parts)), 0
    elif op in ("*", "when"):
        left, right = parts if op == "*" else parts[::-1]
        text, loosest = latex_product(inner(left, not isinstance(left, Number)), inner(right, 1)), 1
        loosest *= not text.startswith("-")
    elif op == "/":
        above, below = map(inner, parts)
        if max(len(above), len(below)) <= LONGEST_FRACTION:
            text = rf"\frac{{{above}}}{{{below}}}"
            return rf"\left({text}\right)" if within > 1 else text
        text, loosest = f"{inner(parts[0], 1)} / {inner(parts[1], 2)}", 0
    elif op == "^":
        text, loosest = f"{inner(parts[0], 2)}^{{{inner(parts[1])}}}", 1
    else:
        form = _FUNCTIONS.get(op, rf"\operatorname{{{op}}}(%s)")
        text, loosest = form % ", ".join(map(inner, parts)), 1 + (op in ("abs", "floor", "ceil"))
    return f"({text})" if within > loosest else text


def _compares(node: Node) -> bool:
    return isinstance(node, Call) and node.op in COMPARISONS


def _condition(node: Node, digits: int, *, nested: bool = False) -> str:
    if not isinstance(node, Call) or node.op not in LOGICAL:
        return rf"{latex(node, 0, digits)} \ne 0"
    if node.op in ("and", "or", "not"):
        inner = [_condition(part, digits, nested=True) for part in node.args]
        text = rf"\text{{not }}({inner[0]})" if node.op == "not" else _JOINTS[node.op].join(inner)
        return f"({text})" if nested and node.op != "not" else text
    first, *rest = (latex(part, 0, digits) for part in node.args)
    if node.op == "in":
        return rf"{first} \in \{{{', '.join(rest)}\}}"
    return f"{first} {_RELATIONS[node.op]} {rest[0]}"


def identifier(name: str, position: int) -> str:
    """A safe Python name for a variable."""
    plain = re.fullmatch(r"[A-Za-z][A-Za-z0-9]{0,11}", name) and not keyword.iskeyword(name)
    reserved = name in _TAKEN or name in _CALLED
    return name if plain and not reserved else f"x_{position + 1}"


def python_number(value: float) -> str:
    if abs(value) == np.pi:
        return "np.pi" if value > 0 else "-np.pi"
    return repr(float(value) + 0.0).removesuffix(".0").replace("inf", "np.inf")


def numpy(node: Node, names: Mapping[str, str], within: int = 0) -> str:
    """`within` is the binding of the operator outside: 1 for +, 2 for ×, 3 for −, 4 for a power."""
    if isinstance(node, Number):
        text = python_number(node.value)
        return f"({text})" if node.value < 0 and within > 3 else text
    if isinstance(node, Text):
        return ascii(node.value)
    if isinstance(node, Name):
        return names.get(node.name) or (
            "np.pi" if node.name == "pi" else python_number(CONSTANTS[node.name])
        )
    if not isinstance(node, Call):
        raise UnprintableError
    op, parts = node.op, node.args

    def inner(part: Node, binding: int = 0) -> str:
        return numpy(part, names, binding)

    if op in COMPARISONS:
        text, binding = f"1.0 * ({inner(parts[0])} {op} {inner(parts[1])})", 2
    elif op == "in":
        text, binding = f"1.0 * np.isin({inner(parts[0])}, [{', '.join(map(inner, parts[1:]))}])", 2
    elif op in ("and", "or", "not"):
        truths = [
            inner(p).removeprefix("1.0 * ") if _compares(p) else f"({inner(p)} != 0)" for p in parts
        ]
        joined = "~" + truths[0] if op == "not" else (" & " if op == "and" else " | ").join(truths)
        text, binding = f"1.0 * ({joined})", 2
    elif op == "+":
        text, binding = inner(parts[0], 1), 1
        for shown in (inner(part, 2) for part in parts[1:]):
            text += f" - {shown[1:]}" if shown.startswith("-") else f" + {shown}"
    elif op in ("*", "/"):
        text, binding = f"{inner(parts[0], 2)} {op} {inner(parts[1], 3)}", 2
    elif op in ("neg", "^"):
        text = f"-{inner(parts[0], 2)}" if op == "neg" else "**".join(inner(p, 5) for p in parts)
        binding = 2 if op == "neg" else 4
    elif op == "when":
        text, binding = f"np.where({inner(parts[0])}, {inner(parts[1])}, 0)", 5
    elif op in ("min", "max", "logaddexp"):
        text, binding = inner(parts[0]), 5
        for part in parts[1:]:
            text = f"np.{op}{'imum' * (len(op) == 3)}({text}, {inner(part)})"
    else:
        text = (
            f"{'special.gammaln' if op == 'lgamma' else 'np.' + op}({', '.join(map(inner, parts))})"
        )
        binding = 5
    return f"({text})" if binding < within else text
