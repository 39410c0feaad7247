"""The long run: python -m tests.stress 20000"""

import argparse
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor

from tests.stress import FAMILIES, family_of, make_case


def _judge(family, seed):
    return FAMILIES[family](seed)


def show(family, seed):
    print(make_case(family, seed).script(), flush=True)
    result = _judge(family, seed)
    print(f"# {family}, seed {seed}: {result}")
    return result[0].isupper()


def run(families, seeds, processes):
    with ProcessPoolExecutor(processes) as pool:
        results = list(pool.map(_judge, families, seeds, chunksize=25))
    table = defaultdict(list)
    for family, result, seed in zip(families, results, seeds, strict=True):
        table[family, result].append(seed)
    for family, result in sorted(table, key=lambda key: (key[0], -len(table[key]))):
        examples = table[family, result]
        fine = result[0].islower() and result != "gave up"
        print(f"{family:10}{len(examples):7,}  {result}{'' if fine else f'  {examples[:8]}'}")
    wrong, given_up = sum(result[0].isupper() for result in results), results.count("gave up")
    print(f"{len(seeds):,} problems: {wrong:,} wrong, {given_up:,} given up")
    return wrong > 0 or given_up > 0.005 * len(seeds)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.stress", description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=1000)
    parser.add_argument("first_seed", type=int, nargs="?", default=0)
    parser.add_argument("--seed", type=int, help="print one case as a script, and judge it")
    parser.add_argument("--family", choices=FAMILIES, help="give every seed to this family")
    parser.add_argument("--processes", type=int, help="by default, one a core")
    options = parser.parse_args()
    if options.seed is not None:
        return show(options.family or family_of(options.seed), options.seed)
    seeds = range(options.first_seed, options.first_seed + options.count)
    return run([options.family or family_of(seed) for seed in seeds], seeds, options.processes)


if __name__ == "__main__":
    sys.exit(main())
