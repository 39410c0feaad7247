"""Lesson 7: the Ising chain, from correlations to couplings"""

import marimo

__generated_with = "0.26.1"
app = marimo.App(app_title="Lesson 7: the Ising chain, from correlations to couplings")


@app.cell
def _():
    import marimo as mo
    import matplotlib.pyplot as plt
    import numpy as np

    import maxent
    from maxent import exercises, plots

    return exercises, maxent, mo, np, plots, plt


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    # The Ising chain, from correlations to couplings

    Thirty *spins* $s_1, \dots, s_{30}$ stand in a row, and each is $-1$ or $1$. With $E$ for a
    mean, all we know is the *correlation* of each with the next, $E[s_i s_{i+1}] = c$. Give each of
    these constraints a multiplier $\eta_i$. As in lesson 2, with a constant $A$ that makes the
    total 1,

    $$p = \exp\Bigl(\sum_i \eta_i s_i s_{i+1} - A\Bigr).$$

    This is the Ising model of a magnet, and physicists call $\eta_i$ the *coupling*. To find it,
    look at the *bonds* $s_i s_{i+1}$, which are $1$ where neighbours agree and $-1$ where they
    differ. The formula has one factor for each bond, so the bonds are independent coins. Each has
    the mean

    $$c = \frac{e^{\eta_i} - e^{-\eta_i}}{e^{\eta_i} + e^{-\eta_i}} = \tanh \eta_i.$$
    """)
    return


@app.cell
def _(mo):
    c = mo.ui.slider(-0.95, 0.95, step=0.05, value=0.7, label="correlation c", show_value=True)
    c
    return (c,)


@app.cell
def _(c, maxent, mo, np, plt):
    spins = {f"s{i}": [-1, 1] for i in range(1, 31)}
    bonds = [f"E[s{i} * s{i + 1}] == {c.value:.2f}" for i in range(1, 30)]
    chain = maxent.solve(spins, bonds)
    _ax = plt.subplots(figsize=(5.2, 2.4), layout="constrained")[1]
    _ax.imshow(
        chain.rvs(12, random_state=0), cmap="Blues", vmin=-1.2, extent=(0.5, 30.5, 12.5, 0.5)
    )
    _ax.set(xlabel="spin", ylabel="draw", yticks=[1, 6, 12])
    _words = mo.md(f"""
    The solver's couplings are all **{chain.eta.mean():z.4f}**, and artanh c =
    **{np.arctanh(c.value):z.4f}**. It sums one spin at a time, and never lists the billion
    outcomes. Here are twelve draws, dark for 1. Any one spin is a fair coin, but unless c is 0,
    neighbours are not independent.
    """)
    mo.vstack([_words, _ax])
    return bonds, chain, spins


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Correlation is not coupling

    Only neighbours have a coupling, yet a correlation reaches spins that are $d$ places apart.
    Their product is the product of the $d$ independent bonds between them, so its mean is $c^d.$
    """)
    return


@app.cell
def _(c, chain, np, plt):
    _d, _ax = np.arange(1, 11), plt.subplots(figsize=(5.2, 3.4), layout="constrained")[1]
    _ax.axhline(0, color="lightgrey")
    _ax.plot(_d, c.value**_d, color="grey", label="$c^d$")
    _ax.plot(_d, [chain.expect(f"s1 * s{1 + d}") for d in _d], "o", label="the solver's")
    _ax.set(xlabel="distance d", ylabel="correlation", ylim=(-1.05, 1.05), xticks=_d)
    _ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    _ax
    return


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    Now suppose that we also measure the correlation of $s_{10}$ and $s_{13}$. If it is the $c^3$
    that the chain already implies, it tells us nothing, and its coupling is zero. Only a *surprise*
    needs a coupling. Each arc below is a coupling, as high as it is strong. The new one, in orange,
    also changes the three that it spans, which must keep their own correlations.
    """)
    return


@app.cell
def _(mo):
    surprise = mo.ui.slider(-0.9, 0.9, step=0.1, value=0.5, label="surprise", show_value=True)
    surprise
    return (surprise,)


@app.cell
def _(bonds, c, maxent, mo, np, plots, spins, surprise):
    _implied = c.value**3
    # As far as the three bonds between them let it go.
    _least, _most = max(-1, 3 * c.value - 2), min(1, 3 * c.value + 2)
    _room = _most - _implied if surprise.value > 0 else _implied - _least
    _measured = _implied + surprise.value * _room
    loop = maxent.solve(spins, [*bonds, f"E[s10 * s13] == {_measured}"])
    _words = mo.md(f"""
    The chain implies {_implied:z.3f}, and the three bonds leave room for anything from
    {_least:z.2f} to {_most:z.2f}. The slider sets the measurement at {_measured:z.3f}, which needs
    the coupling **{loop.eta.iloc[-1]:z.3f}**.
    """)
    _arcs = plots.plot_interactions(loop)
    _turn = np.linspace(0, np.pi, 25)
    _arcs.plot(10.5 - 1.5 * np.cos(_turn), loop.eta.iloc[-1] * np.sin(_turn), "C1", linewidth=2.5)
    _arcs.set_xlim(4, 17)
    mo.vstack([_words, _arcs])
    return (loop,)


@app.cell(hide_code=True)
def _(exercises):
    answers = exercises.boxes("chain-coupling", "chain-correlation", "chain-entropy")
    return (answers,)


@app.cell(hide_code=True)
def _(answers, exercises):
    exercises.marked(answers)
    return


if __name__ == "__main__":
    app.run()
