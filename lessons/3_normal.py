"""Lesson 3: the normal from two moments"""

import marimo

__generated_with = "0.26.1"
app = marimo.App(app_title="Lesson 3: the normal from two moments")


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

    Now $x$ is any real number, and $p(x)$ is a density. Write $E$ for a mean under $p$. Suppose
    that we know the mean $\mu$ and the standard deviation $\sigma$, so that

    $$E[x] = \mu, \qquad E[x^2] = \mu^2 + \sigma^2.$$

    Give these the multipliers $\eta_1$ and $\eta_2$. Sums become integrals, and the argument of
    lesson 2 is unchanged, with $A$ the constant that makes the total 1:

    $$p(x) = \exp(\eta_1 x + \eta_2 x^2 - A).$$

    Complete the square, and this is the normal density, with

    $$\eta_1 = \frac{\mu}{\sigma^2}, \qquad \eta_2 = -\frac{1}{2\sigma^2}.$$
    """)
    return


@app.cell
def _(mo):
    mu = mo.ui.slider(-3, 3, step=0.25, value=1, label="μ", show_value=True)
    sigma = mo.ui.slider(0.5, 3, step=0.25, value=1.5, label="σ", show_value=True)
    mo.hstack([mu, sigma], justify="start", wrap=True)
    return mu, sigma


@app.cell
def _(maxent, mo, mu, plots, sigma):
    _moments = [f"E[x] == {mu.value}", f"E[x^2] == {mu.value**2 + sigma.value**2}"]
    bell = maxent.solve(maxent.Interval(), _moments, method="cvxpy")
    _first, _second = bell.cvxpy.eta
    _table = mo.md(f"""
    | | from CVXPY | by the formula |
    |--|--:|--:|
    | η₁ | {_first:z.4f} | {mu.value / sigma.value**2:z.4f} |
    | η₂ | {_second:z.4f} | {-0.5 / sigma.value**2:z.4f} |
    """)
    _curve = plots.plot_answer(bell)
    _curve.set(xlim=(-10, 10), ylim=(0, 0.85))  # fixed, so that the bell is seen to move
    mo.vstack([_curve, _table])
    return (bell,)


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## A mean is not enough

    With the mean alone, the form is $e^{\eta x - A}$, which has no finite integral for any $\eta$.
    Stretching a distribution about its mean always adds entropy, so there is no greatest. The
    solver refuses, in its own terms; the *support* is the range of $x$, and a *prior* is a weight
    on it.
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
def _(exercises):
    answers = exercises.boxes("normal-eta", "normal-entropy")
    return (answers,)


@app.cell(hide_code=True)
def _(answers, exercises):
    exercises.marked(answers)
    return


if __name__ == "__main__":
    app.run()
