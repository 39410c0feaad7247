"""Trees as LaTeX and as NumPy. Nothing that a user wrote passes through unchecked."""

import keyword
import re
from collections.abc import Mapping

from maxent.language.evaluate import CONSTANTS
from maxent.language.tree import COMPARISONS, Call, Name, Node, Number, Text

_RELATIONS = {"==": "=", "!=": r"\ne", "<": "<", "<=": r"\le", ">": ">", ">=": r"\ge"}
_TAKEN = {"cp", "np", "p", "phi", "eta", "A", "w", "t", "s", "a", "b", "edges", "unit", "miss"}
_CALLED = {"abs", "len", "print", "moments", "total", "special", "entropy"}


class UnprintableError(Exception):
    """The tree holds an array, a callable, or a name that is not plain."""


def latex_number(value: float, digits: int = 6) -> str:
    mantissa, _, exponent = f"{value + 0.0:.{digits}g}".partition("e")
    if exponent:
        return f"{mantissa} \\times 10^{{{int(exponent)}}}".removeprefix("1 \\times ")
    return mantissa.replace("inf", r"\infty")


def latex(node: Node, within: int = 0) -> str:
    """`within` is 1 inside a product and 2 under a power, where brackets may be needed."""
    if isinstance(node, Number):
        text = latex_number(node.value)
        return f"({text})" if within and (node.value < 0 or "^" in text) else text
    if plain := re.fullmatch(r"([A-Za-z]{1,12})([0-9]{0,3})", getattr(node, "name", "")):
        word = plain[1] if len(plain[1]) == 1 else rf"\mathrm{{{plain[1]}}}"
        word = r"\pi" if plain[0] == "pi" else word
        return f"{word}_{{{plain[2]}}}" if plain[2] else word
    if not isinstance(node, Call) or node.op in ("in", "not"):
        raise UnprintableError
    op, parts = node.op, node.args
    if op in (*COMPARISONS, "and", "or"):
        return rf"\mathbf{{1}}\{{{_condition(node)}\}}"
    if op in ("+", "neg"):
        text = "-" + latex(parts[0], 1) if op == "neg" else " + ".join(map(latex, parts))
        text = text.replace("+ -", "- ")
        return f"({text})" if within else text
    if op in ("*", "when"):
        left, right = (latex(part, 1) for part in parts)
        words = right.startswith(r"\mathrm") and not isinstance(parts[0], Number)
        times = r"\cdot" if words or isinstance(parts[1], Number) else r"\,"
        text = f"{left} {times} {right}"
        return f"({text})" if within > 1 else text
    if op == "/":
        text = rf"\frac{{{latex(parts[0])}}}{{{latex(parts[1])}}}"
        return rf"\left({text}\right)" if within > 1 else text
    if op == "^":
        text = f"{latex(parts[0], 2)}^{{{latex(parts[1])}}}"
        return f"({text})" if within > 1 else text
    inner = ", ".join(map(latex, parts))
    forms = {"abs": "|%s|", "sqrt": r"\sqrt{%s}", "lgamma": r"\log\Gamma(%s)"}
    forms |= {
        "floor": r"\lfloor %s \rfloor",
        "ceil": r"\lceil %s \rceil",
        "mod": r"\mathrm{mod}(%s)",
    }
    return forms.get(op, rf"\{op}(%s)") % inner


def _compares(node: Node) -> bool:
    return isinstance(node, Call) and node.op in COMPARISONS


def _condition(node: Node) -> str:
    if isinstance(node, Call) and node.op in COMPARISONS:
        return f"{latex(node.args[0])} {_RELATIONS[node.op]} {latex(node.args[1])}"
    if isinstance(node, Call) and node.op in ("and", "or") and all(map(_compares, node.args)):
        return (r" \wedge " if node.op == "and" else r" \vee ").join(map(_condition, node.args))
    raise UnprintableError


def identifier(name: str, position: int) -> str:
    """A safe Python name for a variable."""
    plain = re.fullmatch(r"[A-Za-z][A-Za-z0-9]{0,11}", name) and not keyword.iskeyword(name)
    reserved = name in _TAKEN or name in _CALLED
    return name if plain and not reserved else f"x_{position + 1}"


def python_number(value: float) -> str:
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
