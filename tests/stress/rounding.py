"""Rounding that must not be taken for information. The truth is in the decimals as shown."""

import math
import operator
from fractions import Fraction

from tests.stress.cases import Case, Figure, mean, method, softmax, spread

COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
TOLERANCES = {"float64": 1e-7, "float32": 1e-4}


def _shown(values):
    return [float(value) if isinstance(value, Fraction) else value for value in values]


def _frame(dtype, **columns):
    return f"pd.DataFrame({ {name: _shown(c) for name, c in columns.items()} }, dtype={dtype!r})"


def _tilt(rng, *columns):
    """A mild planted tilt along each column."""
    etas = [Fraction(rng.uniform(-2, 2)) / (max(column) - min(column)) for column in columns]
    return softmax(sum(map(operator.mul, etas, row)) for row in zip(*columns, strict=True))


def _split(chosen, chance):
    inside = sum(chosen)
    return [chance / inside if one else (1 - chance) / (len(chosen) - inside) for one in chosen]


def _identity(rng):
    a, b = (Fraction(rng.randint(1, 99), rng.choice([10, 100])) for _ in range(2))
    a, b, total, product, square = _shown([a, b, a + b, a * b, a * a])
    return rng.choice(
        [
            f"E[{a}*x + {b}*x] == E[{total}*x]",
            f"E[{a}*{b}*x] == E[{product}*x]",
            f"E[(x + {a})^2] == E[x^2] + E[2*{a}*x] + {square}",
            f"E[(x + {a}) - x] == {a}",
            f"E[x/{a}*{a}] == E[x]",
            f"E[sin({a}*x)^2 + cos({a}*x)^2] == 1",
        ]
    )


def cents(rng):
    rows, dtype = rng.randint(5, 60), rng.choice(["float64", "float64", "float32"])
    top = 10 ** rng.randint(3, 5 if dtype == "float32" else 10)
    a, b = ([Fraction(k, 100) for k in rng.sample(range(top), rows)] for _ in range(2))
    frame = _frame(dtype, a=a, b=b, total=map(operator.add, a, b))
    forms = ["E[total] == E[a] + E[b]", "E[total - a - b] == 0", "E[total - a] >= E[b]"]
    constraints, p = [rng.choice(forms)], [1 / rows] * rows
    if rng.random() < 0.6:
        p = _tilt(rng, a)
        constraints.insert(rng.randint(0, 1), f"E[a] == {float(mean(p, a))}")
    call = f"solve({frame}, {constraints}, {method(rng)})"
    return Case(call, [Figure("found.p", p, TOLERANCES[dtype])])


def constant(rng):
    k, j = rng.randint(2, 99), rng.randint(1, 9)
    spellings = [f"{k / 10}", f"0.1 * {k}", f"{(k - 1) / 10} + 0.1", f"{k * j / 10} / {j}"]
    values = rng.choices(spellings, k=rng.randint(3, 12))
    sense = rng.choice(["==", "<=", ">="])
    call = f"solve([{', '.join(values)}], 'E[x] {sense} {k / 10}', {method(rng)})"
    return Case(call, [Figure("found.p", [1 / len(values)] * len(values))])


def identity(rng):
    x = range(1, rng.randint(5, 40))
    p = _tilt(rng, x)
    constraints = rng.sample([f"E[x] == {float(mean(p, x))}", _identity(rng)], 2)
    return Case(f"solve({x}, {constraints}, {method(rng)})", [Figure("found.p", p)])


def shares(rng):
    cuts = [sorted(rng.sample(range(1, 1000), 2)) for _ in range(rng.randint(10, 50))]
    rows = [[Fraction(k, 1000) for k in (low, high - low, 1000 - high)] for low, high in cuts]
    columns = dict(zip("abc", zip(*rows, strict=True), strict=True))
    p, dtype = _tilt(rng, columns["a"], columns["b"]), rng.choice(list(TOLERANCES))
    *constraints, last = (f"E[{name}] == {float(mean(p, c))}" for name, c in columns.items())
    constraints.append(rng.choice([last, "E[a] + E[b] + E[c] == 1", "E[a + b + c] == 1"]))
    call = f"solve({_frame(dtype, **columns)}, {rng.sample(constraints, 3)}, {method(rng)})"
    return Case(call, [Figure("found.p", p, TOLERANCES[dtype])])


def edge(rng):
    base, parts = rng.randint(1, 9) * 10 ** rng.randint(1, 6), rng.choice([10, 100])
    rests = [Fraction(k, parts) for k in rng.sample(range(1, 30), rng.randint(2, 8))]
    end, sense = rng.choice([(max(rests), ">="), (min(rests), "<=")])
    constraint = f"E[x - {base}] {rng.choice(['==', sense])} {float(end)}"
    call = f"solve({_shown(base + rest for rest in rests)}, {constraint!r}, {method(rng)})"
    return Case(call, [Figure("found.p", [rest == end for rest in rests])], "boundary")


def grid(rng):
    step = Fraction(rng.choice(["0.1", "0.01", "0.05", "0.2", "0.3", "0.001"]))
    first, count = rng.choice([0, rng.randint(-20, 5)]), rng.randint(5, 30)
    x = [(first + k) * step for k in range(count)]
    low, high, past = _shown([x[0], x[-1], x[-1] + step / 2])
    support = rng.choice(
        [
            f"np.arange({low}, {past}, {float(step)})",
            f"np.linspace({low}, {high}, {count})",
            f"np.arange({first}, {first + count}) * {float(step)}",
            f"np.float32({_shown(x)})",
        ]
    )
    cut = 0 if x[0] < 0 < x[-1] and rng.random() < 0.3 else rng.choice(x[1:-1])
    sign, chance = rng.choice(list(COMPARISONS)), rng.randint(5, 95) / 100
    p, at = _split([COMPARISONS[sign](value, cut) for value in x], chance), rng.randrange(count)
    figures = [
        Figure("found.p", p),
        Figure(f"found.pmf({float(x[at])})", p[at]),
        Figure(f"found.cdf({float(x[at])})", sum(p[: at + 1])),
    ]
    return Case(f"solve({support}, 'P[x {sign} {float(cut)}] == {chance}', {method(rng)})", figures)


def identifiers(rng):
    dtype, top = rng.choice([("int64", 2**63), ("uint64", 2**64)])
    base = rng.choice([2**53, 10**17, rng.randrange(2**53, top - 50)])
    ids = [base + k for k in rng.sample(range(30), rng.randint(3, 10))]
    cut, sign = rng.choice(sorted(ids)[1:-1]), rng.choice(list(COMPARISONS))
    chance = rng.randint(5, 95) / 100
    p = _split([COMPARISONS[sign](value, cut) for value in ids], chance)
    call = f"solve({_frame(dtype, id=ids)}, 'P[id {sign} {cut}] == {chance}', {method(rng)})"
    return Case(call, [Figure("found.p", p)])


def overflow(rng):
    tops = {"int8": 2**7, "uint8": 2**8, "int16": 2**15, "int32": 2**31, "int64": 2**40}
    (dtype, top), rows = rng.choice(list(tops.items())), rng.randint(5, 40)
    a, b = (rng.sample(range(top), rows) for _ in range(2))
    text = rng.choice(["{a} * {a}", "{a} * {b}", "{a} + {b}", "{a} - {b}", "{a} ** 3", "100 * {a}"])
    exact = eval("lambda a, b: " + text.format(a="a", b="b"))
    values = list(map(exact, a, b))
    p = _tilt(rng, values)
    feature = rng.choice(
        [
            repr(text.format(a="a", b="b")),
            "lambda d: " + text.format(a="d.a", b="d.b"),
            "lambda d: " + text.format(a="d['a'].to_numpy()", b="d['b'].to_numpy()"),
        ]
    )
    constraint = f"E({feature}) == {float(mean(p, values))}"
    call = f"solve({_frame(dtype, a=a, b=b)}, {constraint}, {method(rng)})"
    return Case(call, [Figure("found.p", p)])


def endless_identity(rng):
    size = spread(rng, 0.3, 3)
    at, ratio = rng.randint(1, 3), size / (1 + size)
    normal = math.exp(-(at**2) / size / 2) / math.sqrt(2 * math.pi * size)
    support, constraints, figure, truth = rng.choice(
        [
            ("Interval(0)", [f"E[x] == {size}"], "pdf", math.exp(-at / size) / size),
            ("Integers(0)", [f"E[x] == {size}"], "pmf", (1 - ratio) * ratio**at),
            ("Interval()", [f"E[x^2] == {size}"], "pdf", normal),
            (f"Interval(0, {at + 1})", [], "pdf", 1 / (at + 1)),
        ]
    )
    constraints.insert(rng.randint(0, 1), _identity(rng))
    return Case(f"solve({support}, {constraints})", [Figure(f"found.{figure}({at})", truth)])


KINDS = {
    cents: 3,
    constant: 1,
    identity: 2,
    shares: 2,
    edge: 2,
    grid: 4,
    identifiers: 2,
    overflow: 2,
    endless_identity: 2,
}
