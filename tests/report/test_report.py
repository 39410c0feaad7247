import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import maxent
from maxent import Problem, plots
from tests.report.catalogue import DIE, SPINS


def test_pictures_draw_the_numbers_onto_the_axes_given():
    die, ax = maxent.solve(DIE, "E[x] == 4.5"), plt.subplots()[1]
    assert plots.plot_answer(die, ax) is ax
    assert_allclose([bar.get_height() for bar in ax.patches], die.p)
    faces, logs = plots.plot_exponential_form(die).lines[1].get_data()
    assert_allclose([faces, logs], [DIE, np.log(die.p)], atol=1e-3)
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


@pytest.mark.parametrize("mean", [1.1, 3.5, 5.9])
def test_the_straight_line_has_every_outcome_and_never_magnifies_noise(mean):
    ax = plots.plot_exponential_form(maxent.solve(DIE, f"E[x] == {mean}"))
    assert_allclose(sorted(x for line in ax.lines[1:] for x in line.get_xdata()), DIE)
    assert min(np.ptp(ax.get_xlim()), np.ptp(ax.get_ylim())) >= 1


def test_several_features_with_no_tilt_are_drawn_on_a_plain_scale():
    ax = plots.plot_exponential_form(maxent.solve(DIE, ["E[x] == 3.5", "P[x > 3] == 0.5"]))
    assert min(np.ptp(ax.get_xlim()), np.ptp(ax.get_ylim())) == pytest.approx(1, rel=0.2)


@pytest.mark.parametrize(("floor", "ceiling"), [(5, 20), (4, 15.5), (6, 35.5), (3.5, 10), (4, 22)])
def test_a_line_separates_targets_that_are_out_of_reach(floor, ceiling):
    ax = plots.plot_feasible(Problem(DIE, [f"E[x] >= {floor}", f"E[x^2] <= {ceiling}"]))
    lines = [line.get_xydata() for line in ax.lines if line.get_label() == "separating line"]
    assert len(lines) == (ceiling != 22)
    for start, end in lines:
        normal = (end - start)[::-1] * [1, -1]
        sides = np.sign((np.array([*((x, x * x) for x in DIE), (floor, ceiling)]) - start) @ normal)
        assert abs(sides[:-1].sum()) == 6 and sides[-1] == -sides[0]


def test_a_few_spins_are_drawn_together_since_each_alone_is_a_fair_coin():
    found = maxent.solve(SPINS, "E[s1*s2] == 0.5")
    assert_allclose([bar.get_height() for bar in plots.plot_answer(found).patches], found.p)
