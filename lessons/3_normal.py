"""Lesson 3: the normal from two moments"""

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
    # The normal from two moments

    On the real line, fix $E[x]$ and $E[x^2]$. Sums become integrals, and the argument is unchanged:

    $$p(x) = \exp(\eta_1 x + \eta_2 x^2 - A).$$

    Complete the square, and this is a normal with $\eta_1 = \mu/\sigma^2$ and
    $\eta_2 = -1/(2\sigma^2)$.
    """)
    return


@app.cell
def _(mo):
    mu = mo.ui.slider(-3, 3, step=0.25, value=1, label="μ", show_value=True)
    sigma = mo.ui.slider(0.5, 3, step=0.25, value=2, label="σ", show_value=True)
    mo.hstack([mu, sigma], justify="start")
    return (
        mu,
        sigma,
    )


@app.cell
def _(maxent, mo, mu, plots, sigma):
    _moments = [f"E[x] == {mu.value}", f"E[x^2] == {mu.value**2 + sigma.value**2}"]
    bell = maxent.solve(maxent.Interval(), _moments, method="cvxpy")
    _formulas = [mu.value / sigma.value**2, -0.5 / sigma.value**2]
    mo.vstack(
        [
            mo.plain(bell.cvxpy.duals.assign(formula=_formulas)),
            str(bell.family),
            plots.plot_answer(bell),
        ]
    )
    return (bell,)


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Both moments are needed

    With the mean alone, $e^{\eta x}$ has no finite integral for any $\eta$, and the solver says so.
    """)
    return


@app.cell
def _(maxent, mo, mu):
    try:
        _verdict = maxent.solve(maxent.Interval(), f"E[x] == {mu.value}")
    except maxent.UnboundedError as _error:
        _verdict = mo.callout(str(_error))
    _verdict
    return


@app.cell(hide_code=True)
def _(mo):
    answers = mo.ui.dictionary(
        {name: mo.ui.number(step=0.001) for name in ("normal-eta", "normal-entropy")}
    )
    mo.md("## Exercises")
    return (answers,)


@app.cell(hide_code=True)
def _(answers, exercises):
    exercises.marked(answers)
    return


if __name__ == "__main__":
    app.run()
