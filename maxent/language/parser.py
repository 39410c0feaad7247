"""Text to tree, through a closed grammar. Nothing that a user writes is ever run."""

import re
from collections.abc import Callable, Collection, Iterable
from decimal import Context
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any

from maxent.errors import ProblemError, shorten, suggestion
from maxent.language.tree import (
    FUNCTIONS,
    KEYWORDS,
    MOMENTS,
    Name,
    Node,
    Number,
    Text,
    call,
    conditioned,
    names_in,
    number,
    rewritten,
)

LONGEST = 50_000  # characters
WIDE = Context(traps=[])  # an exponent that is out of range gives 0 or infinity, as in float()

GRAMMAR = r"""
constraint: sum (COMPARE sum)* [SOFT sum]
?expression: either
?either: both ("or" both)*
?both: negation ("and" negation)*
?negation: comparison | "not" negation -> negated
?comparison: sum (COMPARE sum)*
    | sum "in" list -> member
    | sum "not" "in" list -> stranger
list: "(" sum ("," sum)* ","? ")" | "[" sum ("," sum)* ","? "]"
?sum: product ((PLUS | MINUS) product)*
?product: term | product _TIMES term -> times | product _OVER unary -> over
?term: unary | adjacent | MINUS adjacent -> signed
adjacent: numeral factor | group factor | adjacent factor
?unary: power | MINUS unary -> signed | PLUS unary -> signed | "√" atom -> root
?power: atom | atom POWER unary | atom SUPERSCRIPT -> raised
?factor: symbol | symbol POWER unary -> power | symbol SUPERSCRIPT -> raised
?atom: numeral | NUMBER "%" -> percentage | STRING -> text | symbol
numeral: NUMBER
?group: "(" either ")"
?symbol: NAME -> name | QUOTED -> quoted | group
    | NAME "(" arguments ["|" either] ")" -> function
    | NAME "[" arguments ["|" either] "]" -> moment
arguments: either ("," either)*

COMPARE: "==" | "=" | "!=" | "<=" | ">=" | "<" | ">" | /[≤≦⩽≥≧⩾≠]/
SOFT: /(\+\/?[-−–]|±)(?![^\[]*\])(?![^(]*\))/
PLUS: "+"
MINUS: /[-−–]/
_TIMES: /\*(?!\*)|[×·⋅]/
_OVER: /[\/÷]/
SUPERSCRIPT.2: /⁻?[⁰¹²³⁴-⁹]+/
POWER: "^" | "**"
NUMBER: /([0-9]+(_[0-9]{3})*(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?/
NAME: /[^\W\d]\w*/
QUOTED: /`[^`]+`/
STRING: /'[^']*'|"[^"]*"/
%ignore /\s+/
"""
SPELLINGS = {"=": "==", "≠": "!="} | dict.fromkeys("≤≦⩽", "<=") | dict.fromkeys("≥≧⩾", ">=")
SUPERSCRIPTS = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
MOMENT_WORDS = {name.lower(): name for name in (*MOMENTS, "Median") if name != "E"} | {
    "mean": "E", "𝔼": "E", "pr": "P", "prob": "P", "ℙ": "P", "variance": "Var", "sd": "Std",
    "stdev": "Std", "covariance": "Cov", "cor": "Corr", "correlation": "Corr", "skewness": "Skew",
}  # fmt: skip
RISK = "the variance, Var[x], or the value at risk, which is a quantile: Quantile[x, 0.05]"
TWO_READINGS = {
    "VaR": RISK,
    "VAR": RISK,
    "kurtosis": "Kurt[x], which is 3 for a normal, or the excess, Kurt[x] - 3",
}
HINTS = {
    ".": "Put a name that has dots or spaces in backticks: `sch.wide`.",
    "&": "Write 'and'.",
    "|": "Write 'or'. A bar gives a moment its condition: E[y | x > 0].",
    "%": "A percentage is a number and then %. For a remainder, write mod(x, 2).",
    ",": "Write numbers with a decimal point and no commas, and one constraint to a string.",
}

Parsed = tuple[tuple[Node, ...], tuple[str, ...], Node | None]  # sides, relations, spread


def _signed(sign: str, node: Node) -> Node:
    return node if sign == "+" else call("neg", node)


def _relations(tokens: tuple[Any, ...]) -> tuple[str, ...]:
    return tuple(SPELLINGS.get(token, str(token)) for token in tokens)


def _comparison(*items: Any) -> Node:
    sides, relations = items[::2], _relations(items[1::2])
    links = [call(op, sides[at], sides[at + 1]) for at, op in enumerate(relations)]
    return links[0] if len(links) == 1 else call("and", *links)


def _function(name: str, arguments: tuple[Node, ...], condition: Node | None) -> Node:
    own, counts = "log" if name.lower() == "ln" else name.lower(), FUNCTIONS | {"prior": (1, 1)}
    if name == "E" or own in MOMENT_WORDS or name in TWO_READINGS:
        return _moment(name, arguments, condition)
    if own not in counts:
        hint = f"For a product, write {name}*(...)." if len(name) == 1 else suggestion(name, counts)
        raise ProblemError(f"There is no function '{shorten(name)}'. {hint}")
    least, most = counts[own]
    if condition is not None:
        raise ProblemError(f"Only a moment takes a condition after a bar, and {name} is none.")
    if not least <= len(arguments) <= most:
        wanted = {1: "one argument", 2: "two arguments"}.get(most, f"from two to {most} arguments")
        raise ProblemError(f"{name} takes {wanted}, not {len(arguments)}.")
    return call(own, *arguments)


def _moment(name: str, arguments: tuple[Node, ...], condition: Node | None) -> Node:
    own = MOMENT_WORDS.get(name.lower(), str(name))
    readings = RISK if own == "Var" and len(arguments) == 2 else TWO_READINGS.get(name)
    if readings:
        raise ProblemError(f"{name} could be {readings}. Write one of those.")
    if own not in (known := MOMENTS | {"Median": 1}):
        raise ProblemError(f"There is no moment '{shorten(name)}[...]'. {suggestion(name, known)}")
    if len(arguments) != known[own]:
        wanted = "one argument" if known[own] == 1 else "two arguments"
        raise ProblemError(f"{name}[...] takes {wanted}, not {len(arguments)}.")
    median = own == "Median"
    moment = call("Quantile", *arguments, Number(0.5)) if median else call(own, *arguments)
    return conditioned(moment, condition)


def _raised(base: Node, superscript: str) -> Node:
    return call("^", base, Number(float(superscript.translate(SUPERSCRIPTS))))


BUILDERS: dict[str, Any] = {
    "constraint": lambda *items: (items[:-2:2], _relations(items[1:-2:2]), items[-1]),
    "either": lambda *parts: call("or", *parts),
    "both": lambda *parts: call("and", *parts),
    "negated": lambda part: call("not", part),
    "comparison": _comparison,
    "member": lambda item, among: call("in", item, *among),
    "stranger": lambda item, among: call("not", call("in", item, *among)),
    "list": lambda *items: items,
    "arguments": lambda *items: items,
    "sum": lambda first, *rest: call("+", first, *map(_signed, rest[::2], rest[1::2])),
    "times": lambda left, right: call("*", left, right),
    "over": lambda left, right: call("/", left, right),
    "signed": _signed,
    "power": lambda base, _, exponent: call("^", base, exponent),
    "adjacent": lambda left, right: call("*", left, right),
    "raised": _raised,
    "root": lambda part: call("sqrt", part),
    "percentage": lambda token: number(
        float(WIDE.create_decimal(token.replace("_", "")).scaleb(-2, WIDE))
    ),
    "numeral": lambda token: number(
        int(token) if token.isdigit() and len(token) < 40 else float(token)
    ),
    "text": lambda token: Text(token[1:-1]),
    "name": lambda token: Name(str(token)),
    "quoted": lambda token: Name(token[1:-1]),
    "function": _function,
    "moment": _moment,
}


@cache
def _parser() -> Any:
    import lark

    def spread(build: Callable[..., Any]) -> Callable[[list[Any]], Any]:
        return lambda children: build(*children)

    builders: Any = SimpleNamespace(**{rule: spread(build) for rule, build in BUILDERS.items()})
    return lark.Lark(
        GRAMMAR, parser="lalr", start=["constraint", "expression"], transformer=builders
    )


@lru_cache(maxsize=4096)
def _parse(text: str, start: str) -> Any:
    import lark

    if len(text) > LONGEST:
        raise ProblemError(
            f"'{shorten(text, 40)}' has {len(text):,} characters; the limit is {LONGEST:,}."
        )
    try:
        _refuse_added_percentage(text)
        return _parser().parse(text, start=start)
    except ProblemError as error:
        raise ProblemError(f"In {shorten(text)}: {error}") from None
    except lark.UnexpectedInput as error:
        token = getattr(error, "token", None)
        ended = getattr(token, "type", "") == "$END"
        at = len(text) if ended else error.pos_in_stream or 0
        found = "it ends too soon" if ended else f"'{shorten(token or text[at], 20)}' is unexpected"
        hint = HINTS.get(text[at : at + 1]) or HINTS.get(text[at : at + 1] and text[at - 1], "")
        if not hint and re.match(r"[\w(]", text[at:]) and re.search(r"[\w)]\s*$", text[:at][-9:]):
            hint = "Write * for a product, and put a name that has spaces in backticks."
        hint = _two_groupings(text[max(at - 200, 0) : at], text[at : at + 200]) or hint
        if re.search(r"\|[^\[\]]*,$", text[: at + 1][-200:]):
            hint = "The condition comes last: Quantile[x, 0.5 | y > 0]."
        left = max(at - 60, 0)
        excerpt = re.sub(r"\s", " ", text[left : at + 30])
        raise ProblemError(
            f"Cannot read '{shorten(text)}': {found} at character {at + 1}. {hint}".rstrip()
            + f"\n    {excerpt}\n    {' ' * (at - left)}^"
        ) from None


def _two_groupings(before: str, after: str) -> str:
    """Where a product without a sign follows a quotient or a power, as in 1/2x."""
    operand = r"[\w.]*\([^()]*\)|[\w.]*\[[^\[\]]*\]|[\w.]+"
    left = re.search(rf"({operand})\s*([/÷^]|\*\*)\s*(-?[\d.]+|\([^()]*\))\s*$", before)
    if not (left and (right := re.match(rf"(?![\d.])({operand})", after))):
        return ""
    (a, sign, b), c = left.groups(), right[1]
    return f"It could be ({a}{sign}{b})*{c} or {a}{sign}({b}*{c}). Write one of those."


def _unquoted(text: str) -> str:
    return re.sub(r"`[^`]*`|'[^']*'|\"[^\"]*\"", "_", text)


def _refuse_added_percentage(text: str) -> None:
    added = r"(\b[\w.]+|[\])])\s*(?:\+/?-|[-+−–±])\s*([\d.]+)\s*%(?!\s*[*×·⋅])"
    for term, amount in re.findall(added, _unquoted(text)) if "%" in text else ():
        if term != "1" and term not in KEYWORDS:
            raise ProblemError(
                f"the {amount}% could be the number {amount}/100, or that share of what stands "
                "before it. Write the number as a decimal, or multiply."
            )


def parse_expression(text: str) -> Node:
    node: Node = _parse(text, "expression")
    return node


def parse_constraint(text: str) -> Parsed:
    statement: Parsed = _parse(text, "constraint")
    return statement


def refuse_bare_names(text: str, names: Iterable[str]) -> None:
    """Without backticks, a name with hyphens would read as a sum, and 2nd as a product."""
    words = set(
        re.findall(r"(?<![\w.])(?:[^\W\d]\w*(?:-\w+)+|\d+(?!e\d)[^\W\d]\w*)", _unquoted(text))
    )
    for name in (name for name in names if name in words) if words else ():
        kind, other = "a subtraction", f"{name.replace('-', ' - ')} to subtract"
        if name[0].isdigit():
            kind, other = "a product", "* to multiply"
        raise ProblemError(
            f"In {shorten(text)}: {name} is a column, but would be read as {kind}. Write "
            f"`{name}` in backticks for the column, or {other}."
        )


def as_meant(node: Node, names: Collection[str]) -> Node:
    """X is x, and x² its square, unless there is a variable of that very name."""

    def meant(leaf: Node) -> Node:
        if not isinstance(leaf, Name) or leaf.name in names:
            return leaf
        if leaf.name == "X" and "x" in names:
            return Name("x")
        power = re.fullmatch("(.+?)([⁰¹²³⁴-⁹]+)", leaf.name)
        return _raised(meant(Name(power[1])), power[2]) if power else leaf

    odd = (name for name in names_in(node) if name == "X" or not name.isascii())
    return rewritten(node, meant) if any(name not in names for name in odd) else node
