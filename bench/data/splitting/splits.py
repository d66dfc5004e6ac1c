"""Make outer splits and their inner folds: by time, by group, by both, or shuffled."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd

from bench.config.names import FINAL_SPLIT
from bench.config.settings import Settings
from bench.data.splitting.forward import FoldMasks, make_forward_folds
from bench.data.table import Table
from bench.errors import InputError, format_option
from bench.utils.seeds import derive_seed

FULL_TRAINING_SET = -1
"""The pseudo-fold that trains on all of a split's training rows and validates on none."""
# Inputs of `derive_seed`: changing either changes the folds of every run.
_OUTER_SEED_KEY, _INNER_SEED_KEY = "outer", "inner"


@dataclass(frozen=True)
class Split:
    """An outer split's training and test row indices, with the inner folds of the former."""

    name: str
    repeat: int
    fold: int
    train: np.ndarray
    test: np.ndarray
    inner_fold_labels: np.ndarray
    """The inner fold that validates each training row, or -1 if none does, as for the earliest."""
    is_time_ordered: bool
    inner_training_masks: np.ndarray | None = None
    """(inner folds, training rows) bool. If None, a fold trains on all rows that it omits from
    validation."""
    has_inner_sample: bool = False
    """Whether the inner folds use only a sample of the training rows."""

    @cached_property
    def key(self) -> str:
        """An identifier that differs between samples of one split, for the cache of fits."""
        return f"{self.name}:{len(self.train)}:{len(self.validation_indices)}"

    @property
    def location(self) -> str:
        """A phrase that identifies the split in a message, numbered as in predictions.csv."""
        if self.name == FINAL_SPLIT:
            return "in the search on all rows"
        repeat = f" of repeat {self.repeat}" if self.repeat else ""
        return f"in outer fold {self.fold}" + repeat

    @property
    def inner_folds(self) -> tuple[int, ...]:
        return tuple(range(self.inner_fold_labels.max() + 1))

    @property
    def validation_indices(self) -> np.ndarray:
        """The indices of the rows that some inner fold validates."""
        return self.train[self.inner_fold_labels >= 0]

    @property
    def validation_folds(self) -> np.ndarray:
        """The inner fold of each of `validation_indices`."""
        return self.inner_fold_labels[self.inner_fold_labels >= 0]

    def get_fold_indices(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the table's row indices that an inner `fold` trains on and validates on."""
        if fold == FULL_TRAINING_SET:
            return self.train.copy(), self.train[:0]
        is_validation, masks = self.inner_fold_labels == fold, self.inner_training_masks
        is_training = ~is_validation if masks is None else masks[fold]
        return self.train[np.flatnonzero(is_training)], self.train[np.flatnonzero(is_validation)]


class Splitter:
    """Makes a table's splits.

    Too few groups or times raise `InputError` if options set them, and give fewer folds if they
    were detected.
    """

    def __init__(self, table: Table, settings: Settings) -> None:
        self._table, self._settings = table, settings
        self._units = table.find_first_duplicates() if table.groups is None else table.groups
        self._unit_name = "distinct rows" if table.groups is None else "groups"
        self._is_training_row = np.arange(table.row_count) < table.training_row_count

    def make_outer_splits(self) -> list[Split]:
        return [
            split
            for repeat in range(self._settings.repeats)
            for split in self._make_repeat_splits(repeat)
        ]

    def make_final_split(self) -> Split:
        """Return the split that trains on all rows except a test file's, and tests on none."""
        split = self._make_split(
            FINAL_SPLIT, -1, -1, np.flatnonzero(self._is_training_row), np.arange(0)
        )
        if split is None:
            raise self._make_too_few_times_error()
        return split

    def _make_repeat_splits(self, repeat: int) -> list[Split]:
        for folds in self._iter_candidate_folds(repeat):
            if splits := self._make_splits(repeat, folds):
                return splits
        raise self._make_too_few_times_error()

    def _iter_candidate_folds(self, repeat: int) -> Iterator[list[FoldMasks]]:
        """Yield alternative sets of outer folds, the strictest first.

        The loader accepts dependent test rows only if the groups or the order were detected.
        """
        table = self._table
        if table.holdout is None:
            yield self._make_outer_folds(repeat, self._is_training_row, table.order)
            return
        if table.has_dependent_test_rows():
            yield self._make_outer_folds(repeat, table.holdout, table.order)
        # Test rows at the earliest times have no earlier rows to train on.
        if table.mark_test_rows_in_training_groups().any():
            yield self._make_outer_folds(repeat, table.holdout, order=None)
        yield [(self._is_training_row, table.holdout)]

    def _make_splits(self, repeat: int, folds: list[FoldMasks]) -> list[Split]:
        splits: list[Split] = []
        for training_mask, test_mask in folds:
            train = np.flatnonzero(training_mask & self._is_training_row)
            test = np.flatnonzero(test_mask)
            fold = len(splits)
            if split := self._make_split(f"{repeat}.{fold}", repeat, fold, train, test):
                splits.append(split)
        return splits

    def _make_outer_folds(
        self, repeat: int, is_testable: np.ndarray, order: np.ndarray | None
    ) -> list[FoldMasks]:
        table, fold_count = self._table, self._settings.outer_folds
        seed = derive_seed(self._settings.seed, _OUTER_SEED_KEY, repeat)
        if order is not None:
            self._check_count(order.max() + 1, fold_count + 2, "distinct times", "outer_folds")
            return make_forward_folds(order, table.groups, fold_count, seed, 2, is_testable)
        min_count = 2 * fold_count if table.groups is None else fold_count
        self._check_count(_count_distinct(self._units), min_count, self._unit_name, "outer_folds")
        labels = self._assign_shuffled_folds(repeat) if table.groups is None else None
        # Moving each duplicate row to the fold of its first occurrence can leave a fold empty.
        if labels is None or _count_distinct(labels) < fold_count:
            labels = _assign_group_folds(self._units, fold_count, seed)
        return [
            (labels != fold, (labels == fold) & is_testable)
            for fold in np.unique(labels[is_testable])
        ]

    def _assign_shuffled_folds(self, repeat: int) -> np.ndarray:
        # Imported lazily: it takes a second, and `predict` does not need it.
        from sklearn.model_selection import RepeatedKFold

        fold_count, seed = self._settings.outer_folds, self._settings.seed
        k_fold = RepeatedKFold(n_splits=fold_count, n_repeats=repeat + 1, random_state=seed)
        return _to_fold_labels([*islice(k_fold.split(self._units), repeat * fold_count, None)])[
            self._units
        ]

    def _make_split(
        self, name: str, repeat: int, fold: int, train: np.ndarray, test: np.ndarray
    ) -> Split | None:
        """Return the split with its inner folds, or None if the `train` rows allow none."""
        table, fold_count = self._table, self._settings.folds
        seed = derive_seed(self._settings.seed, _INNER_SEED_KEY, name)
        units = pd.factorize(self._units[train])[0]
        if table.order is None:
            unit_count = _count_distinct(units)
            self._check_count(unit_count, fold_count, f"{self._unit_name} to train on", "folds")
            if unit_count < 2:
                return None
            inner = _assign_group_folds(units, fold_count, seed)
            return Split(name, repeat, fold, train, test, inner, is_time_ordered=False)
        groups = None if table.groups is None else units
        folds = make_forward_folds(
            table.order[train], groups, fold_count, seed, 1, np.ones(len(train), bool)
        )
        if not folds:
            return None
        training_masks, validation_masks = map(np.array, zip(*folds, strict=True))
        inner = np.where(validation_masks.any(axis=0), validation_masks.argmax(axis=0), -1)
        return Split(
            name,
            repeat,
            fold,
            train,
            test,
            inner,
            is_time_ordered=True,
            inner_training_masks=training_masks,
        )

    def _check_count(self, count: int, min_count: int, unit_name: str, option: str) -> None:
        if count < min_count and not self._table.info.detected:
            raise InputError(
                f"Too few rows: {format_option(option, getattr(self._settings, option))} requires "
                f"at least {min_count} {unit_name}, but there are {count}. Add rows, or lower "
                f"{format_option(option)}.",
                parameter=option,
            )

    def _make_too_few_times_error(self) -> InputError:
        unit_name = "distinct times" if self._table.groups is None else "groups and distinct times"
        return InputError(
            f"Too few rows: there are not enough {unit_name} to predict later rows from earlier "
            "ones in both the outer and the inner folds."
        )


def _count_distinct(codes: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def _to_fold_labels(index_pairs: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Return the fold that tests each row, from scikit-learn's (train, test) `index_pairs`."""
    labels = np.empty(sum(map(len, index_pairs[0])), np.int32)
    for fold, (_, test) in enumerate(index_pairs):
        labels[test] = fold
    return labels


def _assign_group_folds(units: np.ndarray, fold_count: int, seed: int) -> np.ndarray:
    """Assign the rows to up to `fold_count` random folds, keeping each unit's rows together."""
    from sklearn.model_selection import GroupKFold

    folds = GroupKFold(min(fold_count, _count_distinct(units)), shuffle=True, random_state=seed)
    return _to_fold_labels(list(folds.split(units, groups=units)))
