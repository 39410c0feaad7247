"""Each condition of the certificate is, for some wrong answer, the only one that objects."""

from dataclasses import replace

import numpy as np
import pytest

import maxent
from maxent import E
from maxent.api.problem import backend_of
from maxent.certify.gate import Gate, certify
from maxent.certify.proofs import examine
from maxent.core.direction import Direction
from maxent.core.program import Proposal
from tests.planting import planted

DIE, ETA = np.arange(1.0, 7), 0.3710489380810338
ALIKE = np.column_stack([DIE, DIE + 1e-3 * DIE**2])
TENTHS = np.float32(DIE / 10)


def stated(constraints, support=DIE, **options):
    return backend_of(maxent.Problem(support, constraints, **options)).program


def judged(program, eta, level=0.0, faces=()):
    gate = Gate(program, program.centred.targets.origin, faces)
    return gate(Proposal(np.array(eta, float), level), 1e-9).certificate


def with_a_gap():
    eta = np.array([-300.0, 300.0])
    return judged(stated(E(ALIKE) == planted(ALIKE, eta)[1] + [5e-11, 0]), eta)


def with_a_false_face():
    program = stated("E[x] == 4.5")
    return judged(program, [ETA], faces=[Direction.of(program, np.ones(1))])


WRONG = {
    "feasibility": lambda: judged(stated("E[x] >= 4.5"), [0]),
    "complementarity": lambda: judged(stated("E[x] >= 3"), [1e-10]),
    "signs": lambda: judged(stated("E[x] <= 4.5"), [ETA]),
    "gap": with_a_gap,
    "normalisation": lambda: judged(stated([], ratio_bounds=(0.5, 2)), [], np.log(6) + 1e-6),
    "stationarity": lambda: judged(stated(["E[x] == 3.5"] * 2), [1e9, -1e9]),
    "noise": lambda: judged(stated(["E[x] == 0.35"] * 2, TENTHS), [1e7, -1e7]),
    "zeros": with_a_false_face,
}


@pytest.mark.parametrize("condition", WRONG)
def test_one_condition_alone_fails_a_wrong_answer(condition):
    certificate = WRONG[condition]()
    assert not certificate.passed and "failed" in str(certificate)
    assert replace(certificate, **{condition: 0}).passed


def test_the_right_multiplier_passes_and_a_near_one_fails():
    assert judged(stated("E[x] == 4.5"), [ETA]).passed
    assert not judged(stated("E[x] == 4.5"), [ETA + 1e-8]).passed


def test_a_miss_is_not_excused_by_a_rare_huge_value():
    """In standard deviations, 1e-9 would let this mean be wrong by a factor of a thousand."""
    program = stated("E[x] == 1e-30", [0, 1], prior=[1, 1e-27])
    assert not judged(program, [0]).passed
    assert judged(program, [np.log(1e-3)]).passed


def test_a_direction_proves_only_what_is_true():
    found = [examine(stated(f"E[x] == {b}").centred, np.ones(1)) for b in (5.999, 6, 6.001)]
    assert [finding and finding.infeasible for finding in found] == [None, False, True]


def test_units_are_measured_in_full_when_the_glanced_rows_hold_no_mass():
    x = np.linspace(-40, 4, 120_000)
    program = stated(E(np.column_stack([x, x**2])) == [0, 1e-4], x)
    assert certify(program, Proposal(np.array([3e-12, -0.5]) / 1e-4, 0.0), 1e-9).passed
