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
GROUPS = [
    dense.dense, solving.solving, views.views, factored.products, distributions.finding,
    distributions.asking, answers.answers, weighting.raking, surveys.surveys, surveys.studies,
    tables.tables, learning.learning, commands.commands, larger_than_memory.larger_than_memory,
]  # fmt: skip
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


def page(jobs, remarks):
    races = [race for own in jobs.values() for race in own]
    lines = [
        MARK,
        "",
        f"Of {len(races)} ratios, {sum(race.met for race in races)} meet their targets.",
        "",
        f"| Job | {' | '.join(TIERS)} | Against | Sizes | ms |",
        "|:--|--:|--:|--:|:--|:--|--:|",
        *(row(job, own) for job, own in jobs.items()),
        "",
        *(f"- {remark}." for remark in remarks),
        "",
        f"Measured on: {machine()}.",
    ]
    return "\n".join(lines) + "\n"


def main(names):
    known = {group.__name__: group for group in GROUPS}
    if not set(names) <= set(known):
        sys.exit(f"Choose from: {', '.join(known)}")
    jobs, remarks = {}, []
    for name in names or known:
        for result in known[name]():
            print(result, flush=True)
            (jobs.setdefault(result.job, []) if isinstance(result, Race) else remarks).append(
                result
            )
    if not names:
        path = DOCS / "performance.md"
        method = path.read_text(encoding="utf-8").split(MARK)[0]
        path.write_text(method + page(jobs, remarks), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
