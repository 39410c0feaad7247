"""The library leaves its caller's data and process as it found them."""

import pickle
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal

import maxent
from maxent import E, Integers, Interval
from tests.planting import planted

DIE = range(1, 7)
KINDS = {
    "die": lambda: maxent.Problem(DIE, ["E[x] == 4.5", "Var[x] <= 2"]),
    "boundary": lambda: maxent.Problem(DIE, "E[x] == 6"),
    "arrays": lambda: maxent.Problem(range(3), E(scipy.sparse.eye_array(3, 1)) == 0.5),
    "table": lambda: maxent.Problem(
        pd.DataFrame({"g": list("aab")}), maxent.margin("g", {"a": 1, "b": 1})
    ),
    "gamma": lambda: maxent.Problem(Interval(0), [E("x") == 2, E(np.log) == 0.5]),
    "counts": lambda: maxent.Problem(Integers(0), "E[x] == 2"),
    "normal": lambda: maxent.Problem(
        dict.fromkeys("ab", Interval()), ["E[a^2] == 1", "E[b^2] == 2"]
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_problems_and_solutions_survive_pickling(kind):
    problem = KINDS[kind]()
    solution, text = problem.solve(), repr(problem.solve())
    assert repr(solution) == text  # which also fills its caches
    copy = pickle.loads(pickle.dumps(solution))
    assert repr(copy) == text
    assert copy.to_frame().equals(solution.to_frame())
    assert_allclose(pickle.loads(pickle.dumps(problem)).solve().eta, solution.eta)


def test_an_error_survives_pickling_with_its_evidence():
    with pytest.raises(maxent.InfeasibleError) as caught:
        maxent.solve(DIE, ["E[x] == 4", "E[x^2] == 15"])
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.conflict) == (str(caught.value), [0, 1])
    assert copy.ranges.loc[1, "least"] == pytest.approx(16)


def test_threads_agree_with_serial_solves_and_leave_no_setting_changed(rng):
    features = rng.normal(size=(120_000, 16))
    jobs = [lambda mean=mean: maxent.solve(DIE, f"E[x] == {mean}") for mean in (2, 3, 4, 5)]
    jobs += [lambda b=b: maxent.solve(range(120_000), E(features) == b) for b in (0.05, 0.1, 0.15)]
    jobs += [lambda v=v: maxent.solve(Interval(), f"E[x^4] == {v}") for v in (1, 2)]
    serial = [job().eta_values for job in jobs]

    def settings():
        threads = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        return (
            threads,
            np.geterr(),
            list(warnings.filters),
            sys.getrecursionlimit(),
            np.random.get_state()[2],
        )

    before = settings()
    with ThreadPoolExecutor(6) as pool:
        threaded = list(pool.map(lambda job: job().eta_values, jobs * 2))
    assert settings() == before
    for found, wanted in zip(threaded, serial * 2, strict=True):
        assert_allclose(found, wanted, rtol=1e-12)


@pytest.mark.parametrize("count", [50, 60_000])
@pytest.mark.parametrize(
    "form", ["float32", "int8", "bool", "fortran", "strided", "csr", "csc", "coo", "frame"]
)
def test_every_kind_of_array_gives_the_same_answer_and_is_left_unchanged(form, count, rng):
    values = (rng.random((count, 4)) < 0.4) * 1.0
    prior = rng.random(count) * (np.arange(count) % 7 > 0)
    with np.errstate(divide="ignore"):
        p, targets = planted(values, np.array([0.5, -1, 0.2, 1]), np.log(prior))
    for array in (values, prior, targets):
        array.flags.writeable = False
    forms = {
        "fortran": np.asfortranarray,
        "strided": lambda v: np.repeat(v, 2, axis=1)[:, ::2],
        "frame": lambda v: pd.DataFrame(v).astype("Float64"),
    } | {name: getattr(scipy.sparse, f"{name}_array") for name in ("csr", "csc", "coo")}
    features = forms.get(form, lambda v: v.astype(form))(values)
    assert_allclose(maxent.solve(range(count), E(features) == targets, prior=prior).p, p, rtol=1e-7)
    assert_array_equal(
        features.toarray() if scipy.sparse.issparse(features) else np.asarray(features, float),
        values,
    )


@pytest.mark.parametrize(
    "kind",
    ["float32", "int16", "uint8", "Int64", "Float64", "category", "object", "int64[pyarrow]"],
)
def test_every_kind_of_column_and_index_gives_the_same_answer(kind, survey, rng):
    constraints = ["E[age] == 45", "E[age^2] == 2350", "P[sex == 'F'] == 0.5", "E[old] == 0.25"]
    survey["old"] = survey["age"] > 60
    wanted = maxent.solve(survey, constraints, prior="design").p
    texts = {"category": "category", "object": object, "int64[pyarrow]": "string[pyarrow]"}
    frame = survey.astype({"age": kind, "sex": texts.get(kind, "string"), "old": "boolean"})
    frame.index = rng.integers(0, 20, len(frame))
    before = frame.copy()
    assert_allclose(maxent.solve(frame, constraints, prior=frame["design"]).p, wanted, rtol=1e-10)
    pd.testing.assert_frame_equal(frame, before)


def test_labelled_priors_and_targets_align_by_label(survey):
    shuffled = survey["design"].sample(frac=1, random_state=0)
    assert_allclose(
        maxent.solve(survey, prior=shuffled).p, survey["design"] / survey["design"].sum()
    )
    assert_allclose(maxent.solve(["a", "b"], prior={"b": 3, "a": 1}).p, [0.25, 0.75])
    solution = maxent.solve(
        survey, E(survey[["age", "spend"]]) == pd.Series({"spend": 160, "age": 45})
    )
    assert solution.constraints["achieved"].to_dict() == pytest.approx({"age": 45, "spend": 160})
    with pytest.raises(maxent.ProblemError, match="no entry for b"):
        maxent.solve(["a", "b"], prior=pd.Series([1, 2], ["a", "c"]))


def test_heavy_libraries_load_only_when_needed(python):
    script = """
import sys, maxent, maxent.cli.main
print('pandas' in sys.modules)
maxent.solve(range(500), 'E[x] == 100')
heavy = 'cvxpy', 'scipy.stats', 'scipy.optimize', 'matplotlib', 'dask'
print(*(name in sys.modules for name in heavy))
"""
    assert set(python(script).split()) == {"False"}


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("filler", [np.nan, 1e300, 9.97e36])
def test_what_stands_where_the_prior_is_zero_does_not_count(form, filler):
    features, prior = form(np.append(np.full(7, filler), np.arange(5))[:, None]), np.arange(12) >= 7
    wanted = maxent.solve(range(5), "E[x] == 1").p
    assert_allclose(maxent.solve(range(12), E(features) == 1, prior=prior).p[7:], wanted)
    assert_allclose(maxent.solve_many(range(12), features, [1], prior=prior).p[0, 7:], wanted)


def test_a_sparse_column_with_a_large_offset_keeps_its_digits(rng):
    values = np.round(rng.normal(size=(50_000, 3)) * 64) / 64
    found = maxent.solve(
        range(50_000), E(scipy.sparse.csr_array(values + 2.0**34)) == 2.0**34 + 0.25
    )
    assert_allclose(found.p @ values, 0.25, atol=1e-9)
