"""Products that are too large to list."""

import itertools
import warnings
from functools import partial

import numpy as np
import pandas as pd

import maxent
from benchmarks.race import peak_bytes, races, timed
from maxent.backends.listed.memory import MemoryBackend
from maxent.backends.statement import Statement


def spins(count):
    return {f"s{i}": [-1, 1] for i in range(count)}


def chains():
    times = {}
    for count in (100, 1000, 10_000):
        generator = np.random.default_rng(0)

        def solve(count=count, generator=generator):
            bonds = generator.uniform(-0.8, 0.9, count - 1).tolist()  # so that no text is cached
            wanted = [f"E[s{i} * s{i + 1}] == {bond!r}" for i, bond in enumerate(bonds)]
            return abs(maxent.solve(spins(count), wanted).eta_values - np.arctanh(bonds)).max()

        found = timed("maxent", solve, lambda error: error)
        assert found.residual < 1e-8
        times[count] = found.seconds / count
    each = ", ".join(f"{seconds * 1e3:.2f} ms at {count:,}" for count, seconds in times.items())
    yield f"An Ising chain, for each spin and from its text: {each}"


def all_pairs(count):
    """The constraints, and the residual of an answer."""
    generator = np.random.default_rng(0)
    causes = generator.normal(size=(20_000, 3)) @ generator.normal(size=(3, count))
    sample = np.sign(generator.normal(size=causes.shape) + causes / 2 + 0.2)
    sets = [*itertools.combinations(range(count), 1), *itertools.combinations(range(count), 2)]
    features = ["*".join(f"s{i}" for i in own) for own in sets]
    targets = np.array([sample[:, own].prod(axis=1).mean() for own in sets])
    wanted = [f"E[{f}] == {b!r}" for f, b in zip(features, targets.tolist(), strict=True)]

    def residual(eta):
        states = np.array(list(itertools.product([-1, 1], repeat=count)), dtype=np.int8).T.copy()
        columns = [states[list(own)].prod(axis=0, dtype=np.int8) for own in sets]
        p = np.exp(sum(weight * column for weight, column in zip(eta, columns, strict=True)))
        return abs(np.array([p @ column for column in columns]) / p.sum() - targets).max()

    return wanted, residual


def dense_spins(count):
    wanted, residual = all_pairs(count)

    def listed():
        return MemoryBackend(Statement.read(spins(count), wanted)).solve().eta_values

    peers = {"listing the outcomes": listed}
    return lambda: maxent.solve(spins(count), wanted).eta_values, peers, residual


def census(count, levels=5, people=100_000):
    """Each variable is crossed with the next three."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import jax

        jax.config.update("jax_enable_x64", True)
        import mbi

    generator, codes = np.random.default_rng(0), np.zeros((count, people), dtype=int)
    for at in range(count):
        related = (codes[at - 1] + codes[at - 2] * (generator.random(people) < 0.3)) % levels
        own = generator.choice(levels, people, p=generator.dirichlet(np.full(levels, 2)))
        codes[at] = np.where(generator.random(people) < 0.5, related, own)
    names = [f"v{at}" for at in range(count)]
    tables = {
        (names[a], names[a + gap]): pd.crosstab(codes[a], codes[a + gap]) / people
        for gap in (1, 2, 3)
        for a in range(count - gap)
    }

    def residual(marginal):
        return max(abs(np.ravel(marginal(pair)) - np.ravel(t)).max() for pair, t in tables.items())

    def ours():
        margins = [maxent.margin(pair, table) for pair, table in tables.items()]
        return maxent.solve(dict.fromkeys(names, range(levels)), margins).marginal

    def theirs():
        measured = [mbi.LinearMeasurement(np.ravel(t) * people, pair) for pair, t in tables.items()]
        domain = mbi.Domain(names, [levels] * count)
        model = mbi.estimation.MirrorDescent().estimate(domain, measured, known_total=people)
        jax.block_until_ready(model)
        return lambda pair: model.project(pair).datavector() / people

    return ours, {"mbi": theirs}, residual


def products():
    yield from races("`solve`, all pairs of spins", dense_spins, (None, 16, 20), (1, 1, 20))
    yield from races("`solve`, overlapping margins", census, (6, 30, None), 10)
    yield from chains()
    solve, peaks = partial(maxent.solve, spins(28), all_pairs(28)[0]), []
    found = timed("", lambda: peaks.append(peak_bytes(solve)))
    yield f"All pairs of 28 spins: {found.seconds:.0f} s, in {peaks[0] / 1e6:.0f} MB"
