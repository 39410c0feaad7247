import importlib.util
import re

import pytest

import maxent
from maxent.learning.exercises import EXERCISES
from tests import gallery
from tests.manual import PAGES, ROOT, run_page

LESSONS = sorted((ROOT / "lessons").glob("*.py"))
ANSWERS = {
    "uniform-entropy": 3, "uniform-multiplier": -0.386, "die-mirror": -0.371, "die-ratio": 1.45,
    "coin": 1.39, "normal-eta": 0.75, "normal-entropy": 0.693, "poisson-curvature": 5,
    "waiting-times": -0.25, "slack": 0, "markov": 0.2, "least-second-moment": 12.5,
    "logit-intercept": -1.10, "logit-slope": 1.39, "chain-coupling": 0.693,
    "chain-correlation": 0.125, "chain-entropy": 2,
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
    assert maxent.exercises.check(name, ANSWERS[name] + 0.1).startswith(("Not yet.", "Close."))
    assert maxent.exercises.check(name, 1.1 * ANSWERS[name] + 0.2).startswith("Not yet.")


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("markov", "1/5"), ("markov", " 20% "), ("markov", ".2"), ("coin", "log(4)"),
        ("coin", "2 ln(2)"), ("waiting-times", "−1/4"), ("die-ratio", "e^0.371"),
        ("uniform-multiplier", "1 - log(4)"), ("chain-correlation", "0.5³"),
        ("chain-coupling", "artanh(0.6)"), ("uniform-entropy", "9 / log2((8))"), ("coin", "ln 4"),
        ("uniform-entropy", "3 bits"), ("coin", "η = 1.39"), ("coin", "2ln2"),
    ],
)  # fmt: skip
def test_an_answer_may_be_typed_as_it_is_written(name, typed):
    assert maxent.exercises.check(name, typed) == "Right."


@pytest.mark.parametrize(
    "typed",
    [
        "log(",
        "0,2",
        "x",
        "E[1]",
        "'a'",
        "1 < 2",
        "1/2e",
        "ln 4/2",
        "log2(",
        "0.2 bits",
        "false",
        [1, 2],
        "__import__('os')",
        "(" * 9000,
    ],
)
def test_what_is_not_a_number_is_not_marked(typed):
    assert maxent.exercises.check("markov", typed).startswith("That cannot be read yet.")


@pytest.mark.parametrize("typed", ["1/0", "log(-1)", "9^9^9^9", "15"])
def test_a_value_that_is_wrong_or_undefined_gets_the_hint(typed):
    assert maxent.exercises.check("markov", typed).startswith("Not yet.")


def test_every_exercise_is_in_one_lesson():
    named = re.findall(
        r'"([\w-]+)"',
        " ".join(re.findall(r"boxes\(([^)]*)\)", "".join(p.read_text("utf-8") for p in LESSONS))),
    )
    assert sorted(named) == sorted(EXERCISES)


def test_the_gallery_has_every_worked_problem_and_its_picture():
    assert gallery.PAGE.read_text("utf-8") == gallery.page()
    assert sorted(p.stem for p in gallery.PICTURES.iterdir()) == sorted(
        p.stem for p in gallery.PROBLEMS
    )


def test_two_figures_are_only_close():
    assert {maxent.exercises.check("coin", typed) for typed in (1.4, 1.38)} == {
        "Close. Give three figures."
    }
