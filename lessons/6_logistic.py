"""Lesson 6: logistic regression as maximum entropy"""

import marimo

__generated_with = "0.26.1"
app = marimo.App(app_title="Lesson 6: logistic regression as maximum entropy")


@app.cell
def _():
    import marimo as mo
    import matplotlib.pyplot as plt
    import numpy as np

    import maxent
    from maxent import exercises

    return exercises, maxent, mo, np, plt


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    # Logistic regression as maximum entropy

    Equal groups of beetles get the doses $x = -4, -3, \dots, 4$, on a scale where 0 is the usual
    one. Write $y = 1$ for a beetle that dies, and $y = 0$ for one that lives. We want
    $p(y \mid x)$, the probability of each outcome at each dose.

    The laboratory kept only two figures: the share that died, and the mean dose of those that died.
    With $E$ for a mean over all the beetles, they give $E[y]$ and $E[xy]$. Give these the
    multipliers $\eta_1$ and $\eta_2$.

    We chose the doses, so each one's share of the beetles is fixed too. That is a constraint for
    each dose, and so a constant $A_x$ for each. The argument of lesson 2 then gives

    $$p(y \mid x) = \exp(\eta_1 y + \eta_2 x y - A_x).$$

    Divide the case $y = 1$ by the case $y = 0$, and $A_x$ cancels. The odds of dying are
    $e^{\eta_1 + \eta_2 x}$, so

    $$p(1 \mid x) = \frac{1}{1 + e^{-(\eta_1 + \eta_2 x)}}.$$

    Nobody chose the logistic curve. It is the least committal one with those two figures.
    """)
    return


@app.cell
def _(mo):
    died = mo.ui.slider(0.2, 0.5, step=0.05, value=0.4, label="share that died", show_value=True)
    dose = mo.ui.slider(-2.1, 2.1, step=0.1, value=1.9, label="their mean dose", show_value=True)
    mo.hstack([died, dose], justify="start", wrap=True)
    return died, dose


@app.cell
def _(died, dose, maxent, mo, np, plt):
    doses = np.arange(-4, 5)
    _figures = [f"E[y] == {died.value}", f"E[x * y] == {died.value * dose.value}"]
    model = maxent.solve({"x": doses, "y": [0, 1]}, _figures, within="x")
    _first, _second = model.eta
    _x, _ax = np.linspace(-4, 4, 200), plt.subplots(figsize=(5.2, 3.4), layout="constrained")[1]
    _ax.plot(_x, 1 / (1 + np.exp(-_first - _second * _x)), color="grey", label="logistic curve")
    _ax.plot(doses, len(doses) * model.p[1::2], "o", label="the solver's probabilities")
    _ax.set(xlabel="dose x", ylabel="probability of dying", ylim=(-0.03, 1.03))
    _ax.legend(
        loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize="small"
    )
    mo.vstack([mo.md(f"η₁ = **{_first:z.3f}** and η₂ = **{_second:z.3f}**."), _ax])
    return doses, model


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## It is the usual regression

    Logistic regression chooses its coefficients by maximum likelihood. Setting the slope of the
    log-likelihood to zero says that the model must match the sample's $E[y]$ and $E[xy]$, which are
    our two constraints. So the two methods agree, and nothing else in the data matters.

    To see that, draw beetles from the curve above. Fit one model to every row by climbing the
    likelihood with SciPy, and another to the two means alone.
    """)
    return


@app.cell
def _(mo):
    beetles = mo.ui.slider(20, 500, step=20, value=40, label="beetles a dose", show_value=True)
    beetles
    return (beetles,)


@app.cell
def _(beetles, doses, maxent, mo, model, np):
    from scipy.optimize import minimize

    _x = np.repeat(doses, beetles.value)
    _chance = np.repeat(len(doses) * model.p[1::2], beetles.value)
    _y = np.random.default_rng(0).random(len(_x)) < _chance

    def _minus_log_likelihood(coefficients):
        _log_odds = coefficients[0] + coefficients[1] * _x
        return np.mean(np.logaddexp(0, _log_odds) - _y * _log_odds)

    _climbed = minimize(_minus_log_likelihood, [0, 0], tol=1e-9).x
    _means = [f"E[y] == {_y.mean()}", f"E[x * y] == {(_x * _y).mean()}"]
    _matched = maxent.solve({"x": doses, "y": [0, 1]}, _means, within="x").eta_values
    mo.md(f"""
    | | likelihood of {len(_x):,} rows | entropy, from 2 means |
    |--|--:|--:|
    | η₁ | {_climbed[0]:z.3f} | {_matched[0]:z.3f} |
    | η₂ | {_climbed[1]:z.3f} | {_matched[1]:z.3f} |
    """)
    return


@app.cell(hide_code=True)
def _(exercises):
    answers = exercises.boxes("logit-intercept", "logit-slope")
    return (answers,)


@app.cell(hide_code=True)
def _(answers, exercises):
    exercises.marked(answers)
    return


if __name__ == "__main__":
    app.run()
