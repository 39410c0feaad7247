"""Random problems, judged by oracles that share no code with the product.

A judgement is the verdict in lower case if it is right, "gave up", or a fault in capitals.
"""

from random import Random

from tests.stress import figures, hidden, polytopes, rounding, units

SHARES = {polytopes: 30, units: 22, rounding: 26, hidden: 10, figures: 12}
MODULES = {module.__name__.rpartition(".")[2]: module for module in SHARES}
FAMILIES = {name: module.judge for name, module in MODULES.items()}


def family_of(seed):
    return Random(seed).choices(list(MODULES), list(SHARES.values()))[0]


def judge(seed):
    return FAMILIES[family_of(seed)](seed)
