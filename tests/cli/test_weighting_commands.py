import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import maxent
from tests.files.formats import save

ROLES = ["variable", "level", "target"]
SEX = {"F": 4000, "M": 6000}


@pytest.fixture
def sample(survey, command):
    survey = survey.assign(said=survey.sex.mask(survey.town == 0), home=survey.index // 2)
    survey = survey.assign(
        arm=survey.town % 3, t=(survey.town < 5) * 1, high=(survey.spend > 150) * 1
    )
    survey.to_csv("s.csv", index=False)
    save("m.csv", [ROLES, *(["sex", *pair] for pair in SEX.items())])
    return survey


def figures(done):
    assert done.exit_code == 0, done.stderr
    found = json.loads(done.stdout)["estimates"].values()
    return [
        [row["value"], row["standard_error"]] for own in found for row in own.get("rows", [own])
    ]


def listed(*estimates):
    return np.vstack([e.iloc[:, :2] if isinstance(e, pd.DataFrame) else e for e in estimates])


def test_estimates_under_a_design(sample, command):
    words = "--weights design --cluster town,home --strata arm --fpc 0.2 --subgroups sex --json"
    asked = (
        "--mean",
        "spend",
        "--total",
        "spend / 2",
        "--proportions",
        "arm",
        "--estimate",
        "Quantile[spend, 0.5]",
    )
    done = command(
        "rake",
        "s.csv",
        "m.csv",
        *words.split(),
        *asked,
        "--where",
        "age > 30",
        "--method",
        "jackknife",
    )
    raked = maxent.rake(
        sample, {"sex": SEX}, weights="design", cluster=["town", "home"], strata="arm", fpc=0.2
    )
    how = {"by": "sex", "where": "age > 30", "method": "jackknife"}
    wanted = (
        raked.mean("spend", **how),
        raked.total("spend / 2", **how),
        raked.proportions("arm", **how),
        raked.estimate(asked[-1], **how),
    )
    assert_allclose(figures(done), listed(*wanted))


def test_each_way_of_weighting(sample, command):
    rows = [
        ["said", "F", "45%"],
        ["said", "M", "55%"],
        ["region", "NA", 0.3],
        ["region", "North", "free"],
        ["region", "South", "free"],
    ]
    words = "--missing keep --population 900 --weight-bounds 2 4.5 --same-within home --out o.csv"
    assert command("rake", "s.csv", save("t.csv", [ROLES, *rows]), *words.split()).exit_code == 0
    margins = {"said": {"F": 0.45, "M": 0.55}, "region": {"NA": 0.3, "North": None, "South": None}}
    wanted = maxent.rake(
        sample, margins, missing="keep", population=900, weight_bounds=(2, 4.5), same_within="home"
    )
    assert_allclose(pd.read_csv("o.csv").weight, wanted.weights)
    by_group = [
        ["region", *ROLES],
        *([r, "sex", *pair] for r in ("NA", "North", "South") for pair in SEX.items()),
    ]
    assert (
        command(
            "rake", "s.csv", save("t.csv", by_group), "--by", "region", "--out", "o.csv", "--json"
        ).exit_code
        == 0
    )
    assert_allclose(
        pd.read_csv("o.csv").weight, maxent.rake(sample, {"sex": SEX}, by="region").weights
    )


def test_a_reference(sample, command):
    sample[:120].to_csv("r.csv", index=False)
    words = (
        "--reference r.csv --on sex,age,arm: --reference-weights design "
        "--reference-cluster town --mean spend --json"
    )
    reference = maxent.rake(sample[:120], weights="design", cluster="town")
    wanted = maxent.rake(sample, reference=reference, on=["sex", "age", ("arm",)]).mean("spend")
    assert_allclose(figures(command("rake", "s.csv", *words.split())), listed(wanted))


def test_replicates_are_written_out_and_read_in(sample, command):
    words = "--weights design --cluster town --mean spend --json --with-replicates --out o.csv"
    words += " --method jackknife"
    wanted = figures(command("rake", "s.csv", "m.csv", *words.split()))
    scales = pd.read_csv("o_scales.csv")
    assert scales["column"].tolist() == list(pd.read_csv("o.csv").columns[-12:])
    words = f"--weights weight --replicates weight_* --scale {scales.scale[0]} --mean spend --json"
    assert_allclose(figures(command("rake", "o.csv", *words.split())), wanted)


def test_many_zones(sample, command):
    save("z.csv", [["zone", "F", "M", "X"], ["Ash", 12, 9, 0], ["Elm", 0, 0, 0], ["Oak", 1, 1, 1]])
    done = command("rake-many", "s.csv", "z.csv", "--integerise", "--out", "o.csv")
    assert "could be a level of sex or said" in done.stderr
    done = command(
        "rake-many",
        "s.csv",
        save(
            "sex.csv",
            [["zone", "F", "M", "X"], ["Ash", 12, 9, 0], ["Elm", 0, 0, 0], ["Oak", 1, 1, 1]],
        ),
        "--integerise",
        "--out",
        "o.csv",
    )
    found = pd.read_csv("o.csv")
    assert done.exit_code == 3 and "In zone Oak" in done.stderr and found.Oak.isna().all()
    assert found.groupby("sex").Ash.sum().tolist() == [12, 9] and not found.Elm.any()


def test_balance(sample, command):
    def run(words):
        return figures(command("balance", "s.csv", *words.split(), "--json"))

    arms = maxent.balance(sample, "arm", ["age", ("age", "sex")], estimand="ATE")
    found = run(
        "--treatment arm --covariates age,age:sex --estimand ATE --outcome high --scale odds_ratio "
        "--versus 2"
    )
    assert_allclose(found, listed(arms.effect("high", scale="odds_ratio", versus=2)))
    dose = maxent.balance(sample.astype({"arm": "category"}), "age", ["arm"], continuous=True)
    assert_allclose(
        run("--treatment age --continuous --categorical arm --outcome spend"),
        listed(dose.effect("spend")),
    )
    wanted = listed(
        maxent.balance(sample, target={"age": {"mean": 45, "sd": 15}, "t": 0.5}).mean("spend")
    )
    for rows in (
        [["covariate", "mean", "sd"], ["age", 45, 15], ["t", 0.5, None]],
        [ROLES, ["age", "mean", 45], ["age", "sd", 15], ["t", 1, "50%"], ["t", 0, "50%"]],
    ):
        assert_allclose(run(f"--target {save('t.csv', rows)} --outcome spend"), wanted)
    shown = command(
        "balance", "s.csv", "--treatment", "t", "--covariates", "age", "--extra", "spend"
    ).stdout
    assert "ks_after" in shown and "\nspend " in shown


def test_a_table_as_a_grid_and_by_cell(command):
    seed = pd.DataFrame(
        [[1, 2], [3, 4]], pd.Index(["a", "b"], name="from"), pd.Index(["u", "v"], name="to")
    )
    wanted = maxent.fit_table(seed, {"from": [40, 60], "to": [50, 50]}).table
    save("m.csv", [ROLES, ["from", "a", 40], ["from", "b", 60], ["to", "u", 50], ["to", "v", 50]])
    seed.to_csv("grid.csv")
    assert command("table", "grid.csv", "m.csv", "--columns", "to", "--out", "o.csv").exit_code == 0
    assert_allclose(pd.read_csv("o.csv", index_col="from"), wanted)
    seed.stack().rename("trips").to_csv("cells.csv")
    assert command("table", "cells.csv", "m.csv", "--out", "o.csv", "--json").exit_code == 0
    assert_allclose(pd.read_csv("o.csv").fitted, wanted.stack())
