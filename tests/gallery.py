"""Writes the manual's gallery from the worked problems: python -m tests.gallery"""

import math
import tomllib
from collections import defaultdict

import maxent
from tests.manual import ROOT

PAGE, PICTURES = ROOT / "docs" / "gallery.md", ROOT / "docs" / "pictures" / "gallery"
PROBLEMS = sorted((ROOT / "problems").glob("*.toml"))
SECTIONS = LISTED, ENDLESS, MANY, GROUPS = (
    "Listed outcomes", "Densities and counts", "Many variables", "Within groups"
)  # fmt: skip
OPENING = """# Gallery

<!-- python -m tests.gallery writes this page -->

These problems come with maxent. Each goes by the name under its title:

```console
$ maxent examples brandeis_die
Wrote brandeis_die.toml. Try: maxent solve brandeis_die.toml
$ maxent explain brandeis_die.toml --html die.html
Wrote die.html.
```
"""


def _section(spec):
    support = spec["support"]
    if "within" in spec:
        return GROUPS
    if "product" in support:
        return MANY
    return (
        LISTED
        if "values" in support or math.isfinite(support.get("integers", [math.inf])[-1])
        else ENDLESS
    )


def page():
    cards = defaultdict(list)
    for path in PROBLEMS:
        spec = tomllib.loads(path.read_text("utf-8"))
        cards[_section(spec)].append(
            f"- **{spec['title']}**<br>`{path.stem}`\n\n"
            f"  ![The answer to {path.stem}](pictures/gallery/{path.stem}.png)\n\n"
            f"  {' '.join(spec['description'].split())}\n"
        )
    sections = (
        f'## {name}\n\n<div class="gallery">\n\n' + "\n".join(cards[name]) + "\n</div>\n"
        for name in SECTIONS
    )
    return "\n".join([OPENING, *sections])


if __name__ == "__main__":
    from matplotlib.figure import Figure

    PAGE.write_text(page(), encoding="utf-8")
    PICTURES.mkdir(exist_ok=True)
    for path in PROBLEMS:
        figure = Figure((4.8, 3.1), layout="constrained")
        maxent.load(path).solve().plot(figure.subplots())
        figure.savefig(PICTURES / f"{path.stem}.png", dpi=120, metadata={"Software": None})
