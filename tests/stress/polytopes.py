"""Random polytopes, with targets often badly scaled or on the edge, judged in exact arithmetic."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

import maxent
from tests.stress.cases import IMPORTS, evaluate
from tests.stress.exact import possible_outcomes

PLACES = ("inside", "on a face", "just inside", "just outside", "anywhere")


@dataclass
class Case:
    features: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    prior: np.ndarray
    ratio_bounds: tuple | None
    method: str
    place: str

    def truth(self, kept=slice(None)):
        return possible_outcomes(
            self.features[:, kept],
            self.lower[kept],
            self.upper[kept],
            self.prior,
            self.ratio_bounds,
        )

    def call(self):
        ends = f"{self.lower.tolist()}, {self.upper.tolist()}"
        constraint = f"E(np.array({self.features.tolist()})).between({ends})"
        caps = self.ratio_bounds and tuple(map(float, self.ratio_bounds))
        options = f"prior={self.prior.tolist()}, ratio_bounds={caps}, method='{self.method}'"
        return f"solve(range({len(self.prior)}), {constraint}, {options})"

    def script(self):
        possible = self.truth()
        truth = "none" if possible is None else np.flatnonzero(possible).tolist()
        title = f"# {self.place}; the possible outcomes are {truth}"
        return f"{IMPORTS}\n\n{title}\nfound = {self.call()}\nprint(repr(found))"


def _features(rng, count, width):
    """Whole numbers, so that a target can lie exactly on a face."""
    x = rng.integers(-9, 10, count)
    makers = (
        lambda j: rng.integers(-50, 51, count),
        lambda j: rng.random(count) < rng.uniform(0.1, 0.6),
        lambda j: x ** (j + 1),
        lambda j: np.round(np.exp(rng.normal(3, 2.5, count)).clip(0, 1e6)),
    )
    shared = rng.integers(len(makers) + 2)
    kinds = [shared if shared < len(makers) else rng.integers(len(makers)) for _ in range(width)]
    features = np.column_stack([makers[kind](j) for j, kind in enumerate(kinds)]).astype(float)
    if width > 1 and rng.random() < 0.2:
        features[:, -1] = features[:, :-1] @ rng.integers(-2, 3, width - 1)
    return features


def _dyadic(rng, chosen):
    return (rng.multinomial(256 - chosen.sum(), chosen / chosen.sum()) + chosen) / 256


def make_case(seed):
    rng = np.random.default_rng(seed)
    capped = rng.random() < 0.12
    count, width = rng.integers(2, 9 if capped else 31), rng.integers(1, 7)
    features = _features(rng, count, width)
    prior = np.exp(rng.normal(size=count) * rng.choice([0, 1, 1, 10, 100])).clip(1e-300, 1e300)
    prior[1:][rng.random(count - 1) < rng.choice([0, 0, 0.2])] = 0
    place, ratio_bounds, allowed = rng.choice(PLACES), None, prior > 0
    direction = rng.integers(-2, 3, width) * (rng.random(width) < 0.7)
    scores = np.where(allowed, features @ direction, -np.inf)
    centre, edge = _dyadic(rng, allowed), _dyadic(rng, scores == scores.max())
    if capped:
        prior = centre
        ratio_bounds = (rng.choice([0, 0.25, 0.75]), rng.choice([1.25, 2, 4, np.inf]))
        edge = ratio_bounds[0] * prior
        for at in np.argsort(-scores)[: allowed.sum()]:
            edge[at] += min(1 - edge.sum(), (ratio_bounds[1] - ratio_bounds[0]) * prior[at])
    step = 2.0 ** -rng.integers(17, 24)  # from 1e-5 to 1e-7
    share = {"inside": 0.5, "on a face": 0, "just inside": step, "just outside": -step}
    targets = (edge + share.get(place, rng.integers(-64, 256) / 256) * (centre - edge)) @ features
    if place == "anywhere":
        targets += rng.integers(-8, 9, width) / 8 * (rng.random(width) < 0.3)
    if rng.random() < 0.6:
        offsets = rng.integers(-4096, 4097, width) * (rng.random(width) < 0.5)
        scales = 2.0 ** rng.integers(-40, 41, width)
        features, targets = (features + offsets) * scales, (targets + offsets) * scales
    sense = rng.integers(5, size=width) * (rng.random() < 0.5)
    room = np.ptp(features, axis=0) / 8
    lower = np.select([sense == 1, sense == 3], [-np.inf, targets - room], targets)
    upper = np.select([sense == 2, sense == 4], [np.inf, targets + room], targets)
    method = rng.choice(["auto", "newton"])
    return Case(features, lower, upper, prior, ratio_bounds, method, place)


def _falls_short(p, column, bound):
    """Whether the mean is below the bound by more than tol * E|phi - b| and roundings of b."""
    if np.isinf(bound):
        return bound > 0
    gaps = [q * (Fraction(value) - Fraction(bound)) for q, value in zip(p, column, strict=True)]
    return -sum(gaps) > 1.01e-9 * sum(map(abs, gaps)) + 2e-15 * abs(bound) + 1e-300


def _fault_in_answer(case, solution, possible):
    """Feasibility, slackness and the exponential form together prove optimality."""
    p = [Fraction(value) for value in solution.p]
    eta = (solution.boundary.finite_eta if solution.boundary else solution.eta).to_numpy()
    if abs(sum(p) - 1) > 1e-9:
        return "p does not sum to 1"
    for column, low, high, weight in zip(case.features.T, case.lower, case.upper, eta, strict=True):
        low, high = (high if weight < 0 else low), (low if weight > 0 else high)
        if _falls_short(p, column, low) or _falls_short(p, -column, -high):
            return "a target is missed, or a slack constraint has a multiplier"
    kept = solution.p > 1e-290
    centred = case.features[kept] - case.features[np.argmax(solution.p)]
    logs = np.log(solution.p[kept]) - np.log(case.prior[kept])
    if case.ratio_bounds is not None:
        scores = case.features[kept] @ eta - solution.log_partition
        with np.errstate(divide="ignore"):
            errors = logs - scores.clip(*np.log(case.ratio_bounds))
        right = abs(errors).max() <= 1e-9 + 1e-14 * (abs(case.features) @ abs(eta)).max()
        return None if right else "eta does not give p"
    # Differences between outcomes are free of the rounding that offsets put into log_partition.
    if not np.ptp(logs - centred @ eta) <= 1e-7 + 1e-13 * (abs(centred) @ abs(eta)).max():
        return "p is not of exponential form"
    features = case.features[possible]
    rebuilt = np.log(case.prior[possible]) + features @ eta - solution.log_partition
    errors = rebuilt.clip(np.log(1e-290)) - np.log(solution.p[possible].clip(1e-290))
    right = abs(errors).max() <= 1e-8 + 1e-14 * (abs(features) @ abs(eta)).max()
    return None if right else "eta and log_partition do not give p"


def judge(seed):
    """The verdict, if it is right; otherwise what went wrong, in capitals."""
    case = make_case(seed)
    possible = case.truth()
    try:
        solution = evaluate(case.call())
    except maxent.InfeasibleError as error:
        conflict = error.conflict
        if possible is not None:
            return "WRONG VERDICT: feasible"
        smaller = ([other for other in conflict if other != at] for at in conflict)
        if case.truth(conflict) is not None or any(case.truth(s) is None for s in smaller):
            return "WRONG CONFLICT"
        return "infeasible"
    except maxent.ConvergenceError:
        return "gave up"
    except Exception as error:
        return f"CRASH: {type(error).__name__}"
    if possible is None:
        return "WRONG VERDICT: infeasible"
    status = "optimal" if possible.sum() == (case.prior > 0).sum() else "boundary"
    if solution.status != status or solution.p[~possible].any():
        return f"WRONG VERDICT: {status}"
    if solution.boundary and solution.boundary.emptied != (case.prior > 0).sum() - possible.sum():
        return "WRONG FACE"
    fault = _fault_in_answer(case, solution, possible)
    return f"WRONG ANSWER: {fault}" if fault else status
