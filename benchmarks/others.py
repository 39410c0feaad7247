"""Densities, the bridge, sparse features, batches, repeated solves, refusals and start-up."""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.integrate import quad
from scipy.optimize import fsolve, root

import maxent
from benchmarks.dense import lbfgsb, ours, planted, residual_of
from benchmarks.race import Race, Result, timed
from benchmarks.weighting import survey
from maxent import E


def densities():
    powers, eta = np.arange(1, 7), np.array([0.5, 3.0, -1.0, -6.0, 0.8, 1.5])

    def moments(eta):
        def integral(power):
            return quad(lambda x: x**power * np.exp(eta @ x**powers), -1, 1, epsabs=1e-12)[0]

        return np.array([integral(power) for power in powers]) / integral(0)

    def residual(found):
        return abs(moments(np.asarray(found)) - targets).max() / 0.1

    targets = moments(eta)
    texts = [
        f"E[x^{power}] == {value!r}" for power, value in zip(powers, targets.tolist(), strict=True)
    ]
    mine = timed("maxent", lambda: maxent.solve(maxent.Interval(-1, 1), texts).eta_values, residual)
    rival = timed(
        "quad inside fsolve",
        lambda: fsolve(lambda e: moments(e) - targets, 0 * eta, xtol=1e-11),
        residual,
    )
    yield Race("Six moments on an interval", mine, [rival], 20)
    files = [
        path
        for path in sorted(Path("problems").glob("*.toml"))
        if "inf" in path.read_text().split("constraints")[0] or "interval" in path.read_text()
    ]
    times = {
        path.stem: timed("", lambda path=path: maxent.load(path).solve()).seconds for path in files
    }
    slowest = max(times, key=times.get)
    yield (
        f"Slowest of the {len(times)} one-variable classics: {times[slowest] * 1e3:.0f} ms "
        f"({slowest}); target 50 ms"
    )


def bridge():
    import cvxpy as cp

    features, _, targets = planted(20_000, 24)

    def solve(**how):
        p = cp.Variable(len(features))
        constraints = [cp.sum(p) == 1, features.T @ p == targets]
        cp.Problem(cp.Maximize(cp.sum(cp.entr(p))), constraints).solve(**how)
        return p.value

    residual = residual_of(features, targets)
    rival = timed("Clarabel", lambda: solve(solver=cp.CLARABEL), residual)
    yield Race(
        "Bridge, 20,000 × 24",
        timed("maxent", lambda: solve(method="maxent"), residual),
        [rival],
        50,
    )


def spelled_out(count=2000):
    """As people write it, with Python's own sum. Building the model is not timed."""
    import cvxpy as cp

    x = np.linspace(0, 1, count)

    def built():
        p = cp.Variable(count)
        rules = [
            sum(p[at] for at in range(count)) == 1,
            sum(x[at] * p[at] for at in range(count)) == 0.3,
        ]
        return cp.Problem(cp.Maximize(sum(cp.entr(p[at]) for at in range(count))), rules)

    def contender(name, **how):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model = built()
        start = time.perf_counter()
        model.solve(**how)
        seconds, p = time.perf_counter() - start, model.variables()[0].value
        return Result(name, seconds, abs(x @ p - 0.3) / x.std())

    ours = min((contender("maxent", method="maxent") for _ in range(2)), key=lambda r: r.seconds)
    yield Race(
        "Bridge, Python's sum over 2,000", ours, [contender("Clarabel", solver=cp.CLARABEL)], 2
    )


def sparse(count=10**6, width=5000):
    """Ten entries a row, in columns whose popularity falls off as word counts do."""
    rng = np.random.default_rng(0)
    popularity = 1 / (np.arange(width) + 50.0)
    columns = rng.choice(width, 10 * count, p=popularity / popularity.sum()).astype(np.int32)
    starts = np.arange(0, 10 * count + 1, 10, dtype=np.int32)
    features = scipy.sparse.csr_array((rng.random(10 * count), columns, starts), (count, width))
    features.sum_duplicates()
    p = np.exp(features @ rng.normal(0, 0.3, width))
    targets = p @ features / p.sum()

    def residual(p):
        means = p @ features
        return abs((means - targets) / np.sqrt(p @ features.power(2) - means**2)).max()

    mine = timed("maxent", lambda: maxent.solve(range(count), E(features) == targets).p, residual)
    rival = timed("SciPy L-BFGS-B", lambda: lbfgsb(features, 0.0, targets, gtol=1e-11), residual)
    yield Race(f"Sparse {count:,} × {width:,}", mine, [rival], 3)


def batch(count=10_000):
    rng, x = np.random.default_rng(0), np.linspace(-1, 1, 20)
    features = np.column_stack([x, x**2, np.cos(3 * x)])

    def moments(eta):
        p = np.exp(eta @ features.T)
        return p @ features / p.sum(axis=-1, keepdims=True)

    def residual(eta):
        return abs(moments(np.asarray(eta)) - targets).max() / 0.2

    def loop():
        return [root(lambda eta, b=b: moments(eta) - b, np.zeros(3), tol=1e-11).x for b in targets]

    targets = moments(rng.normal(size=(count, 3)))
    mine = timed("maxent", lambda: maxent.solve_many(x, features, targets).eta, residual)
    yield Race(
        f"solve_many, {count:,} problems", mine, [timed("a loop over root", loop, residual)], 50
    )


def again():
    for count, width in ((10**6, 20), (10**5, 200)):
        features, _, targets = planted(count, width)
        first = maxent.solve(range(count), E(features) == targets)
        moved = targets + 0.01 * (features.mean(axis=0) - targets)
        warm = timed(
            "maxent",
            lambda f=features, b=moved, s=first: s.resolve(E(f) == b).p,
            residual_of(features, moved),
        )
        yield Race(
            f"Targets moved 1%, {count:,} × {width}",
            warm,
            [ours(features, None, moved, "a cold solve")],
            2,
        )


def refusals():
    features, _, targets = job = planted(10**6, 20)
    features[:, 7] = features[:, 2] * features[:, 5]  # two indicators, and their overlap
    targets[7] = features[:, 7].mean()
    job[2][:] = np.exp(0.3 * features[:, 0]) @ features / np.exp(0.3 * features[:, 0]).sum()
    solve, hidden, far = (
        ours(*job, "a solve"),
        targets.copy(),
        targets + 2 * features.std(axis=0) * (np.arange(20) % 3 == 0),
    )
    hidden[7] = targets[2] + 0.01

    def refused(wanted):
        try:
            maxent.solve(range(len(features)), E(features) == wanted)
        except maxent.InfeasibleError as error:
            return error.conflict
        raise AssertionError("These targets should conflict.")

    for name, wanted in (("a hidden pair", hidden), ("far outside", far)):
        mine = timed("maxent", lambda wanted=wanted: refused(wanted))
        yield Race(f"Infeasible 1,000,000 × 20, {name}", mine, [solve], 0.2)


def _command(name, *arguments):
    def run():
        return subprocess.run(
            [sys.executable, *map(str, arguments)], check=True, capture_output=True
        )

    return timed(name, run)


def commands():
    """Whole commands, against a pandas script that only reads the file and writes it back."""
    copy = "import sys, pandas; pandas.read_csv(sys.argv[1]).assign(w=1 / 3).to_csv(sys.argv[2])"
    for count in (2000, 10**6):
        frame, targets = survey(count, 6)
        rows = [(name, *pair) for name, shares in targets.items() for pair in shares.items()]
        with tempfile.TemporaryDirectory() as folder:
            sample, margins, out = (Path(folder) / f"{name}.csv" for name in ("s", "m", "o"))
            frame.to_csv(sample, index=False)
            pd.DataFrame(rows, columns=["variable", "level", "target"]).to_csv(margins, index=False)
            mine = _command("maxent", "-m", "maxent", "rake", sample, margins, "--out", out)
            floor = _command("pandas, reading and writing", "-c", copy, sample, out)
        yield Race(f"maxent rake, CSV to CSV, {count:,} rows", mine, [floor], 0.5)
    mine = _command("maxent", "-m", "maxent", "solve", "problems/brandeis_die.toml")
    yield Race(
        "maxent solve, the die's file",
        mine,
        [_command("import cvxpy, pandas", "-c", "import cvxpy, pandas")],
        0.5,
    )


def workbooks(rows=50_000):
    """Whole commands on a sheet of thirty columns, against pandas doing only the copy."""
    frame, targets = survey(rows, 10)
    rng, pairs = np.random.default_rng(0), targets.items()
    frame[[f"x{at}" for at in range(10)]] = rng.normal(size=(rows, 10)).round(4)
    frame[[f"n{at}" for at in range(10)]] = rng.integers(0, 1000, (rows, 10))
    with tempfile.TemporaryDirectory() as folder:
        sample, margins = Path(folder) / "s.xlsx", Path(folder) / "m.csv"
        frame.to_excel(sample, index=False)
        stated = [(name, *pair) for name, shares in pairs for pair in shares.items()]
        pd.DataFrame(stated, columns=["variable", "level", "target"]).to_csv(margins, index=False)
        for kind, engine, target in (("csv", "calamine", 0.5), ("xlsx", "openpyxl", 4)):
            out, write = Path(folder) / f"o.{kind}", "to_csv" if kind == "csv" else "to_excel"
            copy = f"import sys, pandas; pandas.read_excel(sys.argv[1], engine='{engine}')"
            mine = _command("maxent", "-m", "maxent", "rake", sample, margins, "--out", out)
            floor = _command(
                f"pandas with {engine}", "-c", f"{copy}.{write}(sys.argv[2])", sample, out
            )
            yield Race(f"maxent rake, .xlsx to .{kind}, {rows:,} × 30", mine, [floor], target)


def startup():
    floor = [_command("import numpy, pandas", "-c", "import numpy, pandas")]
    yield Race("import maxent", _command("maxent", "-c", "import maxent"), floor, 1 / 1.3)
    yield Race(
        "from maxent import solve",
        _command("maxent", "-c", "from maxent import solve"),
        floor,
        1 / 1.3,
    )
    yield Race("maxent --help", _command("maxent", "-m", "maxent", "--help"), floor, 1 / 1.3)
