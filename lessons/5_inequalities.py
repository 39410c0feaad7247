"""Lesson 5: inequalities, slackness and infeasibility"""

import marimo

__generated_with = "0.26.1"
app = marimo.App(app_title="Lesson 5: inequalities, slackness and infeasibility")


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

    Knowledge often comes as a bound. An inequality either *binds*, and acts as an equality with a
    multiplier $\eta \ne 0$, or would be met anyway, and has $\eta = 0$. That is *complementary
    slackness*.

    Write $E$ for a mean. Raise the floor on a die's mean $E[x]$, and lower the ceiling on its mean
    square $E[x^2]$. Watch each multiplier leave zero, until no distribution is left.
    """)
    return


@app.cell
def _(mo):
    floor = mo.ui.slider(2, 6, step=0.1, value=4, label="E[x] at least", show_value=True)
    ceiling = mo.ui.slider(10, 36, step=0.5, value=22, label="E[x²] at most", show_value=True)
    mo.hstack([floor, ceiling], justify="start", wrap=True)
    return ceiling, floor


@app.cell
def _(ceiling, floor, maxent, mo, plots):
    _bounds = [f"E[x] >= {floor.value:.1f}", f"E[x^2] <= {ceiling.value:g}"]
    problem = maxent.Problem(range(1, 7), _bounds)
    _picture = plots.plot_feasible(problem)
    _picture.set(xlim=(0.6, 6.4), ylim=(-1.8, 38.8))
    try:
        _die = problem.solve()
    except maxent.InfeasibleError:
        _verdict = [
            mo.callout("No distribution meets both bounds. The dashed line proves it.", "warn")
        ]
    else:
        _picture.plot(*_die.constraints["achieved"], "k*", markersize=11)
        _figures = zip(["E[x]", "E[x²]"], _die.constraints.itertuples(), strict=True)
        _rows = [
            f"| {name} | {row.achieved:.3f} | {row.eta:z.3f} | {'yes' if row.binds else 'no'} |"
            for name, row in _figures
        ]
        _verdict = [
            mo.md("\n".join(["| | value | η | binds |", "|:--|--:|--:|:--|", *_rows])),
            mo.accordion({"The solver's report, with the probabilities": _die}),
        ]
    mo.vstack([_picture, *_verdict])
    return (problem,)


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Reading the picture

    Each dot is a die that always shows one face. The two moments of any distribution are a weighted
    mean of the six dots, so they lie in the blue polygon. The orange box is what the bounds allow,
    and the star is the answer.

    Set the floor to 5 and the ceiling to 20. The box now misses the polygon, and a dashed line
    appears between them. Every dot is on one side of it, so every distribution is too, while the
    box is on the other. That line is the proof that there is no answer.

    At 4 and 16 the two only touch. Then five faces must get probability zero, and the multipliers
    are infinite.
    """)
    return


@app.cell(hide_code=True)
def _(exercises):
    answers = exercises.boxes("slack", "markov", "least-second-moment")
    return (answers,)


@app.cell(hide_code=True)
def _(answers, exercises):
    exercises.marked(answers)
    return


if __name__ == "__main__":
    app.run()
