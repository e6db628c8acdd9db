"""Longest paths, against a plain walk over every node."""

import numpy as np
import pytest

from tracelens_bottlenecks.solver import Solver


def walked(chain, rank, edges, step):
    time = {}
    for node in np.argsort(rank).tolist():
        follows = node > 0 and chain[node - 1] == chain[node]
        arrivals = [time[source] + weight for source, target, weight in edges if target == node]
        time[node] = max([step[node] + (time[node - 1] if follows else 0), *arrivals])
    return [time[node] for node in range(len(chain))]


@pytest.mark.parametrize(("chains", "in_waves"), [(3, False), (60, True)])
@pytest.mark.parametrize("seed", range(3))
def test_few_chains_and_many_give_the_longest_paths(chains, in_waves, seed):
    random, length = np.random.default_rng(seed), 8
    chain, level = np.divmod(np.arange(chains * length), length)
    rank = level * chains + chain
    source, target = random.integers(len(chain), size=(2, 4 * len(chain)))
    source, target = (end[level[source] < level[target]] for end in (source, target))
    step = random.integers(1, 20, len(chain)).astype(float)
    weight = np.where(
        random.random(len(source)) < 0.1, -np.inf, random.integers(30, size=len(source))
    )

    solver = Solver(chain, rank, source, target, np.arange(len(chain)))
    assert bool(solver._waves) == in_waves
    edges = list(zip(source.tolist(), target.tolist(), weight.tolist(), strict=True))
    assert solver.times(step, weight).tolist() == walked(chain, rank, edges, step)
