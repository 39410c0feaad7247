"""Lesson 2: the loaded die and its duals"""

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
    # The loaded die and its duals

    A die's mean is known, and nothing else. That is one more constraint, with one more multiplier:

    $$-\log p(x) - 1 + \lambda + \eta x = 0 \quad\Longrightarrow\quad p(x) = e^{\eta x - A}.$$

    CVXPY reports $-\eta$ as the dual of the constraint. At a mean of 3.5 it is zero, and towards
    6 it grows without limit.
    """)
    return


@app.cell
def _(mo):
    mean = mo.ui.slider(1.1, 5.9, step=0.1, value=4.5, label="mean", show_value=True)
    mean
    return (mean,)


@app.cell
def _(maxent, mean, mo, plots):
    die = maxent.solve(range(1, 7), f"E[x] == {mean.value}")
    mo.vstack([mo.plain(die.cvxpy.duals), plots.plot_answer(die)])
    return (die,)


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## The form emerges

    CVXPY treats the six probabilities as free unknowns. Their logarithms fall on a line all the
    same.
    """)
    return


@app.cell
def _(die, plots):
    plots.plot_exponential_form(die)
    return


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## The multiplier is a price

    Raise the mean a little, and the best entropy changes by $-\eta$ a unit.
    """)
    return


@app.cell
def _(die, plots):
    plots.plot_entropy_curve(die)
    return


@app.cell(hide_code=True)
def _(mo):
    answers = mo.ui.dictionary(
        {name: mo.ui.number(step=0.001) for name in ("die-mirror", "die-ratio", "coin")}
    )
    mo.md("## Exercises")
    return (answers,)


@app.cell(hide_code=True)
def _(answers, exercises):
    exercises.marked(answers)
    return


if __name__ == "__main__":
    app.run()
