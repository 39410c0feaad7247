"""Run maxent from a checkout with nothing but Python 3.11 or later.

    python run.py solve problems/brandeis_die.toml    any maxent command
    python run.py lesson 1                            a lesson, in your browser
    python run.py test                                the tests

The first run installs what it needs into .venv, beside this file.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
PYTHON = HOME / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(extras: str) -> None:
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    stamp = HOME / f"installed-{extras}"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing into {HOME} ...", file=sys.stderr)
    if not PYTHON.exists():
        venv.create(HOME, with_pip=True, symlinks=os.name != "nt")
    command = [PYTHON, "-m", "pip", "install", "--quiet", "--editable", f"{ROOT}[{extras}]"]
    if subprocess.call(command, stdout=sys.stderr):
        sys.exit("The installation failed; see pip's message above.")
    stamp.write_text(wanted)


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["test"]:
        install("test")
        return subprocess.call(
            [PYTHON, "-m", "pytest", "-q", "-n", "auto", *arguments[1:]], cwd=ROOT
        )
    install("lessons" if arguments[:1] == ["lesson"] else "plot,parquet")
    return subprocess.call([PYTHON, "-m", "maxent", *arguments])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
