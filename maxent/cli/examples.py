"""maxent examples: the worked problems and lessons that come with the package."""

import tomllib
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from maxent.cli.terminal import say, working
from maxent.errors import ProblemError, suggestion

_PACKAGE = Path(__file__).parents[1]
# A wheel holds them inside the package, and a checkout beside it.
_HOME = _PACKAGE if (_PACKAGE / "problems").is_dir() else _PACKAGE.parent


def _title(path: Path) -> str:
    text = path.read_text(encoding="utf-8")
    return str(tomllib.loads(text)["title"]) if path.suffix == ".toml" else text.split('"""')[1]


def examples(
    name: Annotated[str | None, Argument(help="The example to copy.", show_default=False)] = None,
    to: Annotated[Path, Option(help="The folder to copy it to.")] = Path(),
    force: Annotated[bool, Option("--force", help="Replace a file of that name.")] = False,
) -> None:
    """List the worked problems and lessons, or copy one out."""
    files = [*sorted(_HOME.glob("problems/*.toml")), *sorted(_HOME.glob("lessons/*.py"))]
    found = {path.stem: path for path in files}
    if name is None:
        width = max(map(len, found))
        lines = [f"{stem:{width}}  {_title(path)}" for stem, path in found.items()]
        say("\n".join([*lines, "", "Copy one here with: maxent examples NAME"]))
        return
    with working():
        from maxent.files.storage import atomically

        source = found.get(name.removesuffix(".toml").removesuffix(".py"))
        if source is None:
            raise ProblemError(f"There is no example '{name}'. {suggestion(name, found)}")
        target = to / source.name
        if target.exists() and not force:
            raise ProblemError(f"{target} exists. Move it, or add --force.")
        with atomically(target) as draft:
            draft.write_bytes(source.read_bytes())
    command = "maxent solve" if source.suffix == ".toml" else "marimo edit"
    say(f"Wrote {target}. Try: {command} {target}")
