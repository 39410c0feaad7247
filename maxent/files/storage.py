"""Bytes in, and files out whole or not at all."""

import logging
import os
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

from maxent.errors import ProblemError, ReadingNote, listing

WESTERN = "windows-1252"
ENCODINGS = "Give its own with --encoding, such as cp1250, cp1251, shift_jis or gbk."
_QUIET = logging.NullHandler()


def note(text: str) -> None:
    warnings.warn(text, ReadingNote, stacklevel=2)


def read_text(path: Path, most_bytes: int, encoding: str | None = None) -> str:
    """By its byte order mark; without one as UTF-8, or else in `encoding` or Windows-1252."""
    from bs4.dammit import UnicodeDammit

    with reading(path), path.open("rb") as file:
        data = b"".join(islice(iter(partial(file.read, 10**6), b""), most_bytes // 10**6 + 1))
    if len(data) > most_bytes:
        raise ProblemError(f"{path} is larger than the limit of {most_bytes / 1e6:,.0f} MB.")
    if not data:
        raise ProblemError(f"{path} is empty.")
    try:
        wide = "a".encode(own := encoding or WESTERN) != b"a"
    except LookupError:
        raise ProblemError(f"There is no encoding {encoding!r}. {ENCODINGS}") from None
    logging.getLogger("bs4.dammit").addHandler(_QUIET)
    found = UnicodeDammit(data, user_encodings=[own] * wide + ["utf-8", own])
    text, used = found.unicode_markup or "", (found.original_encoding or "").lower()
    if found.contains_replacement_characters or not used.startswith(("utf-", own.lower())):
        raise ProblemError(f"{path} is not text in UTF-8 or {own}. {ENCODINGS}")
    if used == WESTERN and not encoding:
        words = dict.fromkeys(
            islice(filter(lambda w: not w.isascii(), re.split(r"[\s,;|\"]+", text[: 10**6])), 50)
        )
        note(
            f"{path} is not UTF-8, so it was read as Windows-1252: {listing(words, 3)}. If those "
            "letters are wrong, give --encoding or save it as UTF-8."
        )
    return text


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ProblemError(f"Cannot read {path}: {error.strerror or error}.") from None


def protect(outputs: Iterable[Path | None], inputs: Iterable[Path | None], *, force: bool) -> None:
    """Refuse, before any work, outputs that cannot be written or that would replace an input."""
    sources = [path.resolve() for path in inputs if path is not None and path.exists()]
    chosen = [path for path in outputs if path is not None]
    if len({path.resolve() for path in chosen}) < len(chosen):
        raise ProblemError("Two outputs have the same name.")
    for path in chosen:
        if not path.resolve().parent.is_dir():
            raise ProblemError(f"Cannot write {path}: there is no folder {path.parent}.")
        if path.is_dir() and any(path.iterdir()):
            raise ProblemError(f"{path} is a folder that is not empty. Choose a new name.")
        for source in sources:
            if source in path.resolve().parents:
                raise ProblemError(f"{path} is inside the input folder. Choose another place.")
            if path.exists() and path.samefile(source) and not force:
                raise ProblemError(f"{path} is an input. Choose another name, or add --force.")


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A place to write a file or a folder, which takes the name `path` only once it is whole."""
    path = path.resolve()
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise ProblemError(f"Cannot write {path}: it is not an ordinary file.")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".maxent-") as folder:
            draft = Path(folder) / path.name
            yield draft
            if draft.is_file():
                with draft.open("rb+") as file:
                    os.fsync(file.fileno())
                if path.is_file():
                    shutil.copymode(path, draft)
            draft.replace(path)
    except OSError as error:
        raise ProblemError(f"Cannot write {path}: {error.strerror or error}.") from None
