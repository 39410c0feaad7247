"""A derivation as a list of parts, and its four renderings. Users' words stay text in each."""

import base64
import io
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from html import escape
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from maxent.report.plots.style import SIZE
from maxent.report.summary import cells, table_html, table_text


class Heading(NamedTuple):
    text: str


class Formula(NamedTuple):
    """`latex` is ours alone; it never holds anything that a user wrote, beyond plain names."""

    latex: str
    text: str


class Code(NamedTuple):
    text: str


class Picture(NamedTuple):
    draw: Callable[[Any], Any]  # onto matplotlib axes
    caption: str


Part: TypeAlias = str | Heading | Formula | Code | Picture | pd.DataFrame

STYLE = """
.maxent{max-width:46rem;margin:0 auto;padding:1rem 1.2rem 3rem;font:17px/1.55 Georgia,serif}
.maxent h1{font-size:1.7em;line-height:1.2}
.maxent h2{font-size:1.2em;margin-top:2em;border-bottom:1px solid #8884}
.maxent p{white-space:pre-line;overflow-wrap:anywhere}
.maxent .wide{overflow:auto hidden;margin:.6em 0;padding:.4em 0}
.maxent math{font:1.1em 'Latin Modern Math','STIX Two Math','Cambria Math',math}
.maxent pre{background:#8881;padding:.8em 1em;overflow-x:auto;font-size:.76em;line-height:1.45}
.maxent table{border-collapse:collapse;margin:0 auto;font:.82em/1.4 system-ui,sans-serif;
border-top:2px solid;border-bottom:2px solid;font-variant-numeric:tabular-nums}
.maxent th{border-bottom:1px solid}.maxent td,.maxent th{padding:.25em .8em}
.maxent figure{margin:1.4em 0;text-align:center}.maxent img{width:34rem;max-width:100%}
.maxent figcaption{font-size:.85em;opacity:.8}
"""
_LATEX_LETTERS = {
    **{letter: rf"\{letter}" for letter in "&%$#_{}"},
    **{letter: f"${letter}$" for letter in "<>|"},
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}",
    "`": r"\textasciigrave{}", "'": r"\textquotesingle{}", '"': r"\textquotedbl{}",
    "[": "{[}", "]": "{]}", "*": "{*}", "…": r"\ldots{}", "-": "-{}", "−": "$-$", "²": "$^2$",
    "η": r"$\eta$", "φ": r"$\phi$", "λ": r"$\lambda$", "ν": r"$\nu$", "Σ": r"$\Sigma$",
    "∇": r"$\nabla$", "∂": r"$\partial$", "·": r"$\cdot$", "≥": r"$\ge$", "≤": r"$\le$",
    "×": r"$\times$", "₁": "$_1$", "₂": "$_2$", "±": r"$\pm$",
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
    figure.savefig(data, format="png", dpi=170, metadata={"Software": None})
    source, caption = base64.b64encode(data.getvalue()).decode(), escape(picture.caption)
    image = f'<img alt="{caption}" src="data:image/png;base64,{source}">'
    return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"


@dataclass(repr=False)
class Derivation:
    """It prints in a terminal and displays in a notebook. Only HTML has the pictures."""

    title: str
    parts: list[Part] = field(default_factory=list)

    @property
    def code(self) -> str:
        """The CVXPY program; empty where no finite set of nodes could pose the problem."""
        return next((part.text for part in self.parts if isinstance(part, Code)), "")

    def text(self) -> str:
        blocks = [f"{self.title}\n{'=' * min(len(self.title), 88)}"]
        for part in self.parts:
            if isinstance(part, str):
                blocks.append("\n".join(textwrap.fill(line, 88) for line in part.splitlines()))
            elif isinstance(part, Heading):
                blocks.append(f"{part.text}\n{'-' * len(part.text)}")
            elif not isinstance(part, Picture):
                body = table_text(part) if isinstance(part, pd.DataFrame) else part.text
                blocks.append(textwrap.indent(body, "    "))
        return "\n\n".join(blocks)

    def markdown(self) -> str:
        blocks = [f"# {_markdown(self.title)}"]
        for part in self.parts:
            if isinstance(part, str):
                blocks.append(_markdown(part))
            elif isinstance(part, Heading):
                blocks.append(f"## {_markdown(part.text)}")
            elif isinstance(part, Formula):
                blocks.append(f"$$\n{part.latex}\n$$")
            elif isinstance(part, Code):
                fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", part.text))])
                blocks.append(f"{fence}python\n{part.text}\n{fence}")
            elif isinstance(part, pd.DataFrame):
                rows, numeric = cells(part)
                lines = [" | ".join(map(_markdown, row)) for row in rows]
                lines.insert(1, " | ".join("--:" if right else ":--" for right in numeric))
                blocks.append("\n".join(f"| {line} |" for line in lines))
        return "\n\n".join(blocks) + "\n"

    def latex(self) -> str:
        blocks = [
            "\\documentclass{article}\n\\usepackage[T1]{fontenc}\n\\usepackage{amsmath}\n"
            "\\usepackage[margin=2.2cm]{geometry}\n\\setlength{\\parindent}{0pt}\n"
            "\\setlength{\\parskip}{1ex}\n\\begin{document}",
            f"\\section*{{{_latex(self.title)}}}",
        ]
        for part in self.parts:
            if isinstance(part, str):
                blocks.append(_latex(part).replace("\n", "\n\n"))
            elif isinstance(part, Heading):
                blocks.append(f"\\subsection*{{{_latex(part.text)}}}")
            elif isinstance(part, Formula):
                blocks.append(f"\\[ {part.latex} \\]")
            elif isinstance(part, Code):
                lines = (
                    r"\mbox{}" + _latex(line).replace(" ", r"\ ") for line in part.text.splitlines()
                )
                blocks.append(
                    "{\\footnotesize\\ttfamily\\raggedright\n" + "\\\\\n".join(lines) + "\\par}"
                )
            elif isinstance(part, pd.DataFrame):
                (header, *rows), numeric = cells(part)
                columns = "".join("lr"[right] for right in numeric)
                body = "".join(" & ".join(map(_latex, row)) + " \\\\\n" for row in rows)
                blocks.append(
                    f"\\begin{{center}}\\small\\begin{{tabular}}{{{columns}}}\n"
                    f"\\hline\n{' & '.join(map(_latex, header))} \\\\\n\\hline\n{body}"
                    "\\hline\n\\end{tabular}\\end{center}"
                )
        return "\n\n".join([*blocks, "\\end{document}\n"])

    def _repr_html_(self) -> str:
        from latex2mathml.converter import convert

        blocks = [f"<style>{STYLE}</style>", f"<h1>{escape(self.title)}</h1>"]
        for part in self.parts:
            if isinstance(part, str):
                blocks.append(f"<p>{escape(part)}</p>")
            elif isinstance(part, Heading):
                blocks.append(f"<h2>{escape(part.text)}</h2>")
            elif isinstance(part, Formula):
                blocks.append(f'<div class="wide">{convert(part.latex, display="block")}</div>')
            elif isinstance(part, Code):
                blocks.append(f"<pre><code>{escape(part.text)}</code></pre>")
            elif isinstance(part, pd.DataFrame):
                blocks.append(f'<div class="wide">{table_html(part)}</div>')
            elif find_spec("matplotlib"):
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
