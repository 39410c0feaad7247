"""Race maxent against its peers.

python -m benchmarks              everything, and rewrite docs/performance.md and its chart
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
    dense,
    factored,
    larger_than_memory,
    learning,
    others,
    surveys,
    views,
    weighting,
)
from benchmarks.race import Race

DOCS = Path(__file__).resolve().parents[1] / "docs"
MARK = "<!-- python -m benchmarks writes everything below this line -->"
GROUPS = [
    dense.dense, dense.varied, dense.doors, dense.memory, weighting.raking, weighting.tables,
    surveys.zones, surveys.estimates, surveys.balance, others.densities, others.bridge,
    others.spelled_out, views.views, learning.classifiers, learning.choices, learning.presences,
    factored.chains, factored.dense_spins, factored.census,
    others.sparse, others.batch, others.again, others.refusals, others.commands, others.workbooks,
    others.startup, larger_than_memory.larger_than_memory,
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


def page(results):
    races = [result for result in results if isinstance(result, Race)]
    lines = [
        MARK,
        "",
        f"Measured on: {machine()}.",
        "",
        "![Each ratio against its target](pictures/performance.png)",
        "",
    ]
    lines += [
        "| Job | Ratio | Target | | Against | maxent, ms | Residual |",
        "|:--|--:|--:|:--|:--|--:|--:|",
    ]
    for race in races:
        residual = f"{race.ours.residual:.0e}" if race.ours.residual else ""
        verdict = "met" if race.met else "**miss**"
        lines.append(
            f"| {race.job} | {race.ratio:.2f}× | {race.target:.2g}× | {verdict} | "
            f"{race.best.name} | {race.ours.seconds * 1e3:,.1f} | {residual} |"
        )
    lines += ["", *(f"- {result}." for result in results if isinstance(result, str)), ""]
    lines += [
        "## Every contender",
        "",
        "Milliseconds, with the residual reached in brackets.",
        "",
        "| Job | Others |",
        "|:--|:--|",
    ]
    for race in (race for race in races if race.best.residual):
        times = (
            f"{r.name} {r.seconds * 1e3:,.{1 if r.seconds > 1e-4 else 3}f}"
            + (f" ({r.residual:.0e})" if r.residual else "")
            for r in race.others
        )
        lines.append(f"| {race.job} | {'; '.join(times)} |")
    return "\n".join(lines) + "\n"


def chart(races):
    from matplotlib.figure import Figure

    figure = Figure((8, 0.23 * len(races) + 1), layout="constrained")
    ax, rows = figure.subplots(), range(len(races))
    colours = ["#1f62a8" if race.met else "#d1561b" for race in races]
    ax.barh(rows, [race.ratio - 1 for race in races], 0.6, left=1, color=colours)
    ax.plot([race.target for race in races], rows, "k|", markersize=10, label="target")
    ax.set_yticks(rows, [race.job for race in races], fontsize="x-small")
    ax.set(
        xscale="log",
        xlabel="the other's time over maxent's (orange: a miss)",
        ylim=(len(races), -1),
    )
    ax.axvline(1, color="grey", linewidth=0.6)
    ax.legend(frameon=False)
    figure.savefig(DOCS / "pictures" / "performance.png", dpi=110)


def main(names):
    known = {group.__name__: group for group in GROUPS}
    if not set(names) <= set(known):
        sys.exit(f"Choose from: {', '.join(known)}")
    results = []
    for name in names or known:
        for result in known[name]():
            print(result, flush=True)
            results.append(result)
    if not names:
        path = DOCS / "performance.md"
        path.write_text(
            path.read_text(encoding="utf-8").split(MARK)[0] + page(results), encoding="utf-8"
        )
        chart([result for result in results if isinstance(result, Race)])


if __name__ == "__main__":
    main(sys.argv[1:])
