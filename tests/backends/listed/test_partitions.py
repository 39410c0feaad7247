import os
from pathlib import Path

import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import maxent
from maxent import E

VIEWS = ["E[age] == 45", "Std[age] <= 0.9 * prior(Std[age])", "E[spend | sex == 'F'] == 160"]
MARGINS = {"sex": {"F": 0.5, "M": 0.5}, "region": {"North": 400, "South": 600, "NA": 0}}


@pytest.fixture
def folder(survey, tmp_path):
    """Files whose indexes repeat, one of them empty, and each with only some of the levels."""
    survey[:] = survey.sort_values("region", ignore_index=True)
    (tmp_path / "rows").mkdir()
    for at, (start, stop) in enumerate([(0, 90), (90, 90), (90, 220), (220, 300)]):
        survey[start:stop].to_parquet(tmp_path / "rows" / f"{at}.parquet", index=False)
    return tmp_path / "rows"


def test_a_folder_gives_the_answer_that_memory_does(folder, survey):
    lazy, wanted = (maxent.solve(rows, VIEWS, prior="design") for rows in (folder, survey))
    assert_allclose(lazy.eta, wanted.eta, rtol=1e-9)
    assert_allclose(lazy.to_frame().compute()["p"], wanted.p, rtol=1e-9)
    assert_allclose(
        [lazy.entropy, lazy.ess, lazy.expect("town")],
        [wanted.entropy, wanted.ess, wanted.expect("town")],
    )


@pytest.mark.parametrize("ratio_bounds", [None, (0, 2.1)])
def test_raked_weights_are_lazy_and_stay_with_their_rows(folder, survey, ratio_bounds, tmp_path):
    rows = dask.dataframe.read_parquet(folder)
    raked = maxent.rake(rows, MARGINS, weights=rows["design"], ratio_bounds=ratio_bounds)
    rows.assign(weight=raked.weights).to_parquet(tmp_path / "out")
    wanted = maxent.rake(survey, MARGINS, weights="design", ratio_bounds=ratio_bounds)
    assert_allclose(pd.read_parquet(tmp_path / "out")["weight"], wanted.weights, rtol=1e-9)


def test_the_command_writes_a_folder(folder, survey, command):
    Path("m.csv").write_text("variable,level,target\nsex,F,0.5\nsex,M,0.5\n")
    assert command("rake", folder, "m.csv", "--out", "weighted").exit_code == 0
    written = pd.read_parquet("weighted")
    assert list(written) == [*survey, "weight"]
    assert_allclose(written.groupby("sex")["weight"].sum(), 150)


def test_arrays(rng):
    features = rng.normal(size=(70_000, 3)) + np.array([0, 1e6, 0])
    targets, lazy = [0.1, 1e6 + 0.2, 0], dask.array.from_array(features, (25_000, 2))
    solution, wanted = (maxent.solve(range(70_000), E(f) == targets) for f in (lazy, features))
    assert_allclose(solution.p.compute(), wanted.p, rtol=1e-7)


def test_refusals_name_their_cause(folder):
    with pytest.raises(maxent.InfeasibleError) as caught:
        maxent.solve(folder, ["E[age] == 40", "E[spend] == 150", "E[age^2] == 1500"])
    assert caught.value.conflict == [0, 2]
    with pytest.raises(maxent.ProblemError, match="Did you mean 'age'"):
        maxent.solve(folder, "E[agee] == 40")
    with pytest.raises(maxent.ProblemError, match=r"log\(age - 30\) is"):
        maxent.solve(folder, "E[log(age - 30)] == 2")


def test_a_worker_killed_in_mid_solve_changes_nothing(survey, tmp_path):
    def fatal_once(part):
        with (tmp_path / "visits").open("a") as visits:
            visits.write("x")
        if (tmp_path / "visits").stat().st_size >= 20 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os._exit(1)
        return part

    rows = dask.dataframe.from_pandas(survey, npartitions=4)
    rows = rows.map_partitions(fatal_once, meta=rows.head(0, compute=False)._meta)
    cluster = LocalCluster(
        host="127.0.0.1", n_workers=2, threads_per_worker=1, dashboard_address=None
    )
    with cluster, Client(cluster):
        eta = maxent.solve(rows, VIEWS[::2]).eta
    assert (tmp_path / "killed").exists()
    assert_allclose(eta, maxent.solve(survey, VIEWS[::2]).eta, rtol=1e-9)


def test_a_folder_loses_no_file_and_no_cell(command):
    Path("rows/zip=00123").mkdir(parents=True)
    for name, number in (("a.PARQUET", 2**60 + 1), ("b", None)):
        part = pd.DataFrame(
            {"sex": ["F", "M"], "n": pd.array([number, None], "Int64"), "tags": [[1], [2]]}
        )
        part.to_parquet(f"rows/zip=00123/{name}")
    Path("m.csv").write_text("variable,level,target\nsex,F,0.5\nsex,M,0.5\n")
    assert command("rake", "rows", "m.csv", "--out", "out").exit_code == 0
    written = pyarrow.parquet.read_table("out").to_pydict()
    assert written["n"] == [2**60 + 1, None, None, None] and written["zip"] == ["00123"] * 4
    assert written["tags"] == [[1], [2], [1], [2]]
    part.drop(columns="n").to_parquet("rows/zip=00123/c.parquet")
    assert "differ in their columns: n" in command("rake", "rows", "m.csv").stderr
    Path("rows/zip=00123/c.parquet").write_text("junk")
    assert "c.parquet as Parquet" in command("rake", "rows", "m.csv").stderr


def test_a_series_from_another_folder_stays_with_its_rows(folder, survey):
    other = folder.parent / "other"
    other.mkdir()
    for path in folder.iterdir():
        pd.read_parquet(path, columns=["spend"]).to_parquet(other / path.name, index=False)
    rows, spend = dask.dataframe.read_parquet(folder), dask.dataframe.read_parquet(other).spend
    found = maxent.solve(rows, ["E[age] == 45", E(spend) == 160]).to_frame().compute()
    assert_allclose(found["p"], maxent.solve(survey, ["E[age] == 45", "E[spend] == 160"]).p)
    assert found["age"].tolist() == survey["age"].tolist()
    with pytest.raises(maxent.ProblemError, match="partitions"):
        maxent.solve(rows, E(spend.repartition(npartitions=2)) == 160)


def test_a_mistyped_label_is_told_from_one_that_a_partition_lacks(folder):
    solution = maxent.solve(folder, "P[region == 'South'] == 0.5")
    with pytest.raises(maxent.ProblemError, match="Did you mean 'South'"):
        solution.expect("region == 'south'")
    with pytest.raises(maxent.ProblemError, match="Did you mean 'North'"):
        maxent.solve(folder, "P[region in ('NA', 'Nroth')] <= 0.1")
