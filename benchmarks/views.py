"""The views that skfolio offers. It pins the means and variances under a view; we do not."""

import numpy as np
import pandas as pd
from scipy import special

import maxent
from benchmarks.race import Race, timed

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


def views():
    from skfolio.exceptions import SolverError
    from skfolio.prior import EntropyPooling

    for count in (10_000, 200_000):
        table, notes = scenarios(count), []
        for name, (ours, theirs) in VIEWS.items():

            def pooled(theirs=theirs, table=table):
                return EntropyPooling(**theirs).fit(table).return_distribution_.sample_weight

            def solved(ours=ours, table=table):
                return maxent.solve(table, ours)

            try:
                kl = special.rel_entr(pooled(), 1 / count).sum()
            except SolverError:
                notes.append(f"{name} failed")
                continue
            notes.append(f"{name} {kl / solved().kl:.3f}")

            def missed(p, ours=ours, table=table):
                """As a share of the target. A quantile can only come as near as a scenario does."""
                subject, _, target = ours.partition(" == ")
                if not target or "Quantile" in subject:
                    return 0.0
                return abs(maxent.solve(table, prior=p).expect(subject) / float(target) - 1)

            own = timed("maxent", lambda solved=solved: solved().p, missed)
            yield Race(f"View: {name}, {count:,}", own, [timed("skfolio", pooled, missed)], 2)
        yield f"skfolio's divergence over ours, on {count:,} scenarios: {', '.join(notes)}"
