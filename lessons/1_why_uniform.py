"""Lesson 1: why uniform"""

import marimo

__generated_with = "0.26.1"
app = marimo.App(app_title="Lesson 1: why uniform")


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

    A die has $k$ faces, and we want a probability $p(x)$ for each face $x$. The *entropy*

    $$H = -\sum_x p(x) \log p(x)$$

    measures how little a distribution commits to, so we take the one with the most. Logarithms are
    natural ones, which makes the unit the *nat*; to base 2, it is the *bit*.

    Suppose that all we know is that the probabilities add up to 1. Give that constraint a Lagrange
    multiplier $\lambda$, and set the derivative of $H + \lambda (\sum p - 1)$ to zero:

    $$-\log p(x) - 1 + \lambda = 0,$$

    $$p(x) = e^{\lambda - 1}.$$

    No $x$ is left on the right, so every face gets the same probability, $1/k$. The solver, CVXPY,
    is told none of this. Move the slider, and compare its $e^{\lambda - 1}$ with $1/k$.
    """)
    return


@app.cell
def _(mo):
    k = mo.ui.slider(2, 20, step=1, value=6, label="faces k", show_value=True)
    k
    return (k,)


@app.cell
def _(k, math, maxent, mo, plots):
    fair = maxent.solve(range(1, k.value + 1))
    _multiplier = fair.cvxpy.multiplier
    _height = math.exp(_multiplier - 1)
    _words = mo.md(f"""
    CVXPY reports a multiplier with the opposite sign to ours: {-_multiplier:.5f}. So λ =
    {_multiplier:.5f}, and exp(λ − 1) = **{_height:.5f}**. And 1/k = **{1 / k.value:.5f}**.

    The last digit can differ, because a numerical solver stops once it is accurate to about five
    digits. maxent polishes that answer with Newton's method, and gets {fair.p[0]:.5f}.
    """)
    _bars = plots.plot_answer(fair)
    _bars.set_ylim(0, 0.62)
    mo.vstack([_words, _bars])
    return (fair,)


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Anything else has less entropy

    Each point of the triangle is a distribution on three outcomes; at a corner, one outcome is
    certain. The rings are contours of entropy, which is highest in the middle, at $\log 3 = 1.099$.
    Fix the first probability anywhere but at 1/3, and the best point on that line lies on a lower
    ring.
    """)
    return


@app.cell
def _(mo):
    first = mo.ui.slider(0.02, 0.96, step=0.02, value=0.6, label="p(1)", show_value=True)
    first
    return (first,)


@app.cell
def _(first, maxent, plots):
    _triangle = plots.plot_simplex(maxent.solve([1, 2, 3], f"P[x == 1] == {first.value:.2f}"))
    _triangle.get_legend().get_texts()[1].set_text(f"p(1) = {first.value:.2f}")
    _triangle
    return


@app.cell(hide_code=True)
def _(exercises):
    answers = exercises.boxes("uniform-entropy", "uniform-multiplier")
    return (answers,)


@app.cell(hide_code=True)
def _(answers, exercises):
    exercises.marked(answers)
    return


if __name__ == "__main__":
    app.run()
