"""Random problems, judged by oracles that share no code with the product.

A judgement is the verdict in lower case if it is right, "gave up", or a fault in capitals.
"""

from functools import partial
from random import Random

from tests.stress import figures, hidden, polytopes, rounding, units
from tests.stress.cases import draw

SHARES = {polytopes: 30, units: 22, rounding: 26, hidden: 10, figures: 12}
MODULES = {module.__name__.rpartition(".")[2]: module for module in SHARES}


def make_case(family, seed):
    module = MODULES[family]
    return module.make_case(seed) if module is polytopes else draw(module.KINDS, seed)


def _judge(family, seed):
    return polytopes.judge(seed) if family == "polytopes" else make_case(family, seed).judge()


FAMILIES = {family: partial(_judge, family) for family in MODULES}


def family_of(seed):
    return Random(seed).choices(list(MODULES), list(SHARES.values()))[0]


def judge(seed):
    return FAMILIES[family_of(seed)](seed)
