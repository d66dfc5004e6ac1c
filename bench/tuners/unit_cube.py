"""Configurations as vectors in the unit cube, so that many are generated and scored at once."""

from typing import Any

import numpy as np

from bench.config.space import Choice, Params, Range, Space

# An integer range with more values is treated as continuous.
_MAX_INTEGER_LEVELS = 200
_MAX_PERTURBATION = 0.12
_MUTATION_STD = 0.2
_MEAN_MUTATED_DIMENSIONS = 2.0


def to_fraction(dimension: Choice | Range, value: Any) -> float:
    """Return the fraction that `dimension.from_unit` maps to `value`."""
    if isinstance(dimension, Range):
        return dimension.to_unit(value)
    # By representation, since 1 and 1.0 may both be choices.
    index = [*map(repr, dimension.sorted_values)].index(repr(value))
    return (index + 0.5) / len(dimension.values)


def _list_levels(dimension: Choice | Range) -> np.ndarray:
    """Return the fraction of each value of a discrete dimension, or nothing if it is continuous."""
    if isinstance(dimension, Choice):
        return (np.arange(len(dimension.values)) + 0.5) / len(dimension.values)
    if not dimension.integer or dimension.high - dimension.low > _MAX_INTEGER_LEVELS:
        return np.empty(0)
    values = range(int(dimension.low), int(dimension.high) + 1)
    return np.array([dimension.to_unit(value) for value in values])


class UnitCube:
    """A vector has one fraction per searched dimension, and is a row in an array of several."""

    def __init__(self, space: Space) -> None:
        self._space, self._dimensions = space, space.searched
        self._levels = [_list_levels(dimension) for dimension in space.searched.values()]
        self._is_categorical = np.array(
            [isinstance(d, Choice) and not d.ordinal_values for d in space.searched.values()], bool
        )
        self.dimension_count = len(self._levels)
        widths = [
            len(v) if c else 1 for v, c in zip(self._levels, self._is_categorical, strict=True)
        ]
        self.feature_dimensions = np.repeat(np.arange(self.dimension_count), widths)
        """For each column of `encode`'s result, the index of its dimension."""
        self._conditions = self._index_conditions()

    def to_vector(self, params: Params) -> np.ndarray:
        return np.array(
            [to_fraction(d, params[n]) if n in params else 0.5 for n, d in self._dimensions.items()]
        )

    def to_params(self, vector: np.ndarray) -> Params:
        pairs = zip(self._dimensions.items(), vector.tolist(), strict=True)
        return self._space.complete({name: d.from_unit(fraction) for (name, d), fraction in pairs})

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return self._round(rng.random((count, self.dimension_count)))

    def mutate(self, rng: np.random.Generator, parents: np.ndarray, count: int) -> np.ndarray:
        """Return `count` vectors that each differ from one of `parents` in a few dimensions."""
        vectors = parents[rng.integers(len(parents), size=count)]
        stds = np.array(
            [max(_MUTATION_STD, 1 / len(v)) if len(v) else _MUTATION_STD for v in self._levels]
        )
        shifted = np.clip(vectors + stds * rng.normal(size=vectors.shape), 0, 1)
        changed = np.where(self._is_categorical, rng.random(vectors.shape), shifted)
        probability = _MEAN_MUTATED_DIMENSIONS / self.dimension_count
        return self._round(np.where(rng.random(vectors.shape) < probability, changed, vectors))

    def perturb(self, rng: np.random.Generator, vector: np.ndarray, count: int) -> np.ndarray:
        """Return `count` vectors near `vector`, with its categories."""
        steps = rng.uniform(-_MAX_PERTURBATION, _MAX_PERTURBATION, (count, len(vector)))
        return self._round(np.clip(vector + steps * ~self._is_categorical, 0, 1))

    def encode(self, vectors: np.ndarray) -> np.ndarray:
        """Return the inputs of a kernel: categories are one-hot, and inactive values constant."""
        is_active = np.ones(vectors.shape, bool)
        for index, parent, is_satisfied in self._conditions:
            parent_levels = self._find_levels(parent, vectors[:, parent])
            is_active[:, index] = is_active[:, parent] & is_satisfied[parent_levels]
        columns = []
        for index, fractions in enumerate(vectors.T):
            if self._is_categorical[index]:
                one_hot = np.eye(len(self._levels[index]))[self._find_levels(index, fractions)]
                columns.append(0.5 * one_hot * is_active[:, [index]])
            else:
                columns.append(np.where(is_active[:, index], fractions, 0.5)[:, None])
        return np.hstack(columns)

    def _find_levels(self, index: int, fractions: np.ndarray) -> np.ndarray:
        levels = self._levels[index]
        return np.searchsorted((levels[1:] + levels[:-1]) / 2, fractions)

    def _round(self, vectors: np.ndarray) -> np.ndarray:
        for index, levels in enumerate(self._levels):
            if len(levels):
                vectors[:, index] = levels[self._find_levels(index, vectors[:, index])]
        return vectors

    def _index_conditions(self) -> list[tuple[int, int, np.ndarray]]:
        """Return each dependent dimension, its parent, and a mask of the activating levels."""
        indices, conditions = {name: index for index, name in enumerate(self._dimensions)}, []
        for name, index in indices.items():
            condition = self._space.conditions.get(name)
            if condition and condition.parent in indices:
                parent, dimension = indices[condition.parent], self._dimensions[condition.parent]
                if levels := self._levels[parent].tolist():
                    is_satisfied = [dimension.from_unit(f) in condition.values for f in levels]
                    conditions.append((index, parent, np.array(is_satisfied)))
        return conditions
