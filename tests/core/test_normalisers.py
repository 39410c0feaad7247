"""One total, one for each group, or none; with or without caps; by both routes."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

from maxent.backends.pipeline import OutOfReachError, solve_program
from maxent.certify.gate import certify
from maxent.core.normalisers import FreeTotal, GroupTotals, Normaliser
from maxent.core.program import Program, Proposal, Targets
from maxent.features.dense import Dense
from maxent.features.groups import Coded
from maxent.features.rows import Chunk, LocalRows

ETA, TOTALS = np.array([0.8, -0.5, 0.3]), np.array([0.2, 0.3, 0.5])
KINDS = {"one": Normaliser(), "groups": GroupTotals(totals=TOTALS), "none": FreeTotal()}
every_kind = pytest.mark.parametrize("kind", KINDS)
both_routes = pytest.mark.parametrize("method", ["cvxpy", "newton"])
with_and_without_caps = pytest.mark.parametrize("caps", [(-np.inf, np.inf), (-1.0, 0.7)], ids=str)


def program(kind, caps, features, prior, lower, upper=None):
    groups = Coded(np.arange(len(features)) % 3) if kind == "groups" else None
    rows = LocalRows(Chunk(Dense(np.asarray(features, float)), np.log(prior), groups=groups))
    targets = Targets.of(np.array(lower, float), np.array(lower if upper is None else upper, float))
    return Program(rows, targets, replace(KINDS[kind], floor=caps[0], ceiling=caps[1]))


def planted(kind, caps, count):
    """Features, a prior, and the p that ETA gives, with each level found by bisection."""
    rng = np.random.default_rng(1)
    features, prior = rng.normal(2, 1, (count, 3)), rng.dirichlet(np.full(count, 9))

    def weights(own, level):
        return prior[own] * np.exp((features[own] @ ETA - level).clip(*caps))

    p = weights(slice(None), 0.0)
    for at, total in enumerate(KINDS[kind].totals):
        own = slice(at, None, len(KINDS[kind].totals))
        p[own] = weights(own, brentq(_excess, -30, 30, (weights, own, total), xtol=1e-15))
    return features, prior, p


def _excess(level, weights, own, total):
    return weights(own, level).sum() - total


@every_kind
@with_and_without_caps
@pytest.mark.parametrize(("method", "count"), [("cvxpy", 60), ("newton", 60), ("newton", 150_000)])
def test_a_planted_answer_is_found(kind, caps, method, count):
    features, prior, p = planted(kind, caps, count)
    found = solve_program(program(kind, caps, features, prior, p @ features), method, 1e-9)
    assert found.passed and not found.faces
    assert_allclose(found.eta, ETA, rtol=1e-7)
    assert_allclose(found.p, p, rtol=1e-7)
    if method == "cvxpy":
        assert_allclose(found.readout.eta, ETA, atol=2e-3)
        assert_allclose(found.readout.p, p, atol=1e-4)


@every_kind
@with_and_without_caps
@both_routes
def test_only_a_pressed_bound_has_a_multiplier(kind, caps, method):
    features, prior, p = planted(kind, caps, 60)
    features = np.column_stack([features, features[:, 0] ** 2])
    means = p @ features
    lower, upper = means - [0, np.inf, 0, 1], np.add(means, [np.inf, 0, 0, 1])
    found = solve_program(program(kind, caps, features, prior, lower, upper), method, 1e-9)
    assert_allclose(found.eta, [*ETA, 0], rtol=1e-7)


@every_kind
@with_and_without_caps
@both_routes
def test_a_repeated_feature_changes_nothing(kind, caps, method):
    features, prior, p = planted(kind, caps, 60)
    features = features[:, [0, 1, 2, 0]]
    found = solve_program(program(kind, caps, features, prior, p @ features), method, 1e-9)
    assert_allclose(found.eta, [*ETA, 0], rtol=1e-7)
    assert found.implied == (3,)


@every_kind
@with_and_without_caps
def test_the_gate_fails_a_wrong_multiplier_and_a_wrong_level(kind, caps):
    features, prior, p = planted(kind, caps, 60)
    found = solve_program(program(kind, caps, features, prior, p @ features), "newton", 1e-9)
    assert not certify(found.program, Proposal(found.eta + 1e-6, found.level), 1e-9).passed
    shifted = certify(found.program, Proposal(found.eta, found.level + 1e-6), 1e-9)
    assert shifted.passed == (
        kind != "none" and not found.program.normaliser.capped
    )  # it sets those


X, EVEN = np.arange(6.0)[:, None], np.full(6, 1 / 6)
NO_CAPS, CAPS = (-np.inf, np.inf), (np.log(0.5), np.log(2))
EDGES = [  # the least E[x] that can be had, and the only p that has it
    ("one", NO_CAPS, [1, 0, 0, 0, 0, 0]),
    ("one", CAPS, np.array([4, 4, 1, 1, 1, 1]) / 12),
    ("groups", NO_CAPS, [0.2, 0.3, 0.5, 0, 0, 0]),
    ("groups", CAPS, [0.2 - 1 / 12, 0.3 - 1 / 12, 1 / 3, 1 / 12, 1 / 12, 1 / 6]),
    ("none", NO_CAPS, [1 / 6, 0, 0, 0, 0, 0]),
    ("none", CAPS, np.array([2, 1, 1, 1, 1, 1]) / 12),
]


@both_routes
@pytest.mark.parametrize(("kind", "caps", "p"), EDGES)
def test_the_edge_is_reached_and_nothing_beyond_it(kind, caps, p, method):
    found = solve_program(program(kind, caps, X, EVEN, p @ X), method, 1e-9)
    assert_allclose(found.p, p, atol=1e-9)
    assert ((found.p == 0) == (np.array(p) == 0)).all()
    with pytest.raises(OutOfReachError):
        solve_program(program(kind, caps, X, EVEN, p @ X - 1e-6), method, 1e-9)


@both_routes
def test_without_a_total_a_target_may_lie_beyond_every_outcome(method):
    found = solve_program(program("none", NO_CAPS, np.ones((6, 1)), EVEN, [500]), method, 1e-9)
    assert_allclose(found.p, 500 / 6)


@both_routes
def test_a_feature_that_is_constant_in_each_group_is_idle_or_infeasible(method):
    feature = np.array([1.0, 2, 5] * 2)[:, None]
    found = solve_program(program("groups", NO_CAPS, feature, EVEN, [3.3]), method, 1e-9)
    assert_allclose(found.p, np.tile(TOTALS, 2) / 2)
    with pytest.raises(OutOfReachError):
        solve_program(program("groups", NO_CAPS, feature, EVEN, [3.4]), method, 1e-9)
