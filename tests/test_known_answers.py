"""Hard cases with answers from closed forms or 50-digit arithmetic, and the worked problems."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import maxent
from maxent.api.solution import answer_of
from maxent.backends.factored.backend import FactoredBackend
from maxent.errors import status_of
from maxent.files.problems import build_problem

HERE = Path(__file__).parent
CASES = json.loads((HERE / "hard_cases.json").read_text(encoding="utf-8"))
PROBLEMS = sorted((HERE.parent / "problems").glob("*.toml"))


def compare(solution, expect):
    rtol, atol = expect.get("rtol", 1e-6), expect.get("atol", 1e-9)
    assert solution.status == expect.get("status", "optimal")
    for name in set(expect) & {"eta", "log_partition", "entropy", "kl", "ess"}:
        assert_allclose(getattr(solution, name), expect[name], rtol, atol, err_msg=name)
    if isinstance(p := expect.get("p"), dict):
        assert_allclose(solution.p[p["index"]], p["value"], rtol)
    elif p:
        assert_allclose(solution.p, p, rtol)
    if density := expect.get("density"):
        height = solution.pdf if answer_of(solution).distribution.continuous else solution.pmf
        assert_allclose(height(density["at"]), density["value"], rtol)
    for expression, value in expect.get("expectations", {}).items():
        assert_allclose(solution.expect(expression), value, rtol, atol)
    if "family" in expect:
        assert type(solution.family).__name__ == expect["family"]


@pytest.mark.parametrize("method", ["cvxpy", "newton"])
@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_hard_case(case, method):
    expect = case["expect"]
    problem = build_problem({k: v for k, v in case.items() if k != "id"}, HERE).problem
    if expect["status"] in ("optimal", "boundary"):
        solution = problem.solve(method)
        assert solution.method == method
        compare(solution, expect)
        return
    with pytest.raises(maxent.MaxEntError) as caught:
        problem.solve(method)
    assert status_of(caught.value) == expect["status"]
    assert getattr(caught.value, "conflict", None) == expect.get("conflict")


@pytest.mark.parametrize("path", PROBLEMS, ids=[path.stem for path in PROBLEMS])
def test_worked_problem(path):
    spec = tomllib.loads(path.read_text(encoding="utf-8"))
    assert spec["source"] and {"eta", "entropy"} & set(spec["expect"])
    compare(maxent.load(path).solve(), spec["expect"])


@pytest.mark.parametrize("path", PROBLEMS, ids=[path.stem for path in PROBLEMS])
def test_printed_program_gives_the_same_eta(path):
    solution = maxent.load(path).solve()
    derivation, names = solution.explain(), {}
    unlisted = isinstance(answer_of(solution).backend, FactoredBackend)
    assert ("maxent" in derivation.code) == unlisted and len(derivation.code.splitlines()) < 30
    exec(derivation.code, names)
    if solution.redundant:  # CVXPY's η may differ by what leaves p as it is
        gap = names["eta"] - solution.eta_values
        assert gap @ solution.covariance.to_numpy() @ gap < 1e-7
        return
    assert_allclose(
        names["eta"], solution.eta, atol=2e-4 * np.abs(solution.eta_values).max(initial=0)
    )
    levels = solution.log_partitions if np.ndim(names["A"]) else solution.log_partition
    assert_allclose(names["A"], levels, rtol=2e-4)
