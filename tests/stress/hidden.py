"""Mass and switches that lie between the samples of an infinite support, in closed form."""

import math

from tests.stress.cases import Case, Figure, mean, mp, softmax, spread


def two_modes(rng):
    """A tilt of a mixture of normals is another. Two units wide, they sum as they integrate."""
    support = rng.choice(["Interval()", "Interval(0)", "Interval(0, {end})", "Integers(0)"])
    whole = support == "Integers(0)"
    unit = 2 if whole else spread(rng, 1e-2, 1e2)
    near, far = round(unit * rng.uniform(40, 100), 2), round(unit * spread(rng, 200, 5000), 2)
    widths = [spread(rng, unit, 3 * unit), spread(rng, unit if whole else unit / 5, 3 * unit)]
    if support == "Interval()":
        near, far = rng.choice([0, near]), rng.choice([-far, far])
    modes = list(zip([1, spread(rng, 1e-3, 1e3)], [near, far], widths, strict=True))
    text = " + ".join(f"{h} * exp(-((x - {at}) / {width})**2 / 2)" for h, at, width in modes)
    prior = rng.choice([repr(text), "lambda x: " + text.replace("exp", "np.exp")])
    eta = rng.choice([0, mp.mpf(rng.uniform(-3, 3)) / (far - near)])
    p = softmax(mp.log(h * width) + eta * at + (eta * width) ** 2 / 2 for h, at, width in modes)
    centre = mean(p, [at + eta * width**2 for _, at, width in modes])
    constraints = [f"E[x] == {float(centre)}"] if eta else []
    figures = [
        Figure("found.mean()", centre, 1e-8, mean(p, [abs(near), abs(far)]) + widths[0]),
        Figure(f"found.cdf({(near + far) / 2})", p[far < near], 1e-6),
    ]
    return Case(f"solve({support.format(end=2 * far)}, {constraints}, prior={prior})", figures)


def spike(rng):
    at, width = round(rng.uniform(0.1, 0.9), 4), spread(rng, 1e-5, 1e-3)
    height = spread(rng, 0.01 / width, 10 / width)
    text = f"1 + {height} * exp(-((x - {at}) / {width})**2 / 2)"
    prior = rng.choice([repr(text), "lambda x: " + text.replace("exp", "np.exp")])
    mass = height * width * math.sqrt(2 * math.pi)
    figures = [
        Figure("found.mean()", (0.5 + mass * at) / (1 + mass)),
        Figure("found.cdf(0.05)", 0.05 / (1 + mass)),
    ]
    return Case(f"solve(Interval(0, 1), prior={prior})", figures)


def band(rng):
    centre, width = rng.randint(-100, 100), spread(rng, 1, 30)
    at, half = round(centre + width * rng.uniform(-3, 3), 2), spread(rng, width / 1e4, width / 20)
    low, high = round(at - half, 9), round(at + half, 9)
    forms = [f"(x - {at})^2 < {half}^2", f"abs(x - {at}) < {half}", f"(x - {low})*(x - {high}) < 0"]
    moment = f"P[{rng.choice(forms)}]"
    below = mp.ncdf(low, centre, width)
    inside = mp.ncdf(high, centre, width) - below
    if rng.random() < 0.5:
        call = f"solve(Interval(), ['E[x] == {centre}', 'Std[x] == {width}'])"
        return Case(call, [Figure(f"found.expect({moment!r})", inside)])
    chance, prior = spread(rng, 1e-3, 0.5), f"-((x - {centre}) / {width})^2 / 2"
    figures = [
        Figure(f"found.cdf({low})", below * (1 - chance) / (1 - inside), 1e-6),
        Figure(f"found.cdf({high}) - found.cdf({low})", chance, 1e-6),
    ]
    return Case(f"solve(Interval(), '{moment} == {chance}', log_prior={prior!r})", figures)


def _bins(rng, whole, narrowest, spelling):
    """A planted exponential or geometric, raised or lowered on a few bins."""
    scale = spread(rng, 20, 1000)
    width = spread(rng, narrowest * scale, 0.1 * scale)
    start = round(rng.uniform(0.1, 2) * scale, 1)
    if whole:
        width, start = math.ceil(rng.choice([narrowest * scale, width])), round(start)
    edges = [round(start + k * width, 9) for k in range(rng.randint(2, 4))]
    etas = [rng.uniform(-0.7, 1.5) for _ in edges[1:]]
    # Beyond any point lies the same distribution again, with this mean.
    excess = 1 / mp.expm1(1 / mp.mpf(scale)) if whole else scale
    tails = [mp.exp(-mp.mpf(at) / scale) for at in edges]
    masses, total, moment = [], 1, excess
    for k, eta in enumerate(etas):
        masses.append(mp.exp(eta) * (tails[k] - tails[k + 1]))
        first = tails[k] * (edges[k] + excess) - tails[k + 1] * (edges[k + 1] + excess)
        total += mp.expm1(eta) * (tails[k] - tails[k + 1])
        moment += mp.expm1(eta) * first
    constraints = [f"'E[x] == {float(moment / total)}'"] + [
        f"P({spelling.format(low=edges[k], high=edges[k + 1])}) == {float(mass / total)}"
        for k, mass in enumerate(masses)
    ]
    figures = [
        Figure("found.eta_values", [-1 / scale, *etas], 1e-6, [1 / scale] + [1] * len(etas)),
        Figure(f"found.sf({edges[-1] - whole})", tails[-1] / total),
    ]
    support = "Integers(0)" if whole else "Interval(0)"
    return Case(f"solve({support}, [{', '.join(constraints)}])", figures)


def traceable_bins(rng):
    spellings = [
        "'{low} <= x < {high}'",
        "lambda x: (x >= {low}) & (x < {high})",
        "lambda x: np.logical_and(x >= {low}, x < {high})",
    ]
    return _bins(rng, rng.random() < 0.4, 1e-4, rng.choice(spellings))


def opaque_bins(rng):
    """These can only be sampled, so each holds at least 1e-3 of the mass."""
    return _bins(rng, rng.random() < 0.4, 0.02, "np.vectorize(lambda x: {low} <= x < {high})")


def underflow(rng):
    """The answer lies where the prior, as a float, is 0."""
    size, shape = spread(rng, 50, 400), rng.randint(1, 5)
    support, moment, target, prior, centre, variance = rng.choice(
        [
            ("Interval()", "x", size, "norm.pdf", size, 1),
            ("Interval()", "x", -size * shape, f"norm(1, {shape}).pdf", -size * shape, shape**2),
            ("Interval()", "x^2", 5 * size, "norm.pdf", 0, 5 * size),
            ("Interval(0)", "x", 5 * size, f"gamma({shape}).pdf", 5 * size, 25 * size**2 / shape),
            ("Integers(0)", "x", 3 * size, f"poisson({shape}).pmf", 3 * size, 3 * size),
            ("Integers(1)", "x", size, f"geom({shape / 8 + 0.25}).pmf", size, size * (size - 1)),
        ]
    )
    figures = [
        Figure("found.mean()", centre, 1e-8, math.sqrt(variance)),
        Figure("found.var()", variance),
    ]
    return Case(f"solve({support}, 'E[{moment}] == {target}', prior=stats.{prior})", figures)


def capped(rng):
    """A bounded feature cannot stop the mass from spreading, however far away its cap is."""
    target = spread(rng, 1, 1e3)
    cap = spread(rng, 3 * target, 1e6 * target)
    support = rng.choice(["Interval(0)", "Integers(0)", "Interval()"])
    x = rng.choice(["abs(x)", "x**2"]) if support == "Interval()" else "x"
    features = [
        f"'min({x}, {cap})'",
        f"'{cap} * tanh({x} / {cap})'",
        f"lambda x: np.minimum({x}, {cap})",
    ]
    return Case(f"solve({support}, E({rng.choice(features)}) == {target})", verdict="unbounded")


def kink(rng):
    """The counterpart of a cap: this minimum does grow, so the prior is proper."""
    at = spread(rng, 0.5, 1000)
    call = f"solve(Interval(), log_prior='-min(x^2, (x - {at})^2) / 2')"
    return Case(call, [Figure("found.mean()", at / 2), Figure(f"found.cdf({at / 2})", 0.5)])


KINDS = {
    two_modes: 4,
    spike: 2,
    band: 3,
    traceable_bins: 3,
    opaque_bins: 1,
    underflow: 3,
    capped: 2,
    kink: 1,
}
