import itertools
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import maxent
from maxent import margin, solve
from maxent.api.solution import answer_of
from maxent.backends.factored.backend import FactoredBackend
from maxent.core.junction import JunctionTree
from tests.stress.factored import check, unlisted

BONDS = np.linspace(-0.8, 0.9, 79)


def spins(count):
    return {f"s{i}": [-1, 1] for i in range(count)}


def bonds(values):
    return [f"E[s{i} * s{i + 1}] == {float(c)!r}" for i, c in enumerate(values)]


def pairs(count):
    return [f"s{i}*s{j}" for i, j in itertools.combinations(range(count), 2)]


@pytest.fixture(scope="module")
def chain():
    return solve(spins(80), bonds(BONDS))


@pytest.mark.parametrize("way", ["tree", "tiles"])
def test_random_factor_graphs_agree_with_enumeration(way):
    assert {check(seed, way) for seed in range(40)} == {"optimal", "boundary", "infeasible"}


def test_a_chain_in_closed_form(chain):
    assert chain.eta_values == pytest.approx(np.arctanh(BONDS), abs=1e-9)
    assert chain.entropy == pytest.approx(
        np.log(2) + stats.bernoulli((1 + BONDS) / 2).entropy().sum()
    )
    assert np.asarray(chain.covariance) == pytest.approx(np.diag(1 - BONDS**2), abs=1e-9)
    assert chain.expect("s60 * s79") == pytest.approx(BONDS[60:].prod())
    assert chain.expect("E[s79 | s70 == -1]") == pytest.approx(-BONDS[70:].prod())
    assert chain.expect(lambda d: d.s3 * d.s5) == pytest.approx(BONDS[3] * BONDS[4])
    assert chain.pmf([1] * 80) == pytest.approx(np.prod((1 + BONDS) / 2) / 2, rel=1e-8, abs=0)
    assert chain.pmf([0] + [1] * 79) == 0
    assert chain.cdf([-1] * 80) == pytest.approx(chain.pmf([-1] * 80), rel=1e-9, abs=0)
    assert chain.marginal(["s79", "s77"])[1, -1] == pytest.approx((1 - BONDS[77:].prod()) / 4)
    assert chain.sensitivity("s3 * s5").to_numpy()[2:6] == pytest.approx([0, BONDS[4], BONDS[3], 0])


def test_the_variance_of_a_long_sum(chain):
    exact = [[BONDS[min(i, j) : max(i, j)].prod() for i in range(80)] for j in range(80)]
    assert np.asarray(chain.cov()) == pytest.approx(np.array(exact), abs=1e-9)
    assert chain.expect(f"Var[{'+'.join(spins(80))}]") == pytest.approx(np.sum(exact))


def test_any_of_many_rare_events_keeps_its_digits():
    names = [f"s{i}" for i in range(70)]
    found = solve(dict.fromkeys(names, (0, 1)), log_prior=f"-50*({'+'.join(names)})")
    assert found.expect(" or ".join(names)) == pytest.approx(70 * np.exp(-50), rel=1e-9, abs=0)


def test_draws_follow_the_answer(chain):
    draws = chain.rvs(20_000, random_state=0)
    counts = draws.groupby(["s70", "s74", "s79"]).size()
    assert stats.chisquare(counts, chain.marginal(["s70", "s74", "s79"]) * 20_000).pvalue > 1e-3


def test_one_constraint_on_a_lattice_whatever_the_order_of_its_names():
    side, coupling = 8, 0.3
    lines = np.array(list(itertools.product([-1, 1], repeat=side)))
    own = np.exp(coupling * (lines[:, 1:] * lines[:, :-1]).sum(axis=1))
    step = np.exp(coupling * lines @ lines.T) * own
    exact = np.log(own @ np.linalg.matrix_power(step, side - 1) @ np.ones(len(own)))
    labels = np.random.default_rng(0).permutation(side**2).reshape(side, side)
    edges = [pair for row in (*labels, *labels.T) for pair in itertools.pairwise(row)]
    energy = "+".join(f"s{a}*s{b}" for a, b in edges)
    start = solve(spins(side**2), log_prior=f"{coupling}*({energy})")
    assert start.log_partition == pytest.approx(exact)
    found = solve(spins(side**2), f"E[{energy}] == {start.expect(energy)!r}")
    assert found.eta_values == pytest.approx([coupling])


def test_a_population_from_tables_with_structural_zeros():
    generator, levels = np.random.default_rng(0), list("abcde")
    steps = generator.dirichlet(np.ones(5), (40, 5)) * (1 - np.eye(5))
    steps, share, margins = steps / steps.sum(axis=2, keepdims=True), np.full(5, 0.2), []
    for i, step in enumerate(steps):
        table = pd.DataFrame(share[:, None] * step, levels, levels)
        margins.append(margin((f"v{i + 1}", f"v{i}"), table.T))
        share = share @ step
    found = solve({f"v{i}": levels for i in range(41)}, margins)
    exact = 0.2 * steps[0] @ steps[1] @ steps[2]
    assert found.status == "boundary"
    assert found.marginal(["v0", "v3"]).to_numpy() == pytest.approx(exact.ravel())
    people = found.rvs(2000, random_state=0).to_numpy()
    assert (people[:, 1:] != people[:, :-1]).all()


def test_cvxpy_finds_the_couplings_from_the_tables():
    raw = solve(spins(80), bonds(BONDS), method="cvxpy").cvxpy
    assert raw.eta.to_numpy() == pytest.approx(np.arctanh(BONDS), abs=1e-3)
    exact = np.log(2) + np.log(2 * np.cosh(np.arctanh(BONDS))).sum()
    assert raw.log_partition == pytest.approx(exact, rel=1e-4) and raw.form_error < 1e-3


def test_a_frustrated_triangle():
    with pytest.raises(maxent.InfeasibleError, match="at least 0") as caught:
        solve(spins(80), [*bonds([-0.5] * 79), "E[s10 * s12] == -0.5"])
    assert caught.value.conflict == [10, 11, 79]
    assert caught.value.ranges["least"].tolist() == pytest.approx([0, 0, 0])
    edge = solve(spins(80), [*bonds([-0.5] * 79), "E[s10 * s12] == 0"])
    assert edge.status == "boundary" and edge.expect("s10 == s11 and s11 == s12") == 0
    assert edge.boundary.emptied / 2**80 == pytest.approx(1 / 4)


def test_bounds_on_a_chain(chain):
    a, b = BONDS[70:72]
    assert chain.problem.bounds("s70 * s72") == pytest.approx((a + b - 1, a * b, 1 - abs(a - b)))


def test_raw_moments_far_from_zero_beside_many_variables():
    wanted = ["E[y] == 2010", "E[y^2] == 4040125", "E[y^3] == 8120751760"]
    alone = solve({"y": range(1990, 2030)}, wanted)
    found = solve({"y": range(1990, 2030), **spins(70)}, wanted)
    assert found.marginal("y").to_numpy() == pytest.approx(alone.p, rel=1e-7)
    assert np.asarray(found.covariance) == pytest.approx(np.asarray(alone.covariance), rel=1e-6)


def test_a_fit_and_its_likelihood_ratio(chain):
    data, features = chain.rvs(2000, random_state=1), [f"s{i}*s{i + 1}" for i in range(79)]
    large, small = (maxent.fit(data, own, support=spins(80)) for own in (features, features[1:]))
    means = (data.to_numpy()[:, 1:] * data.to_numpy()[:, :-1]).mean(axis=0)
    assert large.eta.to_numpy() == pytest.approx(np.arctanh(means))
    gain = np.log(2) - stats.bernoulli((1 + means[0]) / 2).entropy()
    assert large.likelihood_ratio(small).statistic == pytest.approx(2 * 2000 * gain)


def test_every_pair_of_21_spins():
    n, field, coupling = 21, -0.1, 0.03
    total = 2.0 * np.arange(n + 1) - n
    logs = np.log(special.comb(n, np.arange(n + 1))) + field * total + coupling * (total**2 - n) / 2
    p = special.softmax(logs)
    wanted = [f"E[{s}] == {float(p @ total / n)!r}" for s in spins(n)]
    wanted += [f"E[{f}] == {float(p @ (total**2 - n) / (n * (n - 1)))!r}" for f in pairs(n)]
    found = unlisted(spins(n), wanted, "tiles")
    assert found.eta_values == pytest.approx([field] * n + [coupling] * 210, rel=1e-6)
    assert found.log_partition == pytest.approx(special.logsumexp(logs))
    ups = (found.rvs(20_000, random_state=0) == 1).sum(axis=1)
    assert np.bincount(ups, minlength=n + 1) / 20_000 == pytest.approx(p, abs=0.008)


@pytest.mark.parametrize("features", [pairs(17)[:16], pairs(17)], ids=["star", "dense"])
def test_listing_and_not_listing_give_the_same(features):
    targets = np.random.default_rng(0).uniform(-0.05, 0.1, len(features))
    wanted = [f"E[{f}] == {b!r}" for f, b in zip(features, targets.tolist(), strict=True)]
    found = solve(spins(17), wanted, prior="2 + s3*s4")
    assert isinstance(answer_of(found).backend, FactoredBackend)
    listed = solve(found.to_frame().iloc[:, :17], wanted, prior="2 + s3*s4")
    assert found.p == pytest.approx(listed.p, rel=1e-7) and found.ess == pytest.approx(listed.ess)
    wide = f"P[{'+'.join(spins(17))} > 3]"
    assert found.expect(wide) == pytest.approx(listed.expect(wide))
    slopes = listed.sensitivity("s5*s9").to_numpy()
    assert found.sensitivity("s5*s9").to_numpy() == pytest.approx(slopes, abs=1e-7)
    assert found.problem.to_cvxpy().variables()[0].size == 2**17


@pytest.mark.parametrize(
    ("constraints", "options", "message"),
    [
        ([f"E[{f}] == 0.1" for f in pairs(40)], {}, r"tie 40 variables together \(s0, s1.*10\^12"),
        ([f"P[{'+'.join(spins(80))} > 0] == 0.1"], {}, r"tie 80 variables.*10\^24 cells"),
        ([maxent.E(lambda d: d.sum(axis=1)) == 1], {}, "Write it as an expression"),
        (["E[s1*t2] == 0"], {}, "no variable 't2'"),
        (["E[log(s1)] == 0"], {}, "is nan at s1 = -1"),
        (["P[s1*s2] == 0"], {}, "not a condition"),
        (["E[s1 | s2 > 1] == 0"], {}, "no outcome has s2 > 1"),
        ([], {"prior": "s1*s2"}, "not negative"),
        ([], {"prior": "(s1 < s2) * (s2 < s3)"}, "zero everywhere"),
        ([], {"within": "s1"}, "within needs the outcomes listed"),
    ],
)
def test_refusals(constraints, options, message):
    with pytest.raises(maxent.ProblemError, match=message):
        solve(spins(80), constraints, **options)


def test_questions_that_are_too_wide_are_refused(chain):
    with pytest.raises(maxent.ProblemError, match="Estimate it from rvs"):
        chain.expect(f"{'+'.join(spins(80))} > 0")
    with pytest.raises(maxent.ProblemError, match="too many to list"):
        chain.to_frame()


def test_the_gate_does_not_share_a_fault_in_the_solvers_sums():
    honest = JunctionTree.marginals
    with (
        mock.patch.object(JunctionTree, "marginals", lambda *own: honest(*own) * (1 + 1e-6)),
        pytest.raises(maxent.ConvergenceError),
    ):
        solve(spins(80), bonds(BONDS))


def test_the_picture_has_the_couplings(chain):
    heights = chain.plot().axes[0].lines[0].get_ydata()
    assert heights[12::26] == pytest.approx(np.arctanh(BONDS))


@pytest.mark.parametrize("count", [3, 7], ids=["one table", "multiplied out"])
def test_large_offsets_do_not_cancel(count):
    names = [f"t{i}" for i in range(count)]
    gap = f"({' + '.join(names[1:])} - {count - 1}*t0)"
    near, far = (
        solve(
            dict.fromkeys(names, range(at, at + 4)) | spins(70),
            f"E[{gap}^2] == 2",
            log_prior=f"{gap}^2/99",
        )
        for at in (0, 1_700_000_000)
    )
    assert far.eta_values == pytest.approx(near.eta_values)
    for question in (
        f"E[{gap}^2]",
        f"Var[{' + '.join(names)}]",
        "E[t1 - t0]",
        "Kurt[t0 + t1 + s0]",
    ):
        assert far.expect(question) == pytest.approx(near.expect(question), abs=1e-9)


def test_terms_that_cancel_far_from_the_middle_are_refused():
    names = [f"t{i}" for i in range(7)]
    support = dict.fromkeys(names, (-1, 0, 1, 10**9, 10**9 + 1)) | spins(70)
    gap, prior = f"({' + '.join(names[1:])} - 6*t0)", " * ".join(f"({t} > 1)" for t in names)
    with pytest.raises(maxent.ConvergenceError):
        solve(support, f"E[{gap}^2] == 2", prior=prior)


def test_a_condition_too_rare_for_floating_point_is_refused():
    found = solve(spins(320), bonds([0.9] * 319))
    for count in (249, 319):
        turns = " and ".join(f"s{i} == {(-1) ** i}" for i in range(1, count))
        with pytest.raises(maxent.ConvergenceError, match="too rare"):
            found.expect(f"E[s0 | {turns}]")


@pytest.mark.parametrize(
    ("constraint", "options"),
    [
        ("E[(a + b - c)^2] == 0", {}),
        ("E[log(a)] == 0.5", {"prior": "a"}),
        ("E[a] == 1", {"prior": "(a - 3)*(b - 3)"}),
        ("E[b] == 1", {"log_prior": "(b + c + 1)*log(a)"}),
    ],
)
def test_what_listing_takes_is_taken(constraint, options):
    few = dict.fromkeys("abc", range(3))
    found, listed = (solve(own, constraint, **options) for own in (few | spins(70), few))
    assert found.status == listed.status
    assert found.marginal(list(few)).to_numpy() == pytest.approx(listed.p, abs=1e-9)
