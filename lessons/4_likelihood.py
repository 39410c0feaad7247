"""Lesson 4: the log-partition function and maximum likelihood"""

import marimo

__generated_with = "0.26.1"
app = marimo.App(app_title="Lesson 4: the log-partition function and maximum likelihood")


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

    The loaded die of lesson 2 has $p(x) = e^{\eta x - A}$. For the total to be 1, $A$ must depend
    on the multiplier $\eta$:

    $$A(\eta) = \log \sum_x e^{\eta x}.$$

    This *log-partition function* looks like a mere normaliser. But differentiate it, and the
    moments appear: its slope $A'(\eta)$ is the mean of $x$, and its curvature $A''(\eta)$ is the
    variance.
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
    mo.md(f"""
    | From A, by differences | | From the probabilities | |
    |:--|--:|:--|--:|
    | slope | {_slope:.4f} | mean | {member.mean_parameters[0]:.4f} |
    | curvature | {_bend:.4f} | variance | {member.covariance[0, 0]:.4f} |
    """)
    return (member,)


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Likelihood is the dual

    Throw that die many times, and call the mean of the throws $\bar{x}$. Their log-likelihood, for
    each throw, is $\eta \bar{x} - A(\eta)$. Its negative is called the *dual function*:

    $$D(\eta) = A(\eta) - \eta \bar{x}.$$

    $D$ is least where $A'(\eta) = \bar{x}$. So the likeliest $\eta$ is the one whose die has the
    mean that was seen, and that is the maximum-entropy die for that mean. Throw the die, and fit
    $\eta$ back. The picture shows Newton's method at work: it fits a parabola to $D$, steps to the
    bottom, and repeats.
    """)
    return


@app.cell
def _(mo):
    throws = mo.ui.slider(50, 2000, step=50, value=200, label="throws", show_value=True)
    throws
    return (throws,)


@app.cell
def _(eta, maxent, member, mo, plots, throws):
    _sample = member.numerical.rvs(throws.value, random_state=1)
    fitted = maxent.fit(_sample, "x", support=range(1, 7))
    _rows = [
        f"| {x} | {(_sample == x).mean():.3f} | {fitted.solution.pmf(x):.3f} |" for x in range(1, 7)
    ]
    _table = "\n".join(["| face | share of throws | fitted p |", "|--:|--:|--:|", *_rows])
    _words = (
        f"The throws have the mean {_sample.mean():.3f}. The likeliest η is "
        f"**{fitted.eta.iloc[0]:z.3f}**, with a standard error of "
        f"{fitted.standard_errors.iloc[0]:.3f}; the die's own is {eta.value:z.1f}."
    )
    mo.vstack([mo.md(_words), plots.plot_dual(fitted.solution), mo.md(_table)])
    return (fitted,)


@app.cell(hide_code=True)
def _(exercises):
    answers = exercises.boxes("poisson-curvature", "waiting-times")
    return (answers,)


@app.cell(hide_code=True)
def _(answers, exercises):
    exercises.marked(answers)
    return


if __name__ == "__main__":
    app.run()
