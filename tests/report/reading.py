"""Reads a formula of a derivation's text as a student would, with none of maxent's code."""

import math
import re

TOKEN = r"\d+\.?\d*|[A-Za-z]+[₀-₉]*|⁻?[⁰¹²³⁴-⁹]+|\S"
PLAIN = str.maketrans("₀₁₂₃₄₅₆₇₈₉⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "01234567890123456789-")
SIGNS = {"−": "-", "·": "*", "×": "*", "^": "**", "=": "==", "≤": "<=", "≥": ">=", "√": "sqrt"}
SIGNS |= {"{": "(", "}": ")", "Γ": "gamma"}
FUNCTIONS = {name: getattr(math, name) for name in ("exp", "log", "sqrt", "gamma", "sin", "cos")}
FUNCTIONS |= {"abs": abs, "max": max, "min": min, "C": math.comb, "atan": math.atan2}


def value_of(formula, **known):
    formula = re.sub(
        r"\|([^|]+)\|", r"abs(\1)", formula.replace("1{", "{").replace("atan2", "atan")
    )
    formula = re.sub(r"(\w)!", r"Γ(\1 + 1)", formula)
    functions, code = FUNCTIONS | {k: v for k, v in known.items() if callable(v)}, ["("]
    for token in re.findall(TOKEN, formula):
        own = f"**({token})" if re.match("[⁻⁰¹²³⁴-⁹]", token) else SIGNS.get(token, token)
        ended = re.search(r"[\w)]$", code[-1]) and code[-1] not in (*functions, "or", "and")
        if ended and re.match(r"[\w(]", own) and own not in ("or", "and"):
            code.append("*")
        code.append(own.translate(PLAIN))
    return eval(" ".join(code[1:]), {"π": math.pi, "e": math.e, **functions, **known})


def formulas(derivation, step):
    """The displayed formulas of one step, each on one line."""
    text = re.split(r"\n\d\. ", derivation.text())
    own = next(part for part in text if part.startswith(step))
    return [" ".join(block.split()) for block in own.split("\n\n") if block.startswith("    ")]
