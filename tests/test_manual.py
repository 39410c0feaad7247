import importlib.util
import re

import pytest

import maxent
from maxent.learning.exercises import EXERCISES
from tests.manual import PAGES, ROOT, run_page

LESSONS = sorted((ROOT / "lessons").glob("*.py"))
ANSWERS = {
    "uniform-entropy": 3, "uniform-multiplier": -0.386, "die-mirror": -0.371, "die-ratio": 1.45,
    "coin": 1.39, "normal-eta": 0.75, "normal-entropy": 0.693, "poisson-curvature": 5,
    "waiting-times": -0.25, "slack": 0, "markov": 0.2, "least-second-moment": 12.5,
}  # fmt: skip


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if re.search("```(pycon|console)", p.read_text("utf-8"))],
    ids=lambda p: p.stem,
)
def test_examples_give_what_the_page_shows(page, tmp_path):
    run_page(page, tmp_path)


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_lesson_runs_and_ends_in_exercises(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    lesson = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(lesson)
    _, defined = lesson.app.run()
    assert any(type(value).__name__ == "slider" for value in defined.values())
    assert 2 <= len(set(defined["answers"].value) & set(EXERCISES)) <= 3


@pytest.mark.parametrize("name", EXERCISES)
def test_exercise_takes_the_closed_form_and_nothing_else(name):
    assert maxent.exercises.check(name, ANSWERS[name]) == "Right."
    assert maxent.exercises.check(name, ANSWERS[name] + 0.1).startswith("Not yet.")
