import subprocess
import sys

import matplotlib
import matplotlib.pyplot
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

matplotlib.use("agg")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    matplotlib.pyplot.close("all")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def survey(rng):
    count = 300
    return pd.DataFrame(
        {
            "sex": rng.choice(["F", "M"], count, p=[0.6, 0.4]),
            "region": rng.choice(["North", "South", "NA"], count),
            "age": rng.integers(18, 80, count),
            "town": rng.integers(0, 12, count),
            "design": rng.uniform(0.5, 2, count).round(2),
            "spend": rng.gamma(3, 50, count).round(2),
        }
    )


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs the command line in this process, in an empty folder."""
    from typer.testing import CliRunner

    from maxent.cli.main import app

    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def python(tmp_path):
    """Runs a script in a new process."""

    def run(script):
        done = subprocess.run(
            [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
