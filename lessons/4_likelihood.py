"""Lesson 4: the log-partition function and maximum likelihood"""

import marimo

app = marimo.App()


@app.cell
def _():
    import marimo as mo

    import maxent
    from maxent import exercises, plots

    return exercises, maxent, mo, plots


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    # The log-partition function and maximum likelihood

    $A(\eta) = \log \sum_x h(x) e^{\eta \phi(x)}$ looks like a mere normaliser, but its
    derivatives are the moments: $A' = E[\phi]$ and $A'' = \mathrm{Var}[\phi]$. Here is a die,
    with $\phi = x$.
    """)
    return


@app.cell
def _(mo):
    eta = mo.ui.slider(-2, 2, step=0.1, value=0.4, label="η", show_value=True)
    eta
    return (eta,)


@app.cell
def _(eta, maxent, mo):
    _family = maxent.families.Family(range(1, 7), "x")
    _below, member, _above = (_family.with_natural([eta.value + d]) for d in (-0.001, 0, 0.001))
    _slope = (_above.log_partition - _below.log_partition) / 0.002
    _bend = (_above.log_partition + _below.log_partition - 2 * member.log_partition) / 0.001**2
    mo.md(
        f"The slope of A is {_slope:.4f}, and the mean is {member.mean_parameters[0]:.4f}. "
        f"Its curvature is {_bend:.4f}, and the variance is {member.covariance[0, 0]:.4f}."
    )
    return (member,)


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Likelihood is the dual

    A sample's log-likelihood per throw is $\eta \bar{x} - A(\eta)$: minus the dual function of the
    maximum-entropy problem whose target is $\bar{x}$. Throw the die above, and fit $\eta$ back.
    """)
    return


@app.cell
def _(mo):
    throws = mo.ui.slider(50, 2000, step=50, value=200, label="throws", show_value=True)
    throws
    return (throws,)


@app.cell
def _(maxent, member, mo, plots, throws):
    _sample = member.numerical.rvs(throws.value, random_state=1)
    fitted = maxent.fit(_sample, "x", support=range(1, 7))
    mo.vstack([fitted, plots.plot_dual(fitted.solution)])
    return (fitted,)


@app.cell(hide_code=True)
def _(mo):
    answers = mo.ui.dictionary(
        {name: mo.ui.number(step=0.001) for name in ("poisson-curvature", "waiting-times")}
    )
    mo.md("## Exercises")
    return (answers,)


@app.cell(hide_code=True)
def _(answers, exercises):
    exercises.marked(answers)
    return


if __name__ == "__main__":
    app.run()
