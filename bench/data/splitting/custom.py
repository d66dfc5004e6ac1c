"""A split whose inner folds come from a scikit-learn splitter."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.config.names import FINAL_SPLIT
from bench.data.splitting.splits import FULL_TRAINING_SET, Split
from bench.errors import InputError


@dataclass(frozen=True)
class _CustomSplit(Split):
    """Its folds may overlap, so a row can occur several times in `validation_indices`."""

    folds: tuple[tuple[np.ndarray, np.ndarray], ...] = ()

    @property
    def inner_folds(self) -> tuple[int, ...]:
        return tuple(range(len(self.folds)))

    @property
    def validation_indices(self) -> np.ndarray:
        return np.concatenate([validation for _, validation in self.folds])

    @property
    def validation_folds(self) -> np.ndarray:
        return np.repeat(self.inner_folds, [len(validation) for _, validation in self.folds])

    def get_fold_indices(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        return super().get_fold_indices(fold) if fold == FULL_TRAINING_SET else self.folds[fold]


def make_custom_split(folds: Iterable[tuple[Any, Any]], is_kept: np.ndarray) -> Split:
    """Return the final split for (training, validation) indices into rows before `is_kept`."""
    new_indices = np.where(is_kept, np.cumsum(is_kept) - 1, -1)

    def renumber(indices: Any) -> np.ndarray:
        try:
            renumbered = new_indices[np.asarray(indices)]
        except IndexError as error:
            raise InputError(f"cv has invalid row indices: {error}.", "cv") from None
        return renumbered[renumbered >= 0]

    pairs = tuple((renumber(training), renumber(validation)) for training, validation in folds)
    if not pairs or not all(len(training) and len(validation) for training, validation in pairs):
        raise InputError("cv must give folds that each have training and validation rows.", "cv")
    rows = np.arange(is_kept.sum())
    is_ordered = all(training.max() < validation.min() for training, validation in pairs)
    return _CustomSplit(FINAL_SPLIT, -1, -1, rows, rows[:0], rows[:0], is_ordered, folds=pairs)
