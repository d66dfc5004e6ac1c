"""The epoch counts that both Hyperbands train for."""

import math

import numpy as np

from bench.config.space import Space
from bench.tuners.base import MIN_TRIAL_COUNT

REDUCTION_FACTOR = 3
"""One trial in this many is promoted."""


def compute_rungs(space: Space) -> dict[int, int]:
    """Return the epochs for each of the libraries' resources 1, 3, 9 and so on.

    On their own, the libraries would start at one epoch and spend the budget on trials too short
    to rank. These rungs are evenly spaced in the logarithm, from the space's lowest to its highest.
    """
    low, high = space.get_bounds(str(space.fidelity))
    rung_count = 1 + max(1, round(math.log(high / low, REDUCTION_FACTOR)))
    epochs = np.geomspace(low, high, rung_count)
    return {REDUCTION_FACTOR**index: round(count) for index, count in enumerate(epochs)}


def compute_first_bracket_sizes(space: Space) -> list[int]:
    """Return the trials per rung of the largest bracket that `MIN_TRIAL_COUNT` trials pay for."""
    rungs = compute_rungs(space)
    added_epochs = np.diff([0, *rungs.values()])
    for count in range(max(rungs), 0, -1):
        sizes = [math.ceil(count / resource) for resource in rungs]
        if sizes @ added_epochs <= MIN_TRIAL_COUNT * space.mean_fidelity:
            break
    return sizes
