"""maxent examples and maxent lesson: the worked problems and lessons that come with the package."""

import os
import runpy
import socket
import sys
import tomllib
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from maxent.cli.terminal import say, working
from maxent.errors import ProblemError, import_extra, suggestion

_PACKAGE = Path(__file__).parents[1]
# A wheel holds them inside the package, and a checkout beside it.
_HOME = _PACKAGE if (_PACKAGE / "problems").is_dir() else _PACKAGE.parent
PROBLEMS, LESSONS = "problems/*.toml", "lessons/*.py"


def _title(path: Path) -> str:
    text = path.read_text(encoding="utf-8")
    return str(tomllib.loads(text)["title"]) if path.suffix == ".toml" else text.split('"""')[1]


def _catalogue(*patterns: str) -> dict[str, Path]:
    return {path.stem: path for pattern in patterns for path in sorted(_HOME.glob(pattern))}


def _list(found: dict[str, Path], advice: str) -> None:
    width = max(map(len, found))
    say(
        "\n".join(
            [*(f"{stem:{width}}  {_title(path)}" for stem, path in found.items()), "", advice]
        )
    )


def _chosen(name: str, found: dict[str, Path], noun: str) -> Path:
    """A lesson also goes by its number alone, or by its name without that."""
    wanted = name.removesuffix(".toml").removesuffix(".py")
    short = (
        path for stem, path in found.items() if stem[0].isdigit() and wanted in stem.split("_", 1)
    )
    if (source := found.get(wanted) or next(short, None)) is None:
        raise ProblemError(f"There is no {noun} '{name}'. {suggestion(name, found)}")
    return source


def examples(
    name: Annotated[str | None, Argument(help="The example to copy.", show_default=False)] = None,
    to: Annotated[Path, Option(help="The folder to copy it to.")] = Path(),
    force: Annotated[bool, Option("--force", help="Replace a file of that name.")] = False,
) -> None:
    """List the worked problems and lessons, or copy one out."""
    found = _catalogue(PROBLEMS, LESSONS)
    if name is None:
        _list(
            found, "Copy one here with: maxent examples NAME. Open a lesson with: maxent lesson 1"
        )
        return
    with working():
        from maxent.files.storage import atomically

        source = _chosen(name, found, "example")
        target = to / source.name
        if target.exists() and not force:
            raise ProblemError(f"{target} exists. Move it, or add --force.")
        with atomically(target) as draft:
            draft.write_bytes(source.read_bytes())
    command = "maxent solve" if source.suffix == ".toml" else "marimo run"
    say(f"Wrote {target}. Try: {command} {target}")


def lesson(
    name: Annotated[str | None, Argument(help="Its number or name.", show_default=False)] = None,
    port: Annotated[int | None, Option(min=1, max=65535, help="By default, a free one.")] = None,
    browser: Annotated[bool, Option(help="Open it, or only print its address.")] = True,
) -> None:
    """Open a lesson, running, in your browser. Ctrl-C stops it."""
    found = _catalogue(LESSONS)
    if name is None:
        _list(found, "Open one with: maxent lesson 1")
        return
    with working():
        source = _chosen(name, found, "lesson")
        for module in ("marimo", "matplotlib"):
            import_extra(module, "lessons")
        try:  # marimo would print the address first, and fail later
            socket.create_server(("127.0.0.1", port or 0)).close()
        except OSError as error:
            raise ProblemError(
                f"Port {port} cannot be used: {os.strerror(error.errno or 0)}."
            ) from None
    options = ["--headless"] * (not browser) + ["--port", str(port)] * (port is not None)
    sys.argv = ["marimo", "run", str(source), *options]
    runpy.run_module("marimo", run_name="__main__")  # in this process, so that one signal stops it
