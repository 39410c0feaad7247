"""Lesson 5: inequalities, slackness and infeasibility"""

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
    # Inequalities, slackness and infeasibility

    An inequality either binds, and has a price $\eta \ne 0$, or has room to spare, and has $\eta
    = 0$. That is complementary slackness. Raise the floor on a die's mean, and lower the ceiling
    on its second moment. Watch each multiplier leave zero, until no distribution is left.
    """)
    return


@app.cell
def _(mo):
    floor = mo.ui.slider(2, 6, step=0.1, value=4, label="E[x] at least", show_value=True)
    ceiling = mo.ui.slider(10, 36, step=0.5, value=22, label="E[x²] at most", show_value=True)
    mo.hstack([floor, ceiling], justify="start")
    return (
        ceiling,
        floor,
    )


@app.cell
def _(ceiling, floor, maxent, mo, plots):
    problem = maxent.Problem(range(1, 7), [f"E[x] >= {floor.value}", f"E[x^2] <= {ceiling.value}"])
    try:
        _verdict = problem.solve()
    except maxent.InfeasibleError as _error:
        _verdict = mo.callout(mo.plain_text(str(_error)), kind="warn")
    mo.vstack([_verdict, plots.plot_feasible(problem)])
    return (problem,)


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Reading the picture

    The moments of any distribution are a weighted mean of the six dots, so they lie in the polygon.
    When the targets miss it, a line separates the two, and that line is the proof of infeasibility.
    When they only touch it, as at 4 and 16, some faces must get probability zero.
    """)
    return


@app.cell(hide_code=True)
def _(mo):
    answers = mo.ui.dictionary(
        {name: mo.ui.number(step=0.001) for name in ("slack", "markov", "least-second-moment")}
    )
    mo.md("## Exercises")
    return (answers,)


@app.cell(hide_code=True)
def _(answers, exercises):
    exercises.marked(answers)
    return


if __name__ == "__main__":
    app.run()
