"""Problems in which a standard deviation, or 1, is a huge unit for the stated quantity."""

import math

import numpy as np

from tests.stress.cases import Case, Figure, mean, method, mp, softmax, spread


def _optimality(columns, targets, log_prior=0.0):
    """Meeting the targets in exponential form proves that an answer is the optimum."""

    def fault(found):
        if not abs(found.p.sum() - 1) <= 1e-9:
            return "p does not sum to 1"
        p = found.p.tolist()
        for column, target in zip(columns, targets, strict=True):
            gaps = [mp.mpf(value) - target for value in column]
            unit = mean(p, map(abs, gaps))
            if not unit or not abs(mean(p, gaps)) <= 1.01e-9 * unit + 2e-15 * abs(target):
                return "a target is missed"
        terms = np.array(columns, dtype=float).T * found.eta_values
        logs = log_prior + terms.sum(axis=1) - found.log_partition
        floor = math.log(1e-290)
        errors = logs.clip(floor) - np.log(found.p.clip(1e-290))
        if not (abs(errors) <= 1e-7 + 1e-14 * abs(terms).sum(axis=1)).all():
            return "eta does not give p"
        return None

    return fault


def outlier(rng):
    x = rng.sample(range(-20, 40), rng.randint(3, 12))
    target = round(min(x) + rng.uniform(0.1, 0.9) * (max(x) - min(x)), 3)
    if abs(target - np.mean(x)) < 0.05:  # here the outlier's mass hangs on the last digits
        return None
    x.insert(rng.randrange(len(x)), rng.choice([-1, 1]) * spread(rng, 1e6, 1e60))
    return Case(f"solve({x}, 'E[x] == {target}', {method(rng)})", fault=_optimality([x], [target]))


def fast_growth(rng):
    growths = {"exp(x)": mp.exp, "2^x": lambda x: 2**x, "x^10": lambda x: x**10}
    text, grow = rng.choice(list(growths.items()))
    x, centre = range(rng.randint(30, 120)), round(rng.uniform(0.5, 4), 2)
    target = float(grow(math.ceil(centre)) * spread(rng, 2, 1e4))
    call = f"solve({x}, ['E[x] == {centre}', 'E[{text}] == {target}'], {method(rng)})"
    return Case(call, fault=_optimality([x, [grow(value) for value in x]], [centre, target]))


def rare_condition(rng):
    cut = rng.randint(10, 60)
    x = range(cut + rng.randint(5, 15))
    priors = {"-lgamma(x + 1)": lambda x: -math.lgamma(x + 1), "-x^2/20": lambda x: -(x**2) / 20}
    text, prior = rng.choice(list(priors.items()))
    target = round(rng.uniform(cut + 1.2, x[-1] - 0.2), 2)
    call = f"solve({x}, 'E[x | x > {cut}] == {target}', log_prior={text!r}, {method(rng)})"
    # The miss and its unit both carry P[x > cut], so this judges the conditional mean itself.
    column = [(value - target) * (value > cut) for value in x]
    return Case(call, fault=_optimality([column], [0], np.array([prior(value) for value in x])))


def cold_gas(rng):
    n = range(1, rng.randint(4, 25))
    gap = spread(rng, 1e-3, 1e3)
    energy = [gap * level for level in rng.choice([[1 - 1 / k**2 for k in n], [k - 1 for k in n]])]
    prior, eta = [2 * k**2 for k in n], -rng.uniform(3, 385) / energy[1]
    p = softmax(mp.log(h) + mp.mpf(eta) * e for h, e in zip(prior, energy, strict=True))
    target = float(mean(p, energy))
    call = f"solve({energy}, 'E[x] == {target}', prior={prior}, {method(rng)})"
    fault = _optimality([energy], [target], np.log(prior))
    return Case(call, [Figure("found.eta_values", [eta], 1e-8)], fault=fault)


def tiny_tail(rng):
    x = range(rng.randint(8, 40))
    cut, chance = rng.randint(4, x[-2]), spread(rng, 1e-170, 1e-6)
    centre = round(rng.uniform(0.5, cut - 0.5), 2)
    sense = rng.choice(["==", "<="]) if chance < 1e-60 else "=="  # so small a cap always binds
    call = f"solve({x}, ['E[x] == {centre}', 'P[x > {cut}] {sense} {chance}'], {method(rng)})"
    return Case(call, fault=_optimality([x, [int(value > cut) for value in x]], [centre, chance]))


def cold_ladder(rng):
    target = spread(rng, 1e-170, 1e-2)
    geometric = ("", mp.log(target) - mp.log1p(target), target / (1 + target))
    poisson = (", log_prior='-lgamma(x + 1)'", mp.log(target), -mp.expm1(-target))
    prior, eta, excited = rng.choice([geometric, poisson])
    figures = [
        Figure("found.eta_values", [eta], 1e-8, [1]),
        Figure("found.mean()", target, 1e-8),
        Figure("found.sf(0)", excited, 1e-8),
    ]
    return Case(f"solve(Integers(0), 'E[x] == {target}'{prior})", figures)


def endless_tiny_tail(rng):
    cut, chance = round(rng.uniform(1, 25), 2), spread(rng, 1e-170, 1e-3)
    normal = ("Interval()", "-x^2/2", mp.ncdf(-cut))
    exponential = ("Interval(0)", "-x", mp.exp(-cut))
    geometric = ("Integers(0)", "-x", mp.exp(-math.floor(cut) - 1))
    support, prior, before = rng.choice([normal, exponential, geometric])
    eta = mp.log(chance / (1 - mp.mpf(chance)) * (1 - before) / before)
    figures = [
        Figure("found.eta_values", [eta], 1e-8, [1]),
        Figure(f"found.sf({cut})", chance, 1e-8),
    ]
    return Case(f"solve({support}, 'P[x > {cut}] == {chance}', log_prior={prior!r})", figures)


def endless_rare_condition(rng):
    cut, excess = rng.randint(10, 200), round(rng.uniform(0.2, 5), 2)
    support, start, rate = rng.choice(
        [("Interval(0)", cut, 1 / excess), ("Integers(0)", cut + 1, math.log1p(1 / excess))]
    )
    moment, target = f"E[x | x > {cut}]", round(start + excess, 2)
    figures = [
        Figure("found.eta_values", [1 - rate], 1e-8, [rate]),
        Figure(f"found.expect({moment!r})", target, 1e-8, excess),
        Figure(f"found.sf({cut + 2}) / found.sf({cut})", math.exp(-2 * rate)),
    ]
    return Case(f"solve({support}, '{moment} == {target}', log_prior='-x')", figures)


def endless_fast_growth(rng):
    """exp(x) has a gamma distribution."""
    shape, rate = spread(rng, 0.3, 8), spread(rng, 1e-12, 1e12)
    centre = float(mp.digamma(shape) - mp.log(rate))
    call = f"solve(Interval(), ['E[x] == {centre}', 'E[exp(x)] == {shape / rate}'])"
    figures = [
        Figure("found.eta_values", [shape, -rate]),
        Figure("found.expect('exp(x)')", shape / rate, 1e-8),
    ]
    return Case(call, figures)


KINDS = {
    outlier: 3,
    fast_growth: 3,
    rare_condition: 3,
    cold_gas: 3,
    tiny_tail: 2,
    cold_ladder: 1.5,
    endless_tiny_tail: 1,
    endless_rare_condition: 1,
    endless_fast_growth: 0.5,
}
