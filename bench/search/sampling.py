"""Reduce a split to a random sample of its rows."""

from dataclasses import replace

import numpy as np

from bench.data.splitting.splits import Split, Splitter
from bench.storage.results import Results
from bench.utils.seeds import derive_seed


def sample_inner_folds(split: Split, max_row_count: int | None, seed: int) -> Split:
    """Return `split` with at most `max_row_count` rows in its inner folds, and all in `train`."""
    if max_row_count is None or len(split.train) <= max_row_count:
        return split
    rng = np.random.default_rng(derive_seed(seed, "inner sample", split.name))
    labels, masks = split.inner_fold_labels, split.inner_training_masks
    if masks is None:
        masks = labels != np.array(split.inner_folds)[:, None]
    is_kept = _select_training_rows(split, max_row_count, rng)
    return replace(
        split,
        inner_fold_labels=np.where(is_kept, labels, -1),
        inner_training_masks=masks & is_kept,
        has_inner_sample=True,
    )


def sample_split(split: Split, train_count: int, test_count: int, seed: int) -> Split:
    """Return `split` with at most this many training rows and test rows."""
    if train_count >= len(split.train) and test_count >= len(split.test):
        return split
    rng = np.random.default_rng(derive_seed(seed, "sample", split.name))
    is_kept, masks = _select_training_rows(split, train_count, rng), split.inner_training_masks
    return replace(
        split,
        train=split.train[is_kept],
        test=np.sort(rng.permutation(split.test)[:test_count]),
        inner_fold_labels=split.inner_fold_labels[is_kept],
        inner_training_masks=None if masks is None else masks[:, is_kept],
    )


def restore_outer_splits(results: Results) -> list[Split]:
    """Return the outer splits that a run scored, which a time limit may have reduced."""
    settings, counts = results.info.settings, results.splits.set_index("split")
    return [
        sample_split(
            split,
            counts.at[split.name, "train_rows"],
            counts.at[split.name, "test_rows"],
            settings.seed,
        )
        for split in Splitter(results.table, settings).make_outer_splits()
        if split.name in counts.index
    ]


def _select_training_rows(split: Split, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of `count` rows of `split.train`, in proportion from each inner fold.

    Every fold keeps rows to train on and to validate on.
    """
    labels, priorities = split.inner_fold_labels, np.empty(len(split.train))
    for label in np.unique(labels):
        indices = np.flatnonzero(labels == label)
        priorities[indices] = rng.permutation(len(indices)) / len(indices)
    for mask in () if split.inner_training_masks is None else split.inner_training_masks:
        priorities[np.flatnonzero(mask)[priorities[mask].argmin()]] = 0
    is_kept = priorities == 0
    is_kept[np.argsort(priorities, kind="stable")[:count]] = True
    return is_kept
