"""Install into empty environments outside the checkout, and run the main job in each.

    python -m tests.installs [wheel] [sdist] [git] [oldest] [--python 3.11 3.12 3.13]

`git` installs the last commit. `oldest` runs all the tests at the lower bounds in pyproject.toml.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]
SCRIPTS = "Scripts" if os.name == "nt" else "bin"


def run(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def try_main_job(home, folder):
    maxent = home / SCRIPTS / "maxent"
    assert "brandeis_die" in run(maxent, "examples", cwd=folder)
    run(maxent, "examples", "brandeis_die", cwd=folder)
    answer = json.loads(run(maxent, "solve", "brandeis_die.toml", "--json", cwd=folder))
    assert abs(answer["eta"][0] - 0.371049) < 1e-6
    run(maxent, "explain", "brandeis_die.toml", "--html", "page.html", cwd=folder)
    command = [maxent, "solve", "brandeis_die.toml", "--plot", "p.png"]
    refusal = subprocess.run(command, cwd=folder, text=True, capture_output=True)
    assert refusal.returncode == 2 and 'pip install ".[plot]"' in refusal.stderr


def check(source, python):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        home = folder / "env"
        run(*UV, "venv", "--python", python, home)
        install = [*UV, "pip", "install", "--python", home]
        if source == "oldest":
            run(*install, "--resolution", "lowest-direct", "--editable", f"{ROOT}[test]")
            subprocess.run([home / SCRIPTS / "pytest", "-q", "-n", "auto"], cwd=ROOT, check=True)
            return
        if source == "git":
            run(*install, f"git+{ROOT.as_uri()}")
        else:
            run(*UV, "build", f"--{source}", "--out-dir", folder / "dist", ROOT)
            run(*install, next((folder / "dist").glob("maxent-*")))
        try_main_job(home, folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", choices=["wheel", "sdist", "git", "oldest"])
    parser.add_argument("--python", nargs="+", default=[sys.executable])
    arguments = parser.parse_args()
    for source in arguments.sources:
        for python in arguments.python:
            check(source, python)
            print(f"{source} on {Path(python).name}: works")
