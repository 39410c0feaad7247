"""The views that skfolio offers. It pins the means and variances under a view; we do not."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import maxent
from benchmarks.race import races

# Ours, and then theirs. Their tail figures are losses, and so have the other sign.
VIEWS = {
    "mean": ("E[a] == 0.002", {"mean_views": ["a == 0.002"]}),
    "ranking": ("E[c] >= E[b] >= E[a] + 0.001", {"mean_views": ["c >= b", "b >= a + 0.001"]}),
    "higher variance": ("Var[a] == 0.00035", {"variance_views": ["a == 0.00035"]}),
    "lower variance": ("Var[a] == 0.00015", {"variance_views": ["a == 0.00015"]}),
    "correlation": ("Corr[a, b] == 0.7", {"correlation_views": ["(a,b) == 0.7"]}),
    "skew": ("Skew[a] == -0.3", {"skew_views": ["a == -0.3"]}),
    "kurtosis": ("Kurt[d] == 3.5", {"kurtosis_views": ["d == 3.5"]}),
    "value at risk": ("Quantile[a, 0.05] == -0.03", {"value_at_risk_views": ["a == 0.03"]}),
    "worse CVaR": ("CVaR[a, 0.05] == -0.045", {"cvar_views": ["a == 0.045"]}),
    "milder CVaR": ("CVaR[a, 0.05] == -0.028", {"cvar_views": ["a == 0.028"]}),
}  # fmt: skip


def scenarios(count):
    rng = np.random.default_rng(7)
    market = rng.standard_t(6, count)
    loadings = dict(zip("abcde", (1, 0.8, 0.5, 0, -0.2), strict=True))
    return pd.DataFrame(
        {k: 0.01 * (b * market + rng.normal(0.05, 1, count)) for k, b in loadings.items()}
    )


def view(ours, theirs, divergences, count):
    from skfolio.prior import EntropyPooling

    table = scenarios(count)

    def pooled():
        return EntropyPooling(**theirs).fit(table).return_distribution_.sample_weight

    def missed(p):
        """As a share of the target. A quantile can only come as near as a scenario does."""
        divergences.append(special.rel_entr(p, 1 / count).sum())
        subject, _, target = ours.partition(" == ")
        if not target or "Quantile" in subject:
            return 0.0
        return abs(maxent.solve(table, prior=p).expect(subject) / float(target) - 1)

    return lambda: maxent.solve(table, ours).p, {"skfolio": pooled}, missed


def views():
    notes = []
    for name, (ours, theirs) in VIEWS.items():
        divergences = []
        contest = partial(view, ours, theirs, divergences)
        yield from races(f"`solve`, a view: {name}", contest, (2000, 20_000, 200_000))
        notes.append(f"{name} {divergences[-1] / divergences[-2]:.3f}")
    yield f"skfolio's divergence over ours, on the most scenarios: {', '.join(notes)}"
