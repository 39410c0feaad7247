"""A derivation as a list of parts, and its four renderings. Users' words stay text in each."""

import base64
import io
import math
import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from html import escape
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from maxent.report import typesetting
from maxent.report.notation import latex_number
from maxent.report.plots.style import SIZE
from maxent.report.summary import cell, cells, table_html, table_text
from maxent.report.typesetting import Formula, Prose


class Heading(NamedTuple):
    text: str


class Code(NamedTuple):
    text: str


class Picture(NamedTuple):
    draw: Callable[[Any], Any]  # onto matplotlib axes
    caption: str


Part: TypeAlias = str | Prose | Heading | Formula | Code | Picture | pd.DataFrame

LONGEST_WORD = 16  # letters; a longer one may be broken, to fit a table on a phone
LONGEST_CELL = 70  # characters of LaTeX, past which a column wraps
WIDTH = 88  # of the text form
STYLE = """
.maxent{max-width:44rem;margin:0 auto;padding:1rem min(1.2rem,2vw) 3rem;
font:clamp(16px,4vw,17px)/1.55 Georgia,serif}
.maxent h1{font-size:1.7em;line-height:1.2}
.maxent h2{font-size:1.2em;margin-top:2em;border-bottom:1px solid #8884}
.maxent p{white-space:pre-line}
.maxent :is(p,h1,pre,.long){overflow-wrap:anywhere}
.maxent pre{background:#8881;padding:.8em 1em;white-space:pre-wrap;font-size:.74em;line-height:1.45}
.maxent pre span{display:inline-block;padding-left:6ch;text-indent:-6ch}
.maxent table{border-collapse:collapse;margin:0 auto;font-size:min(.94em,3.7vw);line-height:1.35;
font-variant-numeric:lining-nums tabular-nums;border-top:2px solid;border-bottom:2px solid}
.maxent th{border-bottom:1px solid;font-weight:600;vertical-align:bottom}
.maxent figure{margin:1.4em 0;text-align:center}.maxent img{width:31rem;max-width:100%}
.maxent figcaption{font-size:.85em;opacity:.8;max-width:34rem;margin:auto}
"""


def _greek(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return f"$\\{name.title() if letter.isupper() else name.lower()}$"


_LATEX_LETTERS = {
    **{letter: rf"\{letter}" for letter in "&%$#_{}"},
    **{letter: f"${letter}$" for letter in "<>|"},
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}",
    "`": r"\textasciigrave{}", "'": r"\textquotesingle{}", '"': r"\textquotedbl{}",
    "[": "{[}", "]": "{]}", "*": "{*}", "…": r"\ldots{}", "-": "-{}", "−": "$-$", "²": "$^2$",
    "∇": r"$\nabla$", "∂": r"$\partial$", "·": r"$\cdot$", "≥": r"$\ge$", "≤": r"$\le$",
    "•": r"$\bullet$", "“": "``", "”": "''", "×": r"$\times$", "₁": "$_1$", "₂": "$_2$",
    "±": r"$\pm$",
    **{letter: _greek(letter) for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"},
}  # fmt: skip


def _latex(text: str) -> str:
    return "".join(_LATEX_LETTERS.get(letter, letter) for letter in text)


def _markdown(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]|~#$]|(?<=\w)[:@](?=\S)", r"\\\g<0>", escape(text, quote=False))
    return escaped.replace("\n", "  \n")


def _image(picture: Picture) -> str:
    from matplotlib.figure import Figure

    figure, data = Figure(SIZE, layout="constrained"), io.BytesIO()
    picture.draw(figure.subplots())
    figure.savefig(data, format="png", dpi=190, metadata={"Software": None})
    source, caption = base64.b64encode(data.getvalue()).decode(), escape(picture.caption)
    image = f'<img alt="{caption}" src="data:image/png;base64,{source}">'
    return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"


def _as_prose(value: object) -> Prose:
    """A paragraph, or a cell of a table."""
    if isinstance(value, Prose | Formula):
        return Prose.of(value)
    if isinstance(value, float) and math.isnan(value):
        return Prose.of("none")
    if not isinstance(value, float):
        return Prose.of(cell(value))
    text = latex_number(value)
    return Prose.of(Formula(text) if "\\" in text or "^" in text else text.replace("-", "−"))


def _with_dollars(escaped: Callable[[str], str], value: object) -> str:
    pieces = _as_prose(value).pieces
    return "".join(escaped(p) if isinstance(p, str) else f"${p.latex.strip()}$" for p in pieces)


def _html(value: object) -> str:
    pieces, markup = list(_as_prose(value).pieces), []
    for at, piece in enumerate(pieces):
        if isinstance(piece, str):
            breakable = any(len(word) > LONGEST_WORD for word in piece.split())
            markup.append(
                f'<span class="long">{escape(piece)}</span>' if breakable else escape(piece)
            )
            continue
        after, tail = pieces[at + 1 :][:1], ""
        if after and isinstance(after[0], str):
            pieces[at + 1] = rest = after[0].lstrip(".,:;)")
            tail = after[0][: len(after[0]) - len(rest)]
        markup.append(piece.html(tail=tail))
    return "".join(markup)


def _wrapped(paragraph: Prose) -> str:
    """A short formula stays on one line."""
    texts = ((str(piece), isinstance(piece, Formula)) for piece in paragraph.pieces)
    glued = (t.replace(" ", "\N{NBSP}") if own and len(t) < WIDTH / 2 else t for t, own in texts)
    lines = (textwrap.fill(line, WIDTH) for line in "".join(glued).splitlines())
    return "\n".join(lines).replace("\N{NBSP}", " ")


@dataclass(repr=False)
class Derivation:
    """It prints in a terminal and displays in a notebook. Only HTML has the pictures."""

    title: str
    parts: list[Part] = field(default_factory=list)

    @property
    def code(self) -> str:
        """The CVXPY program; empty where none would reach the same verdict."""
        return next((part.text for part in self.parts if isinstance(part, Code)), "")

    def _blocks(self) -> Iterator[Part]:
        return (Prose.of(part) if isinstance(part, str) else part for part in self.parts)

    def text(self) -> str:
        blocks = [f"{self.title}\n{'=' * min(len(self.title), WIDTH)}"]
        for part in self._blocks():
            if isinstance(part, Prose):
                blocks.append(_wrapped(part))
            elif isinstance(part, Heading):
                blocks.append(f"{part.text}\n{'-' * len(part.text)}")
            elif isinstance(part, Formula):
                terms = re.sub(" (?![+−=] |subject)", "\N{NBSP}", str(part))
                wrapped = textwrap.fill(
                    terms, WIDTH - 4, subsequent_indent="    ", break_long_words=False
                )
                blocks.append(textwrap.indent(wrapped.replace("\N{NBSP}", " "), "    "))
            elif isinstance(part, Code):
                blocks.append(textwrap.indent(part.text, "    "))
            elif isinstance(part, pd.DataFrame):
                table = table_text(part, show=lambda value: str(_as_prose(value)))
                blocks.append(textwrap.indent(table, "    "))
        return "\n\n".join(blocks)

    def markdown(self) -> str:
        blocks, words = [f"# {_markdown(self.title)}"], partial(_with_dollars, _markdown)
        for part in self._blocks():
            if isinstance(part, Prose):
                blocks.append(words(part))
            elif isinstance(part, Heading):
                blocks.append(f"## {_markdown(part.text)}")
            elif isinstance(part, Formula):
                blocks.append(f"$$\n{part.latex}\n$$")
            elif isinstance(part, Code):
                fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", part.text))])
                blocks.append(f"{fence}python\n{part.text}\n{fence}")
            elif isinstance(part, pd.DataFrame):
                rows, numeric = cells(part, show=words)
                lines = [" | ".join(row) for row in rows]
                lines.insert(1, " | ".join("--:" if right else ":--" for right in numeric))
                blocks.append("\n".join(f"| {line} |" for line in lines))
        return "\n\n".join(blocks) + "\n"

    def latex(self) -> str:
        words = partial(_with_dollars, _latex)
        blocks = [
            "\\documentclass{article}\n\\usepackage[T1]{fontenc}\n\\usepackage{amsmath}\n"
            "\\usepackage[margin=2.2cm]{geometry}\n\\setlength{\\parindent}{0pt}\n"
            "\\setlength{\\parskip}{1ex}\n\\sloppy\n\\begin{document}",
            f"\\section*{{{_latex(self.title)}}}",
        ]
        for part in self._blocks():
            if isinstance(part, Prose):
                blocks.append(words(part).replace("\n", "\n\n"))
            elif isinstance(part, Heading):
                blocks.append(f"\\subsection*{{{_latex(part.text)}}}")
            elif isinstance(part, Formula):  # TeX breaks a long one only if it is inline
                blocks.append(f"\\begin{{center}}$\\displaystyle {part.latex}$\\end{{center}}")
            elif isinstance(part, Code):
                lines = (
                    r"\mbox{}" + _latex(line).replace(" ", r"\ ") for line in part.text.splitlines()
                )
                blocks.append(
                    "{\\footnotesize\\ttfamily\\raggedright\n" + "\\\\\n".join(lines) + "\\par}"
                )
            elif isinstance(part, pd.DataFrame):
                (header, *rows), numeric = cells(part, show=words)
                long = [
                    max(map(len, own)) > LONGEST_CELL for own in zip(header, *rows, strict=True)
                ]
                columns = "".join(
                    "p{7cm}" if wraps else "lr"[right]
                    for wraps, right in zip(long, numeric, strict=True)
                )
                body = "".join(" & ".join(row) + " \\\\\n" for row in rows)
                blocks.append(
                    f"\\begin{{center}}\\small\\begin{{tabular}}{{{columns}}}\n"
                    f"\\hline\n{' & '.join(header)} \\\\\n\\hline\n{body}"
                    "\\hline\n\\end{tabular}\\end{center}"
                )
        return "\n\n".join([*blocks, "\\end{document}\n"])

    def _repr_html_(self) -> str:
        blocks = [f"<style>{typesetting.STYLE}{STYLE}</style>", f"<h1>{escape(self.title)}</h1>"]
        for part in self._blocks():
            if isinstance(part, Prose):
                blocks.append(f"<p>{_html(part)}</p>")
            elif isinstance(part, Heading):
                blocks.append(f"<h2>{escape(part.text)}</h2>")
            elif isinstance(part, Formula):
                blocks.append(part.html(display=True))
            elif isinstance(part, Code):
                lines = (f"<span>{escape(line)}</span>" for line in part.text.splitlines())
                blocks.append("<pre><code>" + "\n".join(lines) + "</code></pre>")
            elif isinstance(part, pd.DataFrame):
                blocks.append(table_html(part, _html))
            elif isinstance(part, Picture) and find_spec("matplotlib"):
                blocks.append(_image(part))
            else:
                blocks.append('<p>(For a picture here, run: pip install ".[plot]")</p>')
        body = "\n".join(blocks)
        return f'<article class="maxent tex2jax_ignore mathjax_ignore">{body}</article>'

    def html(self) -> str:
        """One page that needs no network, no script and no other file."""
        policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
        return (
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f"<title>{escape(self.title)}</title></head><body>{self._repr_html_()}</body></html>\n"
        )

    def __repr__(self) -> str:
        return self.text()
