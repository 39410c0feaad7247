"""Mathematics is written once, in LaTeX. This sets it as MathML that wraps, and as plain text."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from string import Template
from xml.etree.ElementTree import Element, fromstring

from math_core import LatexToMathML

SHORT_SIDE = 8
UNBROKEN = 26  # characters of LaTeX, which fit on any screen
# Where a formula may break, the best places first. A line starts with the sign.
BREAKS = (
    (r"\quad", r"\qquad"), (r"\;",), (",",), ("+", "-", "=", "<", ">", r"\le", r"\ge", r"\propto"),
    (r"\cdot", "/"), (r"\,",),
)  # fmt: skip
STYLE = """
.formula{display:block;text-align:center;margin:.8em 0;overflow:auto hidden;padding:.2em 0}
.formula+.formula{margin-top:-.6em}
.unbroken{display:inline-block;max-width:100%;text-indent:0}.formula .unbroken{padding:.08em 0}
math{font-family:'Latin Modern Math','STIX Two Math','Cambria Math','DejaVu Math TeX Gyre',
'Noto Sans Math',math}
"""
_RANKS = {sign: rank for rank, signs in enumerate(BREAKS) for sign in signs}
_GROUPS = {"{": 1, r"\left": 1, "}": -1, r"\right": -1}
_BRACKETS = {"(": 1, "[": 1, r"\{": 1, ")": -1, "]": -1, r"\}": -1}
_SCRIPTS = {"_": str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")}
_SCRIPTS["^"] = str.maketrans("0123456789−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")
_SPACED = {*"=≠<>≤≥∝∈∉+−×∣"}
_ONE_FACTOR = r"[0-9.]+|\x00|(∂?[A-Za-z]+|[α-ωΓ])([₀-₉⁰-⁹¹²³!]*|_\w ?)\x00?"
_SPELLED = {"∑": "Σ", "∫": "∫ ", "⋅": "·", "∣": "|", "⊤": "T"}


@cache
def _converter() -> LatexToMathML:
    return LatexToMathML()


def _mathml(latex: str, *, display: bool) -> str:
    markup = _converter().convert_with_local_state(latex, displaystyle=display)
    markup = markup.replace("&ApplyFunction;", "\N{FUNCTION APPLICATION}")
    return markup.replace('<math display="block">', '<math displaystyle="true">')


def _pieces(latex: str) -> list[str]:
    """Cut at the best kind of place that it has, outside brackets if possible."""
    places, groups, brackets, after_operand = [], 0, 0, latex.startswith("{}")
    for token in re.finditer(r"\\[A-Za-z]+|\\.|\S", latex):
        sign = token[0]
        if sign in _RANKS and not groups and after_operand and latex[: token.start()] != "{}":
            places.append(((brackets, _RANKS[sign]), token.end() if sign == "," else token.start()))
        groups += _GROUPS.get(sign, 0)
        brackets += _BRACKETS.get(sign, 0)
        after_operand = sign not in _RANKS and _BRACKETS.get(sign, 0) <= 0
    # A short left-hand side is not left on a line by itself.
    places = [
        (r, at)
        for r, at in places
        if latex[at:] not in ("", r"\:")
        and (latex[at] != "=" or at > SHORT_SIDE or places[0][1] < at)
    ]
    cuts = [at for rank, at in places if rank == min(places)[0]]
    pieces = [latex[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    if cuts and min(places)[0][1] == _RANKS[","]:
        return [*(piece + r"\:" for piece in pieces[:-1]), pieces[-1]]
    # An empty operand keeps a sign that starts a piece from being read, and spaced, as a prefix.
    return [pieces[0], *("{}" + piece for piece in pieces[1:])]


def _wrapping(latex: str, *, display: bool, tail: str = "") -> str:
    """Browsers do not break MathML across lines, so each piece is a box that the page can wrap."""
    *first, last = _pieces(latex) if len(latex) > UNBROKEN else [latex]
    if not first:
        return f'<span class="unbroken">{_mathml(latex, display=display)}{tail}</span>'
    boxes = [_wrapping(piece, display=display) for piece in first]
    boxes.append(_wrapping(last, display=display, tail=tail))
    return f'<span class="unbroken">{"".join(boxes)}</span>'


def _bracketed(text: str, tight: str) -> str:
    """In brackets, unless it has this pattern once its own brackets are emptied."""
    bare, count = text, 1
    while count:
        bare, count = re.subn(r"\([^()]*\)|\[[^][]*\]|\{[^{}]*\}", "\0", bare)
    return text if re.fullmatch(tight, bare) else f"({text})"


def _script(mark: str, text: str) -> str:
    if {*map(ord, text)} <= _SCRIPTS[mark].keys():
        return text.translate(_SCRIPTS[mark])
    return mark + (text if len(text) == 1 else f"({text.replace(' ', '')})")


def _plain(element: Element) -> str:
    tag, parts = element.tag, [re.sub(" +", " ", _plain(child)) for child in element]
    own = _SPELLED.get(element.text or "") or unicodedata.normalize("NFKC", element.text or "")
    if tag == "mi" and "MONOSPACE" in unicodedata.name((element.text or " ")[0], ""):
        return f"`{own}`"
    if tag == "mo":
        if own == "\N{FUNCTION APPLICATION}":
            return " " * ("lspace" in element.attrib)
        spaced = element.text in _SPACED and element.get("lspace") != "0"
        return f" {own} " if spaced else own + " " * (own == "," and "rspace" not in element.attrib)
    if tag == "mspace":
        return " " * ("width" in element.attrib)
    if tag == "mfrac":
        above, below = (part.strip() for part in parts)
        if element.get("linethickness") == "0":
            return f"C({above}, {below})"
        return _bracketed(above, "[^+−/]+") + "/" + _bracketed(below, _ONE_FACTOR)
    if tag == "msqrt":
        return "√" + _bracketed("".join(parts).strip(), _ONE_FACTOR)
    marks = {"msub": "_", "munder": "_", "msup": "^", "msubsup": "_^", "munderover": "_^"}
    if tag in marks:
        scripts = "".join(map(_script, marks[tag], (part.strip() for part in parts[1:])))
        base = parts[0].strip()
        return (
            base + scripts + " " * (base in ("Σ", "∫") or (base != "φ" and scripts[-1].isalpha()))
        )
    for at in (at for at, child in enumerate(element) if child.tag == "mfrac"):
        # Beside another factor, or after log, a slash would have two readings.
        alone = re.match(r"\s*($|[=+−,)\]]|subject)", "".join(parts[at + 1 :]))
        if "/" in parts[at] and not (alone and "log" not in "".join(parts[:at])[-4:]):
            parts[at] = f"({parts[at]})"
    return own + "".join(parts)


@dataclass(frozen=True)
class Formula:
    """`latex` is ours alone; it never holds anything that a user wrote, beyond plain names."""

    latex: str

    def html(self, *, display: bool = False, tail: str = "") -> str:
        """`tail` is punctuation that must stay on its line."""
        boxes = _wrapping(self.latex.strip(), display=display, tail=tail)
        return f'<span class="formula">{boxes}</span>' if display else boxes

    def __str__(self) -> str:
        text = re.sub(" +", " ", _plain(fromstring(_mathml(self.latex, display=True))))
        text = re.sub(r"(^|[=(≤≥] ?)− ", r"\1−", re.sub(r"(\. ?){3}", "…", text))
        return re.sub(r"(?<=[(\[{·]) | (?=[)\]},·])|(?<=exp|log) (?=\()", "", text).strip()


@dataclass(frozen=True)
class Prose:
    """Words with formulas among them. A `str` is always only text, whoever wrote it."""

    pieces: tuple[str | Formula, ...] = ()

    @classmethod
    def of(cls, *items: "str | Formula | Prose") -> "Prose":
        pieces: list[str | Formula] = []
        for piece in (
            p for item in items for p in (item.pieces if isinstance(item, Prose) else (item,))
        ):
            if pieces and isinstance(piece, str) and isinstance(pieces[-1], str):
                pieces[-1] += piece
            else:
                pieces.append(piece)
        return cls(tuple(pieces))

    def __str__(self) -> str:
        return "".join(map(str, self.pieces))


class _Slots(Template):
    delimiter, idpattern = "@", "[a-z]+"  # LaTeX has other uses for $, { and _


def fill(template: str, **values: object) -> str:
    """LaTeX, with each `@name` replaced by LaTeX of our own."""
    return _Slots(template).substitute(values)


def prose(template: str, **values: object) -> Prose:
    """Formulas stand between dollar signs. Outside them, a value is put in as text, or as Prose."""

    def pieces() -> Iterator[str | Formula | Prose]:
        for at, part in enumerate(template.split("$")):
            if at % 2:
                yield Formula(fill(part, **values))
                continue
            for slot, words in enumerate(re.split("@([a-z]+)", part)):
                value = values[words] if slot % 2 else words
                yield value if isinstance(value, Formula | Prose) else str(value)

    return Prose.of(*pieces())


def series(items: Iterable[str | Formula | Prose], last: str = "and", most: int = 8) -> Prose:
    """A list, as in a sentence. It says how many it leaves out."""
    shown = list(items)
    if len(shown) > most:
        shown[most - 1 :] = [f"{len(shown) - most + 1:,} more"]
    joints = [", "] * (len(shown) - 2) + [f" {last} "] * (len(shown) > 1) + [""]
    return Prose.of(*(piece for pair in zip(shown, joints, strict=False) for piece in pair))


def joined(items: Iterable[str | Formula | Prose], joint: str = ", ") -> Prose:
    return Prose.of(*[piece for item in items for piece in (joint, item)][1:])
