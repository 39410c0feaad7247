"""Running the examples in the README and the manual.

To draw the manual's pictures again: python -m tests.manual
"""

import doctest
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import matplotlib

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
BLOCK = re.compile(r"^(?:<!-- file: (\S+) -->\n)?```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def _console(block):
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
        words = shlex.split(command.replace("python run.py", "maxent"))
        done = subprocess.run(
            [sys.executable, "-m", *words],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        assert doctest.OutputChecker().check_output(shown, done.stdout, FLAGS), done.stdout


def run_page(page, folder):
    """Python sessions and commands are run and compared; a block marked as a file is written."""
    matplotlib.use("agg")
    shutil.copytree(ROOT / "problems", folder / "problems")
    names, report = {}, []
    with chdir(folder):
        for title, kind, block in BLOCK.findall(page.read_text(encoding="utf-8")):
            if title:
                Path(title).write_text(block, encoding="utf-8")
            elif kind == "console":
                _console(block)
            elif kind == "pycon":
                test = doctest.DocTestParser().get_doctest(block, names, page.name, None, 0)
                result = doctest.DocTestRunner(optionflags=FLAGS).run(
                    test, out=report.append, clear_globs=False
                )
                assert not result.failed, "".join(report)
                names = test.globs


if __name__ == "__main__":
    for page in PAGES:
        with tempfile.TemporaryDirectory() as name:
            run_page(page, Path(name))
            for picture in Path(name).glob("*.png"):
                shutil.copy(picture, ROOT / "docs" / "pictures")
