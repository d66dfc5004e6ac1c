"""The random configurations that normalize regret, whichever tuners take part."""

import numpy as np

from bench.config.settings import Settings
from bench.config.space import Params, Space
from bench.search.search import make_params_key
from bench.storage.arena import ReferenceId
from bench.utils.seeds import derive_seed

_CONFIGURATIONS_PER_TRIAL = 2
_MIN_SAMPLE_SIZE = 20
# A space with fewer configurations than the sample is covered by this many draws for each.
_MAX_DRAWS_PER_CONFIGURATION = 20


def make_reference_id(task: str, split: str, settings: Settings) -> ReferenceId:
    size = max(_MIN_SAMPLE_SIZE, _CONFIGURATIONS_PER_TRIAL * settings.trials)
    return ReferenceId(task, split, derive_seed(settings.seed, "regret reference", split), size)


def sample_configurations(space: Space, count: int, seed: int) -> list[Params]:
    """Return up to `count` distinct random configurations. A larger `count` appends to them."""
    rng, configurations = np.random.default_rng(seed), {}
    for _ in range(count * _MAX_DRAWS_PER_CONFIGURATION):
        values = {name: values.from_unit(rng.random()) for name, values in space.searched.items()}
        params = space.validate_params(values)
        configurations[make_params_key(params)] = params
        if len(configurations) == count:
            break
    return list(configurations.values())
