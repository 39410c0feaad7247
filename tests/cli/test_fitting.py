import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import maxent


@pytest.fixture
def people(survey, command):
    survey = survey.assign(region=survey.region.replace("NA", "West"), case=np.arange(300) // 3)
    survey = survey.assign(
        chosen=(survey.spend == survey.groupby("case").spend.transform("max")) * 1
    )
    survey.to_csv("people.csv", index=False)
    survey[:9].rename(columns=str.upper).to_csv("new.csv", index=False, sep=";", decimal=",")
    return survey


def predicted(command, *words):
    done = command("fit", *words, "--predict", "new.csv", "--out", "out.csv")
    assert done.exit_code == 0, done.output
    return maxent.read_table("out.csv")


def test_classes(command, people):
    out = predicted(command, "people.csv", "design", "region", "--classes", "sex", "--l2", 2)
    own = maxent.fit(people, ["design", "region"], classes="sex", l2=2).predict(people[:9])
    assert_allclose(out[["p_F", "p_M"]], own)
    assert out["predicted"].tolist() == own.idxmax(axis=1).tolist() and "SPEND" in out


def test_choices(command, people):
    out = predicted(command, "people.csv", "age", "sex", "--within", "case", "--weights", "chosen")
    own = maxent.fit(people, ["age", "sex"], within="case", weights="chosen")
    assert_allclose(out["p"], own.predict(people[:9]))


def test_presences_with_a_penalty_by_cross_validation(command, people):
    people[people.age > 50].to_csv("seen.csv", index=False)
    words = "seen.csv", "hinges(age, 3)", "sex", "--background", "people.csv", "--folds", 3
    path = maxent.fit(people[people.age > 50], ["hinges(age, 3)", "sex"], support=people, l1=1)
    path = path.path(folds=3)
    assert_allclose(predicted(command, *words)["p"], path.best.predict(people[:9]), rtol=1e-6)
    record = json.loads(command("fit", *words, "--json").stdout)
    assert (record["l1"], record["bic"]) == pytest.approx((path.penalty, path.best.bic))


def test_a_density(command, people):
    out = predicted(command, "people.csv", "x", "--column", "spend", "--interval", 0, "inf")
    assert_allclose(out["p"], np.exp(-people.spend[:9] / people.spend.mean()) / people.spend.mean())


def test_solve_takes_groups(command, people):
    done = command("solve", "--table", "people.csv", "--within", "case", "E[age] == 55", "--json")
    assert_allclose(
        json.loads(done.stdout)["p"], maxent.solve(people, "E[age] == 55", within="case").p
    )


@pytest.mark.parametrize(
    ("change", "words", "message"),
    [
        ({"region": "Mars"}, [], "'Mars', which the model has not seen"),
        ({"age": "old"}, [], "should hold numbers"),
        ({"age": None}, [], "row 2"),
        ({}, ["--within", "case"], "or one of"),
        ({}, ["--folds", 3, "--l1", 2], "leave out --l1"),
    ],
)
def test_slips_write_nothing(command, people, change, words, message):
    people[:3].assign(**change).to_csv("new.csv", index=False)
    asked = "people.csv", "age", "region", "--classes", "sex", "--predict", "new.csv"
    done = command("fit", *asked, "--out", "out.csv", *words)
    assert done.exit_code == 2 and message in " ".join(done.stderr.split())
    assert not Path("out.csv").exists()


def test_a_stray_cell_does_not_make_levels_of_numbers(command, people):
    people.assign(age=people.age.astype(object).mask(people.index == 5, "4O")).to_csv("bad.csv")
    assert "row 7 has '4O'" in command("fit", "bad.csv", "age", "--classes", "sex").stderr


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("x,y\n1,0\n2,1\n3,1.0\n4,0\n", "x\n2\n", "one level or several"),
        ("x,y\nnorth,0\nNorth,1\neast,1\neast,0\n", "x\neast\n", "one level or several"),
        ("x,y\n10%,0\n20%,1\n30%,1\n40%,0\n", "x\n25\n", "different units"),
    ],
)
def test_files_with_two_readings(command, old, new, words):
    Path("old.csv").write_text(old)
    Path("new.csv").write_text(new)
    done = command(
        "fit", "old.csv", "x", "--classes", "y", "--predict", "new.csv", "--out", "o.csv"
    )
    assert done.exit_code == 2 and words in " ".join(done.output.split())
    assert not Path("o.csv").exists()


def test_new_rows_may_spell_a_level_in_another_case(command, people):
    people[:9].assign(region=people.region.str.upper()).to_csv("new.csv", index=False)
    out = predicted(command, "people.csv", "region", "--classes", "sex")
    own = maxent.fit(people, "region", classes="sex").predict(people[:9])
    assert_allclose(out[["p_F", "p_M"]], own)
