import os
import re
import shutil
import subprocess

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import maxent
from maxent import E, Integers, Interval, Problem, plots

DIE, NASTY = range(1, 7), r"<img src=x onerror=alert(1)>$\input{x}$ [a](b) & '''"
ROWS = pd.DataFrame({"g": list("aabbc"), "y": [1, 2, 4, 3, 9.0]})
SOLVABLE = {
    "three outcomes": lambda: Problem([1, 2, 3], "1.2 <= E[x] <= 1.6"),
    "soft and hard": lambda: Problem(DIE, ["E[x] == 5 +- 0.5", "P[x == 1 or x > 5] <= 0.3"]),
    "caps": lambda: Problem(DIE, "E[x] == 4.1", ratio_bounds=(0.6, 1.5), prior="x^0.1"),
    "labels": lambda: Problem(
        {"p": ["a", "b"], "k": range(4)}, ["E[k | p == 'a'] == 2", "E[max(k, 1)] >= 2"]
    ),
    "prior zeros": lambda: Problem(DIE, ["E[x] == 4", "Var[x] == 2"], prior=[1, 0, 1, 1, 2, 1]),
    "table": lambda: Problem(ROWS, ["E[y] == 4", "P[g == 'a'] == 0.3"]),
    "callable": lambda: Problem(DIE, E(np.sqrt) == 2),
    "large": lambda: Problem(
        range(900), E(np.random.default_rng(0).normal(size=(900, 20))) == 0.05
    ),
    "heavy tail": lambda: Problem(Interval(1), "E[log(x)] == 0.5"),
    "counts": lambda: Problem(Integers(), ["E[x] == 0.3", "Var[x] == 2"]),
    "plane": lambda: Problem(
        dict.fromkeys("xy", Interval()), ["E[x^2] == 1", "E[y^2] == 2", "E[x*y] == 1"]
    ),
}
OTHERS = {
    "on the edge of what is possible": lambda: Problem(DIE, ["E[x] == 3.25", "E[x^2] == 10.75"]),
    "at most 6": lambda: Problem(DIE, "E[x] == 7"),
    "within ratio_bounds": lambda: Problem(
        DIE, ["E[x] == 5", "E[x^2] <= 30"], ratio_bounds=(0.5, 2)
    ),
    "at least about 4": lambda: Problem(Interval(), ["E[x] == 2", "E[x^2] == 3"]),
    "grows without limit": lambda: Problem(Interval(), "E[x] == 1"),
    "creeps up": lambda: Problem(Interval(0), ["E[x] == 1", "E[x^2] == 3"]),
    "bend p": lambda: Problem(DIE, ["E[x] == 4.5", lambda p: cp.norm(p - 1 / 6) <= 0.242]),
    "move alone": lambda: Problem(ROWS, maxent.margin("g", {"a": 1, "b": 2, "c": 3})),
    "too large for CVXPY": lambda: Problem(range(10**5), "E[x] == 4e4"),
    "1/k = 1/6": lambda: Problem(DIE),
}


def words(derivation):
    return " ".join(derivation.text().split())


@pytest.mark.parametrize("name", SOLVABLE)
def test_the_printed_program_runs_to_the_same_eta(name):
    solution = SOLVABLE[name]().solve()
    derivation, names = solution.explain(), {"problem": solution.problem}
    exec(derivation.code, names)
    assert_allclose(names["eta"], solution.eta, atol=2e-3)
    assert len(derivation.text().splitlines()) < 220
    assert derivation.html().count("<img") >= 1


@pytest.mark.parametrize("phrase", OTHERS)
def test_other_verdicts_are_explained_with_a_picture(phrase):
    derivation = OTHERS[phrase]().explain()
    assert phrase in words(derivation)
    assert "<img" in derivation.html()


def test_the_evidence_is_computed_and_agrees():
    derivation = maxent.solve(DIE, ["E[x] == 4.5", "E[x^2] <= 22", "P[x == 1] <= 0.5"]).explain(
        "bits"
    )
    tables = {part.columns[-1]: part for part in derivation.parts if isinstance(part, pd.DataFrame)}
    moments, prices = tables["Var[φ]"], tables["slope, by solving again"]
    assert_allclose(moments[["∂A/∂η", "∂²A/∂η²"]], moments[["E[φ]", "Var[φ]"]], rtol=1e-5)
    assert_allclose(prices.iloc[:, -1], prices["−η"], rtol=1e-5)
    assert prices["binds"].tolist() == [True, True, False]
    assert_allclose(
        tables["information, bits"].iloc[:, -1], -np.log2(tables["information, bits"]["p"])
    )
    assert float(re.search(r"within (\S+) of a spread", words(derivation))[1]) < 1e-6


def test_an_error_explains_itself():
    with pytest.raises(maxent.InfeasibleError) as caught:
        maxent.solve(DIE, "E[x] == 7")
    assert "at most 6 on every outcome" in words(caught.value.explain())


@pytest.fixture
def nasty():
    return Problem(
        {NASTY: [1, 2, 3]}, f"E[`{NASTY}`] == 2.5", title=NASTY, description=NASTY
    ).explain()


def test_users_words_stay_text_in_every_form(nasty):
    assert "<img src=x" not in nasty.html() and "&lt;img src=x" in nasty.html()
    assert "<img" not in nasty.markdown() and "[a](b)" not in nasty.markdown()
    assert r"\input" not in nasty.latex() and "onerror" not in nasty.code
    assert nasty.latex().isascii()


def test_the_page_works_offline_in_a_browser(nasty, tmp_path):
    browser = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if browser is None:
        assert not os.environ.get("MAXENT_REQUIRE_BROWSER")
        pytest.skip("There is no Chromium on the PATH.")
    (tmp_path / "page.html").write_text(nasty.html(), encoding="utf-8")
    (tmp_path / "probe.html").write_text(
        """<iframe src="page.html" width="800" onload="
        const page = this.contentDocument, wide = (e) => e.getBoundingClientRect().width > 20;
        document.body.textContent = [
            'pictures', [...page.images].map((image) => image.naturalWidth > 500).join(),
            'formulas', [...page.querySelectorAll('math mrow:first-child')].some(wide),
            'errors', page.querySelectorAll('merror, script, link').length,
            'fetched', this.contentWindow.performance.getEntriesByType('resource').length,
            'overflow', page.body.scrollWidth > 800,
            'title', page.querySelector('h1').textContent.startsWith('<img')].join(' ')
        "></iframe>"""
    )
    flags = (
        "headless disable-gpu disable-quic no-first-run disable-background-networking "
        "disable-component-update disable-sync allow-file-access-from-files dump-dom"
    )
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        browser,
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    seen = subprocess.run(
        [*command, (tmp_path / "probe.html").as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    assert (
        "pictures true,true,true,true,true formulas true errors 0 fetched 0 overflow false title "
        "true" in seen
    )


def test_pictures_draw_the_numbers_onto_the_axes_given():
    die, ax = maxent.solve(DIE, "E[x] == 4.5"), plt.subplots()[1]
    assert plots.plot_answer(die, ax) is ax
    assert_allclose([bar.get_height() for bar in ax.patches], die.p)
    scores, logs = plots.plot_exponential_form(die).lines[1].get_data()
    assert_allclose(logs, scores - die.log_partition, atol=1e-3)
    assert plots.plot_dual(die).lines[1].get_data()[1][-1] == pytest.approx(die.entropy)
    targets, entropies = plots.plot_entropy_curve(die).lines[0].get_data()
    assert np.gradient(entropies, targets)[len(targets) // 2] == pytest.approx(
        -die.eta.iloc[0], rel=0.01
    )
    pair = maxent.solve({"a": range(2), "b": range(3)}, "E[a*b] == 1")
    assert_allclose(plots.plot_heatmap(pair).collections[0].get_array().T.ravel(), pair.p)
    with pytest.raises(maxent.ProblemError, match="three outcomes"):
        plots.plot_simplex(die)


def test_weightings_draw_their_balance_and_their_weights(survey):
    raked = maxent.rake(survey, {"sex": {"F": 0.5, "M": 0.5}})
    assert_allclose(raked.plot_balance().lines[1].get_xdata(), raked.imbalance["before"])
    assert sum(bar.get_height() for bar in raked.plot_weights().patches) == 300


def test_a_conditional_model_is_drawn_by_group():
    found = maxent.solve({"dose": [0.5, 1.5], "y": [0, 1]}, "E[dose * y] == 0.7", within="dose")
    assert_allclose(found.plot().axes[0].lines[0].get_ydata(), 2 * found.p[1::2])
    found = maxent.solve({"g": ["a", "b"], "y": [0, 1, 2]}, "E[y] == 1.4", within="g")
    heights = [bar.get_height() for bar in found.plot().axes[0].patches]
    assert_allclose(heights, 2 * found.p.reshape(2, 3).T.ravel())
