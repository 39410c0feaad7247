"""The certificate must be able to fail, on each of its conditions."""

from dataclasses import replace

import numpy as np
import pytest

import maxent
from maxent.certify.gate import certify
from maxent.core.program import Multipliers
from maxent.certify.proofs import examine
from maxent.backends import pipeline

DIE, ETA = range(1, 7), 0.3710489380810338


def judged(constraints, eta, log_partition=0.0, **options):
    program = maxent.Problem(DIE, constraints, **options).space.program
    return certify(program, Multipliers(np.array(eta, float), log_partition), 1e-9).certificate


def test_the_right_multiplier_passes_and_a_near_one_fails():
    assert judged("E[x] == 4.5", [ETA]).passed
    near = judged("E[x] == 4.5", [ETA + 1e-8])
    assert not near.passed and near.feasibility > 1e-9 and near.gap > 1e-9


def test_a_multiplier_on_a_slack_constraint_fails():
    certificate = judged("E[x] >= 4", [ETA])
    assert certificate.feasibility == 0 and certificate.complementarity > 0.1
    assert not certificate.passed


def test_a_multiplier_of_the_wrong_sign_fails():
    certificate = judged("E[x] <= 4.5", [ETA])
    assert certificate.feasibility < 1e-12 and certificate.signs == 1
    assert not certificate.passed


def test_multipliers_that_drown_the_prior_in_rounding_fail():
    certificate = judged(["E[x] == 3.5", "E[x] == 3.5"], [1e12, -1e12])
    assert certificate.feasibility < 1e-12 and not certificate.passed


def test_mass_that_does_not_add_up_fails():
    assert judged([], [], np.log(6), ratio_bounds=(0.5, 2)).passed
    assert not judged([], [], np.log(6) + 1e-6, ratio_bounds=(0.5, 2)).passed


@pytest.mark.parametrize("method", ["auto", "cvxpy", "newton"])
def test_a_solver_that_lies_gets_no_answer_out(method, monkeypatch):
    honest = pipeline.newton

    def lying(*arguments, **options):
        found, run = honest(*arguments, **options)
        return replace(found, eta=found.eta + 1e-6), run

    monkeypatch.setattr(pipeline, "newton", lying)
    monkeypatch.setattr(pipeline, "balance_tails", lambda program, start, tol: start)
    with pytest.raises(maxent.ConvergenceError, match=r"E\[x\] == 4.5") as caught:
        maxent.solve(DIE, "E[x] == 4.5", method=method)
    assert caught.value.misses["x"] == pytest.approx(2.3e-6, rel=0.05)


def test_a_direction_proves_only_what_is_true():
    found = [
        examine(maxent.Problem(DIE, f"E[x] == {b}").space.program, np.ones(1))
        for b in (5.999, 6, 6.001)
    ]
    assert [finding and finding.infeasible for finding in found] == [None, False, True]


def test_spreads_are_measured_in_full_when_the_glanced_rows_hold_no_mass():
    x = np.linspace(-40, 4, 120_000)
    features = np.column_stack([x, x**2])
    program = maxent.Problem(x, maxent.E(features) == [0, 1e-4]).space.program
    nearly = np.array([5e-12, -0.5]) / 1e-4
    assert certify(program, Multipliers(nearly, 0.0), 1e-9).certificate.passed
