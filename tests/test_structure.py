"""The shape of the source, which no behaviour shows."""

import ast
import inspect
from collections import Counter

import pytest

import maxent
from tests import api_page
from tests.manual import ROOT

SOURCE = {path: path.read_text("utf-8") for path in sorted((ROOT / "maxent").rglob("*.py"))}
FOLDERS = sorted(path.parent.name for path in (ROOT / "maxent").glob("*/__init__.py"))
FUNCTIONS = [item for name in maxent.__all__ if inspect.isfunction(item := getattr(maxent, name))]


def test_no_tolerance_hides_in_a_function():
    hidden = {
        f"{path.name}:{node.lineno}"
        for path, text in SOURCE.items()
        for function in ast.walk(ast.parse(text))
        if isinstance(function, ast.FunctionDef)
        for node in ast.walk(function)
        if isinstance(node, ast.Constant) and isinstance(node.value, float)
        if 0 < node.value < 1e-3 or node.value > 1e9
    }
    assert not hidden


def test_no_folder_holds_more_than_a_fifth():
    lines = Counter()
    for path, text in SOURCE.items():
        lines[path.relative_to(ROOT).parts[1]] += text.count("\n")
    assert max(lines.values()) <= lines.total() / 5


def test_the_tests_mirror_the_source():
    assert [name for name in FOLDERS if not any((ROOT / "tests" / name).rglob("test_*.py"))] == []


def test_the_api_page_is_the_docstrings_and_has_every_public_name():
    assert api_page.PAGE.read_text("utf-8") == api_page.page()
    shown = {item.__name__ for items in api_page.SECTIONS.values() for item in items}
    assert set(maxent.__all__) - shown == {"families", "plots", "exercises"}


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_a_public_function_has_types_and_an_example(function):
    assert ">>>" in function.__doc__  # which runs with the API page
    kinds = [str(part.annotation) for part in inspect.signature(function).parameters.values()]
    assert "typing.Any" not in kinds
