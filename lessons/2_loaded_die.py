"""Lesson 2: the loaded die and its duals"""

import marimo

__generated_with = "0.26.1"
app = marimo.App(app_title="Lesson 2: the loaded die and its duals")


@app.cell
def _():
    import marimo as mo

    import maxent
    from maxent import exercises, plots

    return exercises, maxent, mo, plots


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    # The loaded die and its duals

    A die's mean is known, and nothing else. That is one more constraint, $\sum_x p(x)\,x =$ the
    mean, and it gets one more multiplier, $\eta$. The derivative of lesson 1 gains a term:

    $$-\log p(x) - 1 + \lambda + \eta x = 0.$$

    Write $A$ for $1 - \lambda$, and solve:

    $$p(x) = e^{\eta x - A}.$$

    CVXPY calls a multiplier a *dual variable*, and gives it the opposite sign. At a mean of 3.5 it
    is zero, and towards 1 or 6 it grows without limit.
    """)
    return


@app.cell
def _(mo):
    mean = mo.ui.slider(1.1, 5.9, step=0.1, value=4.5, label="mean", show_value=True)
    mean
    return (mean,)


@app.cell
def _(maxent, mean, mo, plots):
    die = maxent.solve(range(1, 7), f"E[x] == {mean.value:.1f}")
    _dual, _eta = die.cvxpy.duals.loc[0, ["dual", "eta"]]
    _bars = plots.plot_answer(die)
    _bars.set_ylim(0, 1.1)
    mo.vstack([mo.md(f"CVXPY's dual is {_dual:z.3f}, so η = **{_eta:z.3f}**."), _bars])
    return (die,)


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## The form emerges

    CVXPY treats the six probabilities as free unknowns. Their logarithms fall on a line all the
    same, and its slope is $\eta$. At the slider's ends, one is so small that it nears the solver's
    tolerance, and is drawn hollow.
    """)
    return


@app.cell
def _(die, plots):
    _line = plots.plot_exponential_form(die)
    _line.set_ylim(-14, 0.8)
    _line
    return


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## The multiplier is a price

    The curve is the greatest entropy that each mean allows. Raise the mean a little, and that
    entropy changes by $-\eta$ for each unit.
    """)
    return


@app.cell
def _(maxent):
    means = [1 + step / 20 for step in range(101)]
    entropies = [maxent.solve(range(1, 7), f"E[x] == {m}", method="newton").entropy for m in means]
    return entropies, means


@app.cell
def _(die, entropies, means, plots):
    _curve = plots.plot_entropy_curve(die)
    _curve.lines[0].set_data(means, entropies)  # every mean, not only those nearby
    _curve.set(xlim=(0.9, 6.1), ylim=(0, 2.3), xlabel="mean")
    _curve
    return


@app.cell(hide_code=True)
def _(exercises):
    answers = exercises.boxes("die-mirror", "die-ratio", "coin")
    return (answers,)


@app.cell(hide_code=True)
def _(answers, exercises):
    exercises.marked(answers)
    return


if __name__ == "__main__":
    app.run()
