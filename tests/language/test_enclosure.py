import numpy as np
import pytest

from maxent import Interval
from maxent.language.evaluate import Evaluator
from maxent.language.parser import parse_expression
from maxent.language.tree import call
from maxent.quadrature.boxes import enclosed
from maxent.supports.points import Points
from maxent.supports.region import Region

REGION = Region({"x": Interval()}, lone=True)
TEXTS = [
    "x^3 - 2 * x^2 + x", "1 / x", "x^-2", "sqrt(abs(x)) * log(x^2)", "exp(-x^2) / (1 + x^2)",
    "sin(3 * x) + cos(x^2)", "tanh(5 * x) - x", "lgamma(x^2 + 0.1)", "min(x, x^2, 1 - x)",
    "max(x, 0) - abs(x - 1)", "x * (x > 1 or not x > -1)", "2^x + abs(x)^x", "(x^2 < 2) - x",
]  # fmt: skip
TREES = [*map(parse_expression, TEXTS), call("logaddexp", *map(parse_expression, ["x^2", "-3*x"]))]


@pytest.mark.parametrize("tree", TREES, ids=[*TEXTS, "logaddexp"])
def test_bounds_hold_every_value_and_close_in_on_it(tree, rng):
    starts, widths = rng.uniform(-3, 3, 400), 10 ** rng.uniform(-7, 0.5, 400)
    x = starts + widths * np.linspace(0, 1, 41)[:, None]
    with np.errstate(all="ignore"):
        values = Evaluator(Points({"x": x}, x.shape, REGION))(tree)
        low, high = enclosed(REGION, {}, {"x": x[[0, -1]]})(tree).range
    slack = 1e-13 * (1 + abs(values))
    assert (low <= values + slack).all() and (values - slack <= high).all()
    assert np.median((high - low)[widths < 1e-4] / widths[widths < 1e-4]) < 100
