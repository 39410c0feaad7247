"""Files and whole commands, against a pandas script that only reads the file and writes it."""

import compileall
import subprocess
import sys
import tempfile
import tomllib
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import maxent
from benchmarks.race import races
from benchmarks.surveys import zoned
from benchmarks.weighting import survey

ROWS = 2000, 50_000, 500_000
COPY = "import pandas; pandas.read_csv('in.csv').assign(w=lambda t: 1 / (3 + t.index)).to_csv('o')"
IMPORT = "import numpy, pandas"


def python(folder, *arguments):
    command = [sys.executable, *arguments]
    return partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)


def command(folder, line, script=COPY, name="pandas, reading and writing"):
    return python(folder, "-m", "maxent", *line.split()), {name: python(folder, "-c", script)}, None


def write_targets(folder, targets):
    rows = [(name, *pair) for name, shares in targets.items() for pair in shares.items()]
    pd.DataFrame(rows, columns=["variable", "level", "target"]).to_csv(
        folder / "m.csv", index=False
    )


def write_sample(folder, rows):
    (frame, targets), generator = survey(rows, 6), np.random.default_rng(0)
    frame[["x", "y"]] = generator.normal(size=(rows, 2)).round(4)
    frame["t"] = (generator.logistic(size=rows) < frame["x"] / 3).astype(int)
    frame.to_csv(folder / "in.csv", index=False)
    write_targets(folder, targets)
    return frame


def on_a_sample(folder, line, rows):
    write_sample(folder, rows)
    (folder / "p.toml").write_text('support = { table = "in.csv" }\nconstraints = ["E[x] == 0.2"]')
    return command(folder, line)


def on_a_grid(folder, shape):
    generator, labels = np.random.default_rng(0), [f"z{at}" for at in range(shape[0])]
    pd.DataFrame(generator.gamma(2, size=shape).round(3), labels, labels).to_csv(folder / "in.csv")
    totals = dict(zip(labels, generator.integers(50, 150, shape[0]), strict=True))
    write_targets(folder, {"rows": totals, "columns": totals})
    copy = "import pandas; (pandas.read_csv('in.csv', index_col=0) / 3).to_csv('o')"
    return command(folder, "table in.csv m.csv --out o.csv", copy)


def on_zones(folder, shape):
    frame, margins = zoned(shape, 400)
    frame.apply(lambda own: own.name + own.astype(str)).to_csv(folder / "in.csv", index=False)
    for name, counts in margins.items():
        counts.rename(columns=f"{name}{{}}".format).to_csv(
            folder / f"{name}.csv", index_label="zone"
        )
    weights = f"pandas.DataFrame(numpy.random.rand{shape})"
    copy = f"{IMPORT}; pandas.read_csv('in.csv').join({weights}).to_csv('o')"
    files = " ".join(f"{name}.csv" for name in margins)
    return command(folder, f"rake-many in.csv {files} --out o.csv", copy)


def on_a_workbook(folder, kind, shape):
    (frame, targets), generator = survey(shape[0], 10), np.random.default_rng(0)
    numbers = generator.normal(size=(shape[0], shape[1] - 10)).round(4)
    frame.join(pd.DataFrame(numbers).add_prefix("x")).to_excel(folder / "in.xlsx", index=False)
    write_targets(folder, targets)
    engine, write = ("calamine", "to_csv") if kind == "csv" else ("openpyxl", "to_excel")
    copy = f"import pandas; pandas.read_excel('in.xlsx', engine='{engine}').{write}('o.{kind}')"
    return command(folder, f"rake in.xlsx m.csv --out o.{kind}", copy, f"pandas with {engine}")


def reading(folder, rows):
    write_sample(folder, rows)
    path = folder / "in.csv"
    return partial(maxent.read_table, path), {"`read_csv`": partial(pd.read_csv, path)}, None


def loading(folder, count):
    texts = [f"E[max(x - {at}, 0)] >= 0.5" for at in range(count)]
    path = folder / "p.toml"
    path.write_text(f"support = {{ integers = [0, 2000] }}\nconstraints = {texts}")

    def by_hand():
        return maxent.Problem(range(2001), tomllib.loads(path.read_text())["constraints"])

    return partial(maxent.load, path), {"`tomllib` and `Problem`": by_hand}, None


def starting(folder, arguments, script, _):
    return python(folder, *arguments), {f"`{script}`": python(folder, "-c", script)}, None


def commands():
    compileall.compile_dir(Path(maxent.__file__).parent, quiet=1)  # as pip does
    die = str(Path("problems/brandeis_die.toml").resolve())
    lines = (
        "solve p.toml --out o.csv",
        "rake in.csv m.csv --out o.csv",
        "balance in.csv --treatment t --covariates x,y,v1,v2 --out o.csv",
        "fit in.csv x y v1 --classes t --predict in.csv --out o.csv",
    )
    starts = {
        "`maxent solve`, the die": (("-m", "maxent", "solve", die), "import cvxpy, pandas", 0.5),
        "`maxent explain`, the die": (
            ("-m", "maxent", "explain", die),
            "import cvxpy, pandas",
            0.5,
        ),
        "`maxent examples`": (("-m", "maxent", "examples"), IMPORT, 1 / 1.3),
        "`maxent --help`": (("-m", "maxent", "--help"), IMPORT, 1 / 1.3),
        "`import maxent`": (("-c", "import maxent"), IMPORT, 1 / 1.3),
        "`from maxent import solve`": (("-c", "from maxent import solve"), IMPORT, 1 / 1.3),
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield from races("`read_table`, CSV", partial(reading, folder), ROWS, 0.5)
        yield from races("`load`", partial(loading, folder), (3, 30, 300), 0.5)
        for line in lines:
            contest = partial(on_a_sample, folder, line)
            yield from races(f"`maxent {line.split()[0]}`, CSV", contest, ROWS, 0.5)
        shapes = (30, 30), (300, 300), (1000, 1000)
        yield from races("`maxent table`, CSV", partial(on_a_grid, folder), shapes, 0.5)
        shapes = (500, 20), (1500, 100), (1500, 1000)
        yield from races("`maxent rake-many`, CSV", partial(on_zones, folder), shapes, 0.5)
        shapes = (500, 30), (3000, 30), (30_000, 30)
        for kind, targets in (("csv", 0.5), ("xlsx", (0.5, 1, 4))):
            contest = partial(on_a_workbook, folder, kind)
            yield from races(f"`maxent rake`, .xlsx to .{kind}", contest, shapes, targets)
        for job, (arguments, script, target) in starts.items():
            yield from races(job, partial(starting, folder, arguments, script), (0,), target)
