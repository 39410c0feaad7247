"""Text to tree, through a closed grammar. Nothing that a user writes is ever run."""

import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any

from maxent.errors import ProblemError, shorten, suggestion
from maxent.language.tree import FUNCTIONS, MOMENTS, Name, Node, Text, call, number

LONGEST = 50_000  # characters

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
?product: unary | product "*" unary -> times | product "/" unary -> over
?unary: power | MINUS unary -> signed | PLUS unary -> signed
?power: atom | atom POWER unary
?atom: NUMBER -> number | STRING -> text | NAME -> name | QUOTED -> quoted
    | "(" either ")"
    | NAME "(" arguments ")" -> function
    | NAME "[" arguments ["|" either] "]" -> moment
arguments: either ("," either)*

COMPARE: "==" | "=" | "!=" | "<=" | ">=" | "<" | ">" | "≤" | "≥" | "≠"
SOFT: /(\+-|\+\/-|±)(?![^\[]*\])/
PLUS: "+"
MINUS: "-" | "−"
POWER: "^" | "**"
NUMBER: /([0-9]+(_[0-9]{3})*(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?/
NAME: /[^\W\d]\w*/
QUOTED: /`[^`]+`/
STRING: /'[^']*'|"[^"]*"/
%ignore /\s+/
"""
SPELLINGS = {"=": "==", "≤": "<=", "≥": ">=", "≠": "!="}
HINTS = {
    ".": "Put a name that has dots or spaces in backticks: `sch.wide`.",
    "&": "Write 'and'.",
    "|": "Write 'or'. A bar gives a moment its condition: E[y | x > 0].",
    "%": "Write a share as a fraction: 0.45.",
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


def _function(name: str, arguments: tuple[Node, ...]) -> Node:
    if name in MOMENTS:
        raise ProblemError(f"{name} takes square brackets: {name}[...].")
    counts = FUNCTIONS | {"prior": (1, 1)}
    if name not in counts:
        hint = "Did you mean 'log'?" if name == "ln" else suggestion(name, counts)
        raise ProblemError(f"There is no function '{shorten(name)}'. {hint}")
    least, most = counts[name]
    if not least <= len(arguments) <= most:
        wanted = "one argument" if most == 1 else f"from two to {most} arguments"
        raise ProblemError(f"{name} takes {wanted}, not {len(arguments)}.")
    return call(str(name), *arguments)


def _moment(name: str, arguments: tuple[Node, ...], condition: Node | None) -> Node:
    if name not in MOMENTS:
        hint = "Did you mean 'E'?" if name.lower() == "mean" else suggestion(name, MOMENTS)
        raise ProblemError(f"There is no moment '{shorten(name)}[...]'. {hint}")
    if len(arguments) != MOMENTS[name]:
        wanted = "one argument" if MOMENTS[name] == 1 else "two arguments"
        raise ProblemError(f"{name}[...] takes {wanted}, not {len(arguments)}.")
    moment = call(str(name), *arguments)
    return moment if condition is None else call("given", moment, condition)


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
    "number": lambda token: number(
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
        if re.search(r"\|[^\[\]]*,$", text[: at + 1][-200:]):
            hint = "The condition comes last: Quantile[x, 0.5 | y > 0]."
        left = max(at - 60, 0)
        excerpt = re.sub(r"\s", " ", text[left : at + 30])
        raise ProblemError(
            f"Cannot read '{shorten(text)}': {found} at character {at + 1}. {hint}".rstrip()
            + f"\n    {excerpt}\n    {' ' * (at - left)}^"
        ) from None


def parse_expression(text: str) -> Node:
    node: Node = _parse(text, "expression")
    return node


def parse_constraint(text: str) -> Parsed:
    statement: Parsed = _parse(text, "constraint")
    return statement


def refuse_bare_hyphens(text: str, names: Iterable[str]) -> None:
    """A name with hyphens that stands in the text without backticks would read as a sum."""
    if "-" not in text:
        return
    unquoted = re.sub(r"`[^`]*`|'[^']*'|\"[^\"]*\"", " ", text)
    words = set(re.findall(r"(?<![\w.])[^\W\d]\w*(?:-\w+)+", unquoted))
    for name in (name for name in names if name in words):
        raise ProblemError(
            f"In {shorten(text)}: {name} is a column, but would be read as a subtraction. Write "
            f"`{name}` in backticks for the column, or {name.replace('-', ' - ')} to subtract."
        )
