"""Grid search over scikit-learn's `ParameterGrid`."""

import math
from collections.abc import Iterator
from itertools import count

from sklearn.model_selection import ParameterGrid

from bench.config.space import Choice, Params, Space
from bench.tuners.base import Tuner


class Grid(Tuner):
    def __init__(self, space: Space, seed: int) -> None:
        super().__init__(space, seed)
        self._configurations = self._iterate_configurations()

    def ask(self) -> Params | None:
        return next(self._configurations, None)

    def tell(self, params: Params, score: float) -> None:
        pass

    def _iterate_configurations(self) -> Iterator[Params]:
        grid = ParameterGrid(
            {
                name: d.values if isinstance(d, Choice) else range(int(d.low), int(d.high) + 1)
                for name, d in self.space.searched.items()
            }
        )
        # Golden-ratio strides visit each configuration once and spread a short budget evenly.
        size = len(grid)
        stride = next(s for s in count(round(0.618 * size)) if math.gcd(s, size) == 1)
        seen: set[str] = set()
        for step in range(size):
            params = self.space.complete(grid[(self.seed + step * stride) % size])
            if (key := repr(params)) not in seen:
                seen.add(key)
                yield params
