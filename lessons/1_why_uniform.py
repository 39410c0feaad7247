"""Lesson 1: why uniform"""

import marimo

app = marimo.App()


@app.cell
def _():
    import math

    import marimo as mo

    import maxent
    from maxent import exercises, plots

    return exercises, math, maxent, mo, plots


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    # Why uniform

    Entropy, $-\sum p \log p$, measures how little a distribution commits to. Suppose that all we
    know is $\sum p = 1$. Give that constraint the multiplier $\lambda$, and set the derivative of
    the Lagrangian to zero:

    $$-\log p(x) - 1 + \lambda = 0 \quad\Longrightarrow\quad p(x) = e^{\lambda - 1}.$$

    No $x$ is left, so every outcome gets the same probability, $1/k$. CVXPY is told none of this.
    Move the slider, and compare its multiplier with $1/k$.
    """)
    return


@app.cell
def _(mo):
    k = mo.ui.slider(2, 20, step=1, value=6, label="outcomes k", show_value=True)
    k
    return (k,)


@app.cell
def _(k, math, maxent, mo, plots):
    fair = maxent.solve(range(1, k.value + 1))
    _multiplier = fair.cvxpy.multiplier
    mo.vstack(
        [
            mo.md(f"λ = {_multiplier:.5f}, so exp(λ − 1) = {math.exp(_multiplier - 1):.5f}."),
            mo.md(f"And 1/k = {1 / k.value:.5f}."),
            plots.plot_answer(fair),
        ]
    )
    return (fair,)


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Anything else has less entropy

    Each point of the triangle is a distribution on three outcomes, and the rings are contours of
    entropy. Fix one probability anywhere but at 1/3, and the best that is left lies on a lower
    ring.
    """)
    return


@app.cell
def _(mo):
    first = mo.ui.slider(0.02, 0.96, step=0.02, value=0.6, label="P[x == 1]", show_value=True)
    first
    return (first,)


@app.cell
def _(first, maxent, plots):
    plots.plot_simplex(maxent.solve([1, 2, 3], f"P[x == 1] == {first.value}"))
    return


@app.cell(hide_code=True)
def _(mo):
    answers = mo.ui.dictionary(
        {name: mo.ui.number(step=0.001) for name in ("uniform-entropy", "uniform-multiplier")}
    )
    mo.md("## Exercises")
    return (answers,)


@app.cell(hide_code=True)
def _(answers, exercises):
    exercises.marked(answers)
    return


if __name__ == "__main__":
    app.run()
