"""Random problems, many badly scaled or on the edge, judged in exact arithmetic.

The long run: python -m tests.stress 20000
"""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

import maxent
from tests.exact import possible_outcomes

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

    def solve(self):
        constraint = maxent.E(self.features).between(self.lower, self.upper)
        options = {"prior": self.prior, "ratio_bounds": self.ratio_bounds, "method": self.method}
        return maxent.solve(range(len(self.prior)), constraint, **options)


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


def _fault_in_answer(case, solution):
    """Feasibility, slackness and the exponential form together prove optimality."""
    p = [Fraction(value) for value in solution.p]
    eta = (solution.boundary.finite_eta if solution.boundary else solution.eta).to_numpy()
    if abs(sum(p) - 1) > 1e-9:
        return "p does not sum to 1"
    for column, low, high, weight in zip(case.features.T, case.lower, case.upper, eta, strict=True):
        mean = sum(share * Fraction(value) for share, value in zip(p, column, strict=True)) / sum(p)
        spread = np.sqrt(solution.p @ (column - float(mean)) ** 2)
        slack = 1.01e-9 * spread + 2e-15 * abs(float(mean)) + 1e-300
        low, high = (high if weight < 0 else low), (low if weight > 0 else high)
        if not low - slack <= mean <= high + slack or np.inf in (low, -high):
            return "a target is missed, or a slack constraint has a multiplier"
    kept = solution.p > 1e-290
    centred = case.features[kept] - case.features[np.argmax(solution.p)]
    logs = np.log(solution.p[kept]) - np.log(case.prior[kept])
    if case.ratio_bounds is not None:
        scores = case.features[kept] @ eta - solution.log_partition
        with np.errstate(divide="ignore"):
            errors = logs - scores.clip(*np.log(case.ratio_bounds))
        wrong = abs(errors).max() > 1e-9 + 1e-14 * (abs(case.features) @ abs(eta)).max()
    else:
        wrong = np.ptp(logs - centred @ eta) > 1e-7 + 1e-13 * (abs(centred) @ abs(eta)).max()
    return "p is not of exponential form" if wrong else None


def judge(seed):
    """The verdict, if it is right; otherwise what went wrong, in capitals."""
    case = make_case(seed)
    possible = case.truth()
    try:
        solution = case.solve()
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
        return f"CRASH: {error!r}"
    if possible is None:
        return "WRONG VERDICT: infeasible"
    status = "optimal" if possible.sum() == (case.prior > 0).sum() else "boundary"
    if solution.status != status or solution.p[~possible].any():
        return f"WRONG VERDICT: {status}"
    if solution.boundary and solution.boundary.emptied != (case.prior > 0).sum() - possible.sum():
        return "WRONG FACE"
    fault = _fault_in_answer(case, solution)
    return f"WRONG ANSWER: {fault}" if fault else status


def main(count, first=0):
    seeds = range(first, first + count)
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(judge, seeds, chunksize=25))
    for result, times in Counter(results).most_common():
        examples = [seed for seed, found in zip(seeds, results, strict=True) if found == result]
        fine = result in ("optimal", "boundary", "infeasible")
        print(f"{times:7,}  {result}  {'' if fine else examples[:12]}")
    return any(result[0].isupper() for result in results) or results.count("gave up") > count / 1e3


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
