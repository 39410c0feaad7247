"""No lying solver, and no fault between the statement and the answer, gets past the gate."""

from dataclasses import replace

import cvxpy as cp
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import maxent
from maxent import Integers, Interval, solve
from maxent.backends import backend, pipeline
from maxent.backends.region import solver as quadrature
from maxent.core.direction import Direction
from maxent.core.program import Program
from maxent.language.linear import linearise
from maxent.solvers import newton
from maxent.solvers.batch import Batch
from maxent.solvers.conic.posing import Posed
from maxent.solvers.redundancy import Redundancy

DIE, ETA = range(1, 7), 0.3710489380810338
FOUR = dict.fromkeys("abcd", Interval())


@pytest.fixture
def spoil(monkeypatch):
    """Passes what a function returns through a fault."""

    def spoil(owner, name, fault):
        honest = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: fault(honest(*a, **k), *a))

    return spoil


@pytest.fixture(autouse=True)
def _no_second_opinion(monkeypatch):
    """The one solver that shares no search with the others would put their lies right."""
    monkeypatch.setattr(pipeline, "log_ratio_newton", lambda *_: None)


def refused(*problem, match="gave up", **options):
    with pytest.raises(maxent.ConvergenceError, match=match) as caught:
        solve(*problem, **options)
    return caught.value


@pytest.mark.parametrize(
    ("support", "constraints", "options"),
    [
        (DIE, "E[x] == 4.5", {"method": "auto"}),
        (DIE, "E[x] == 4.5", {"method": "cvxpy"}),
        (DIE, "E[x] == 4.5", {"method": "newton"}),
        (DIE, "E[x] >= 4", {"ratio_bounds": (0.5, 2)}),
        (np.linspace(0, 1, 300_000), "E[x] == 0.4", {}),
        (dd.from_pandas(pd.DataFrame({"x": DIE}), 2), "E[x] == 4.5", {}),
        (Interval(0), "E[x] == 2", {}),
        (Integers(0), "E[x] == 2", {"method": "cvxpy"}),
        (FOUR, [f"E[{name}^2] == 2" for name in FOUR], {}),
    ],
    ids=["auto", "cvxpy", "newton", "caps", "large", "dask", "interval", "integers", "closed"],
)
def test_a_lying_search_gets_no_answer_out(spoil, support, constraints, options):
    assert solve(support, constraints, **options).certificate.passed
    spoil(newton.Search, "run", lambda run, *_: replace(run, point=run.point + 1e-6, settled=True))
    refused(support, constraints, **options)


def test_a_refusal_says_by_how_much_the_lie_missed(spoil):
    spoil(newton.Search, "run", lambda run, *_: replace(run, point=run.point + 1e-6))
    error = refused(DIE, "E[x] == 4.5", match=r"E\[x\] == 4.5")
    assert error.misses["x"] == pytest.approx(2.3e-6, rel=0.05)


@pytest.mark.parametrize(
    "lie",
    [lambda p: np.add(p, [1e-4, 0, 0, 0, 0, -1e-4]), lambda p: np.array([0, 1, 1, 3, 3, 2]) / 10],
    ids=["infeasible", "not the best"],
)
def test_cvxpy_lying_about_further_constraints_gets_no_answer_out(spoil, lie):
    constraints = ["E[x] == 4.4", lambda p: cp.norm(p) <= 0.49, lambda p: cp.max(p) <= 0.3]
    assert solve(DIE, constraints).p.max() == pytest.approx(0.3)
    spoil(Posed, "read", lambda readout, _: replace(readout, p=lie(readout.p)))
    refused(DIE, constraints, match="not accurate")


def test_a_lying_batch_is_overruled(spoil):
    spoil(Batch, "solve", lambda found, *_: (found[0] + 1e-6, found[1]))
    many = maxent.solve_many(DIE, "x", [4.5, 3.5])
    assert_allclose(np.ravel(many.eta), [ETA, 0], atol=1e-12)
    spoil(newton.Search, "run", lambda run, *_: replace(run, point=run.point + 1e-6))
    assert np.isnan(np.ravel(maxent.solve_many(DIE, "x", [4.5, 3.4]).eta)).all()


@pytest.mark.parametrize("target", [4.5, 5.95], ids=["an answer", "a verdict"])
def test_a_fault_in_centring(monkeypatch, target):
    honest = Program.centred.func

    def centred(program):
        own = honest(program)
        moved = replace(own.targets, lower=own.targets.lower + 0.1, upper=own.targets.upper + 0.1)
        return own if program.survey else own.with_targets(moved)

    monkeypatch.setattr(Program, "centred", property(centred))
    refused(DIE, f"E[x] == {target}")


def test_a_fault_in_merging_equal_rows(spoil, rng):
    def unweighted(merged, program):
        flat = merged.rows.changed(lambda chunk: chunk.with_prior(0 * chunk.log_h))
        return program if merged is program else replace(merged, rows=flat)

    frame = pd.DataFrame({"g": rng.choice(list("abc"), 50_000, p=[0.6, 0.3, 0.1])})
    spoil(newton, "merge_equal_rows", unweighted)
    refused(frame, maxent.margin("g", {"a": 0.2, "b": 0.3, "c": 0.5}), method="newton")


@pytest.mark.parametrize("kept", [[0, 0, 0, 0, 0, 1], [0, 0, 1, 1, 1, 1]], ids=str)
def test_a_face_that_cuts_too_much_gives_neither_an_answer_nor_a_verdict(spoil, kept):
    def overcut(face, direction, program):
        own = face.rows.changed(lambda chunk: chunk.with_prior(np.where(kept, 0.0, -np.inf)))
        return replace(face, rows=own) if any(program is other for other in centred) else face

    centred = []
    spoil(pipeline, "_diagnose", lambda finding, program, _: centred.append(program) or finding)
    spoil(Direction, "face_of", overcut)
    refused(DIE, ["P[x == 1] == 0", "E[x] == 4.5"])


def test_a_fault_in_settling_redundancy(spoil):
    spoil(Redundancy, "settle", lambda found, *_: replace(found, eta=0 * found.eta))
    refused(DIE, ["E[x] == 4.5", "E[2 * x] == 9"])


@pytest.mark.parametrize("support", [range(40), Interval(0, 40)], ids=str)
@pytest.mark.parametrize(
    "constraints",
    [["E[x | x > 10] == 20"], ["E[x] == 20", "Var[x] == 30"], ["E[x] == 20", "Std[x] <= 5"]],
    ids=str,
)
def test_a_fault_in_making_a_constraint_linear(monkeypatch, support, constraints):
    def spoiled(relations, prior):
        *rest, last = linearise(relations, prior)
        return [*rest, replace(last, parts=[_raised(part) for part in last.parts])]

    monkeypatch.setattr(backend, "linearise", spoiled)
    refused(support, constraints, match="in the form stated")


def _raised(part):
    return part._replace(lower=part.lower + 1e-3, upper=part.upper + 1e-3)


def test_a_fault_in_the_weights_of_the_nodes(spoil):
    """The moments are right, so only the level shows it."""

    def heavier(program, *_):
        return replace(program, rows=program.rows.changed(lambda c: c.with_prior(c.log_h + 1e-6)))

    spoil(quadrature.Integrand, "on", heavier)
    refused(Interval(0, 1), "E[x] == 0.3", match="finer quadrature")


def test_nodes_that_were_never_fitted_to_the_answer(monkeypatch):
    def content(solver, answer):
        return quadrature.OnGrid(solver.integrand, solver.grid, answer, proved=True)

    monkeypatch.setattr(quadrature.QuadratureSolver, "fit_nodes", content)
    refused(Interval(1), "E[log(x)] == 2", match="finer quadrature")
