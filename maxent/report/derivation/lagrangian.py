"""From the Lagrangian to the exponential form, and on to the dual function."""

from collections.abc import Iterator

from maxent.report.derivation.primal import caps, less_miss, normalisation, objective, soft_features
from maxent.report.derivation.symbols import Symbols
from maxent.report.document import Part
from maxent.report.notation import latex_sum, latex_times
from maxent.report.typesetting import Formula, Prose, series


def of_the_group(symbols: Symbols, letter: str) -> str:
    return symbols.fill(letter + "_{@g}" * symbols.grouped)


def _weight(symbols: Symbols, exponent: str) -> str:
    brackets = r"\Bigl(@exponent\Bigr)" if r"\sum" in exponent else "(@exponent)"
    return symbols.fill(r"@h \exp" + brackets, exponent=exponent)


def form(symbols: Symbols, exponent: str) -> Iterator[Formula]:
    """p, given all that stands in the exponential."""
    weight = _weight(symbols, exponent)
    if not symbols.capped:
        yield symbols.math("p(@x) = @weight", weight=weight)
        return
    (floors, ceilings), clipped = caps(symbols), symbols.fill("@u(@x)")
    for name, ends in (("max", floors), ("min", ceilings)):
        clipped = rf"\{name}({', '.join([clipped, *ends])})" if ends else clipped
    yield symbols.math("p(@x) = @clipped,", clipped=clipped)
    yield symbols.math(r"\text{where } @u(@x) = @weight", weight=weight)


def _multipliers(symbols: Symbols) -> Prose:
    say, targets = symbols.say, symbols.targets
    total = "each group's share" if symbols.grouped else "the total"
    first = say(f"Give {total} a multiplier $@own$", own=of_the_group(symbols, r"\lambda"))
    if not symbols.count:
        return Prose.of(first, ". The Lagrangian is")
    etas = series(Formula(symbols.eta(at)) for at in symbols.each)
    if symbols.count == 1:
        words = ", and the constraint a multiplier @etas."
    else:
        words = (
            ", and the constraints the multipliers @etas."
            if symbols.spelled
            else ", and constraint $@j$ a multiplier @etas."
        )
    if not targets.all_equal:
        words += (
            " An inequality either has room to spare, and then its multiplier is 0, or presses on "
            "a bound and acts as an equality there. That is called complementary slackness. The "
            "multiplier is positive at a lower bound, and negative at an upper one."
        )
    if not symbols.spelled or symbols.bands.any():
        own = "the target" + " of constraint $@j$" * (symbols.count > 1)
        words += (
            f" Write $@bound$ for {own}"
            + ", or the bound that it presses on" * (not targets.all_equal)
            + "."
        )
    return Prose.of(first, say(words, etas=etas, bound=symbols.bound(None)), " The Lagrangian is")


def _priced(symbols: Symbols, at: int | None) -> str:
    bound = symbols.bound(at)
    gap = less_miss(symbols, at) + ("" if bound == "0" else f" - {bound}".replace("- -", "+ "))
    return rf"{symbols.eta(at)} \, " + (gap if gap == symbols.mean(at) else f"({gap})")


def _lagrangian(symbols: Symbols) -> Formula:
    total, share = normalisation(symbols)
    each = symbols.fill(r"\sum_{@g} ") * symbols.grouped
    own = of_the_group(symbols, r"\lambda")
    terms = [objective(symbols), rf"{each}{own} \Bigl({total} - {share}\Bigr)"]
    if symbols.count:
        terms.append(symbols.over_features(_priced(symbols, at) for at in symbols.each))
    return Formula("L = " + latex_sum(terms))


def lagrangian_parts(symbols: Symbols) -> Iterator[Part]:
    say, math = symbols.say, symbols.math
    multiplier, level = of_the_group(symbols, r"\lambda"), of_the_group(symbols, "A")
    yield _multipliers(symbols)
    yield _lagrangian(symbols)
    near = " near one point" if symbols.continuous else " at one outcome"
    inside = ", unless it is held at a bound" * symbols.capped
    where = " at each $@x$ of each group $@g$" * symbols.grouped
    yield say(
        f"At the maximum, no small change in $p${near} can raise $L${inside}. So the derivative "
        f"is zero{where}:"
    )
    tilt = [symbols.exponent] * bool(symbols.count)
    slope = latex_sum([symbols.fill(r"-\log @ratio - 1"), multiplier, *tilt])
    yield math(r"\frac{\partial L}{\partial p(@x)} = @slope = 0", slope=slope)
    if not (symbols.count or symbols.capped or symbols.grouped or symbols.backend.functions):
        yield from _normalisation_alone(symbols)
        return
    clipped = (
        " Where that would break a bound, $L$ is greatest at the bound:" if symbols.capped else ""
    )
    emerges = " Nothing assumed an exponential, yet one appears:" if symbols.count else ""
    yield say(
        "Solve for $p(@x)$, and write $@level = 1 - @own$." + (clipped or emerges),
        level=level,
        own=multiplier,
    )
    yield from form(symbols, latex_sum([*tilt, f"-{level}"]))
    if symbols.backend.functions:
        yield say(
            "That leaves out the further constraints. Each of them that binds adds its own "
            "multiplier times its gradient to the exponent. The gradient depends on $p$, which can "
            "bend $p$ out of this form."
        )
    elif symbols.capped:
        own = "each group its share" if symbols.grouped else "a total of 1"
        yield say(f"Here $@level$ is the number that gives {own}.", level=level)
    else:
        yield from _levels(symbols)
    if symbols.targets.any_soft:
        yield from _misses(symbols)


def _levels(symbols: Symbols) -> Iterator[Part]:
    say, math = symbols.say, symbols.math
    weight = _weight(symbols, symbols.exponent if symbols.count else "0")
    if not symbols.grouped:
        yield say(
            "The total must be 1, and that fixes $A$, which is called the log-partition function:"
        )
        yield math(r"A = \log @sum @weight @dx", weight=weight)
        return
    yield say("Each group must have its share, and that fixes its $A_{@g}$:")
    yield math(r"A_{@g} = -\log \pi_{@g} + \log \sum_{@x \in @g} @weight", weight=weight)
    yield say(
        r"Within a group, the probability $p(@x \mid @g) = p(@x) / \pi_{@g}$ is therefore "
        "proportional to $@weight$. This is the logit model, with the multipliers as its "
        "coefficients.",
        weight=weight,
    )


def _misses(symbols: Symbols) -> Iterator[Part]:
    yield symbols.say(
        "The derivative of $L$ in a miss is zero too, so a miss grows with its multiplier:"
    )
    if symbols.targets.correlation is not None:
        yield Formula(r"\delta = -S \, \eta")
        return
    each = (
        rf"{symbols.miss(at)} = -{symbols.error(at)}^2 \, {symbols.eta(at)}"
        for at in soft_features(symbols)
    )
    yield Formula(r", \qquad ".join(each))


def _normalisation_alone(symbols: Symbols) -> Iterator[Part]:
    if symbols.flat:
        yield symbols.say(
            "Solve for $p(@x)$. No $@x$ is left on the right, so $p$ is the same everywhere:"
        )
    else:
        yield symbols.say(
            "Solve for $p(@x)$. It is the prior, times a constant that makes the total 1:"
        )
    yield symbols.math(r"p(@x) = @h \exp(\lambda - 1)")


def _dual_function(symbols: Symbols) -> str:
    if symbols.spelled:
        bounds = ((symbols.bound(at), symbols.eta(at)) for at in symbols.each)
        terms = [
            f"-{latex_times(bound, eta)}".removeprefix("--")
            for bound, eta in bounds
            if bound != "0"
        ]
    else:
        terms = ["-" + symbols.over_features([latex_times(symbols.bound(None), symbols.eta())])]
    if symbols.targets.correlation is not None:
        terms.append(r"\tfrac{1}{2} \eta^\top S \, \eta")
    elif symbols.targets.any_soft:
        squares = (
            rf"\tfrac{{1}}{{2}} {symbols.error(at)}^2 \, {symbols.eta(at)}^2"
            for at in soft_features(symbols)
        )
        terms.append(symbols.over_features(squares))
    return latex_sum(["A", *terms])


def dual_parts(symbols: Symbols) -> Iterator[Part]:
    say, several = symbols.say, symbols.count > 1
    if symbols.capped:
        yield say(
            "Putting this $p$ back into $L$ leaves a convex function of the multipliers alone, "
            "called the dual function. It is least where the constraints hold."
        )
        return
    mean = r", where $A = \sum_{@g} \pi_{@g} A_{@g}$" * symbols.grouped
    eta = say(r"the multipliers, together $\eta$" if several else r"$\eta$")
    yield say(
        "Put this $p$ back into $L$. What is left depends only on @eta, and is called the dual "
        f"function{mean}:",
        eta=eta,
    )
    yield Formula(rf"D(\eta) = {_dual_function(symbols)}")
    one = symbols.count == 1 and symbols.spelled
    slope = symbols.mean(0 if one else None) if one or not symbols.spelled else None
    moments = (
        r"$\partial A / \partial @eta = @slope$"
        if slope
        else "that its slope in each multiplier is the mean in that constraint"
    )
    signs = ", among multipliers of the right signs," * (not symbols.targets.all_equal)
    yield say(
        f"Differentiating $A$ shows {moments}. So $D$, which is convex, is least{signs} exactly "
        f"where the constraint{'s hold' if several else ' holds'}"
        + ", misses included: the squared terms have minus the miss as their slope"
        * symbols.targets.any_soft
        + ".",
        eta=symbols.eta(),
        slope=slope,
    )
