"""Race maxent against its peers.

python -m benchmarks              everything, and rewrite docs/performance.md
python -m benchmarks dense ...    only these, printed
"""

import os
import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path

import threadpoolctl

from benchmarks import (
    answers,
    commands,
    dense,
    distributions,
    factored,
    larger_than_memory,
    learning,
    solving,
    surveys,
    tables,
    views,
    weighting,
)  # fmt: skip
from benchmarks.race import RESIDUAL, TIERS, Race

DOCS = Path(__file__).resolve().parents[1] / "docs"
MARK = "<!-- python -m benchmarks writes everything below this line -->"
SECTIONS = {
    "Listed outcomes": (dense.dense, solving.solving, answers.answers),
    "Views": (views.views,),
    "Products": (factored.products,),
    "Densities": (distributions.finding, distributions.asking),
    "Weights": (weighting.raking, surveys.surveys, surveys.studies),
    "Tables": (tables.tables,),
    "Learning": (learning.learning,),
    "Files and commands": (commands.commands, larger_than_memory.larger_than_memory),
}
GROUPS = {group.__name__: (title, group) for title, own in SECTIONS.items() for group in own}
PACKAGES = (
    "numpy scipy pandas cvxpy clarabel dask entropy-pooling empirical-calibration leafblower ipfn "
    "pot svy python-calamine skfolio scikit-learn statsmodels elapid mbi"
)


def machine():
    about = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", about.read_text() if about.exists() else "")
    blas = next(pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas")
    return (
        f"{(names or [platform.processor()])[0]}, {os.cpu_count()} cores; {platform.system()}; "
        f"Python {platform.python_version()}; {blas['internal_api']} with its "
        f"{blas.get('architecture')} kernel; "
        + ", ".join(f"{name} {version(name)}" for name in PACKAGES.split())
    )


def figure(ratio):
    return f"{ratio:.0f}" if ratio >= 10 else f"{ratio:.2g}" if ratio < 1 else f"{ratio:.1f}"


def cell(race):
    """A miss is in bold, with its target."""
    if race is None:
        return ""
    exact = race.ours.residual <= RESIDUAL
    why = f"{race.target:.2g}" if exact else f"residual {race.ours.residual:.0e}"
    return figure(race.ratio) if race.met else f"**{figure(race.ratio)}** ({why})"


def row(job, races):
    tiers = {race.tier: race for race in races}
    cells = [cell(tiers.get(at)) for at in range(len(TIERS))]
    rivals = ", ".join(dict.fromkeys(race.best.name for race in races))
    usual = tiers.get(1, races[0])
    sizes = "; ".join(race.size for race in races)
    return f"| {job} | {' | '.join(cells)} | {rivals} | {sizes} | {usual.ours.seconds * 1e3:,.1f} |"


def section(title, jobs):
    return [f"| ***{title}*** | | | | | | |", *(row(job, own) for job, own in jobs.items())]


def page(sections, remarks):
    races = [race for jobs in sections.values() for own in jobs.values() for race in own]
    ahead = sum(race.ratio > 1 for race in races)
    lines = [
        MARK,
        "",
        f"Of {len(races)} ratios, {ahead} are above 1, and {sum(race.met for race in races)} "
        "meet their targets.",
        "",
        f"| Job | {' | '.join(TIERS)} | Against | Sizes | ms |",
        "|:--|--:|--:|--:|:--|:--|--:|",
        *(line for own in sections.items() for line in section(*own)),
        "",
        *(f"- {remark}." for remark in remarks),
        "",
        f"Measured on: {machine()}.",
    ]
    return "\n".join(lines) + "\n"


def main(names):
    if not set(names) <= set(GROUPS):
        sys.exit(f"Choose from: {', '.join(GROUPS)}")
    sections, remarks = {}, []
    for title, group in map(GROUPS.get, names or GROUPS):
        for result in group():
            print(result, flush=True)
            if isinstance(result, Race):
                sections.setdefault(title, {}).setdefault(result.job, []).append(result)
            else:
                remarks.append(result)
    if not names:
        path = DOCS / "performance.md"
        method = path.read_text(encoding="utf-8").split(MARK)[0]
        path.write_text(method + page(sections, remarks), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
