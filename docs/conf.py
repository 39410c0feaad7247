"""How Sphinx builds the manual. Formulas are typeset here, so that a page needs no network."""

from docutils.nodes import SkipNode

from maxent import __version__
from maxent.report.typesetting import STYLE, Formula

CONTENTS = {
    "Start": ["self", "gallery", "coming-from"],
    "Jobs": [
        "raking", "balancing", "scenarios", "tables", "distributions", "products", "learning",
        "teaching", "cvxpy", "scale",
    ],
    "Reference": [
        "language", "mathematics", "verdicts", "files", "api", "performance", "architecture",
    ],
}  # fmt: skip

project, release = "maxent", __version__
extensions = ["myst_parser"]
myst_enable_extensions, myst_heading_anchors = ["dollarmath"], 3
myst_update_mathjax, smartquotes = False, False
html_theme, html_title, html_math_renderer = "furo", "maxent", "mathml"
html_static_path, html_css_files = ["theme"], ["manual.css"]
html_show_copyright, html_show_sourcelink = False, False


def add_contents(app, page, source):
    """Here, and not in the page, which is also read as plain Markdown."""
    for caption, pages in CONTENTS.items() if page == "index" else ():
        source[0] += "\n".join(
            ["\n```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```"]
        )


def add_style(app, page, template, context, tree):
    context["metatags"] = context.get("metatags", "") + f"<style>{STYLE}</style>"


def typesetter(*, display):
    def visit(writer, node):
        writer.body.append(Formula(" ".join(node.astext().split())).html(display=display))
        raise SkipNode

    return visit, None


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("html-page-context", add_style)
    app.add_html_math_renderer("mathml", typesetter(display=False), typesetter(display=True))
