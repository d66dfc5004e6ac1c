"""Make forward-chaining folds, which train on the past and can also keep groups disjoint."""

from typing import TypeAlias

import numpy as np
import pandas as pd

FoldMasks: TypeAlias = tuple[np.ndarray, np.ndarray]
"""A fold's training mask and test mask."""


def make_forward_folds(
    order: np.ndarray,
    groups: np.ndarray | None,
    fold_count: int,
    seed: int,
    min_training_times: int,
    is_testable: np.ndarray,
) -> list[FoldMasks]:
    """Return up to `fold_count` folds, whose test rows are later than their training rows.

    Only the rows in `is_testable` are tested, and never those of the first `min_training_times`
    distinct times.
    """
    times = pd.factorize(order, sort=True)[0]
    first_test_time = max(min_training_times, (times.max(initial=0) + 1) // (fold_count + 1))
    test_times = np.unique(times[is_testable & (times >= first_test_time)])
    if not len(test_times):
        return []
    fold_count = min(fold_count, len(test_times))
    blocks = (np.searchsorted(test_times, times, side="right") - 1) * fold_count // len(test_times)
    folds = [(blocks < block, (blocks == block) & is_testable) for block in range(fold_count)]
    return folds if groups is None else _separate_groups(folds, groups, seed)


def _separate_groups(folds: list[FoldMasks], groups: np.ndarray, seed: int) -> list[FoldMasks]:
    """Test each group in one of the time blocks where it has rows, and omit it from that training.

    A group with a short time span is thus tested in its only block, and a panel's groups are
    distributed evenly.
    """
    group_count = groups.max() + 1

    def mark_groups(row_mask: np.ndarray) -> np.ndarray:
        return np.bincount(groups[row_mask], minlength=group_count) > 0

    remaining_blocks = np.sum([mark_groups(test_mask) for _, test_mask in folds], axis=0)
    shuffled_groups = np.random.default_rng(seed).permutation(group_count)
    separated = []
    for training_mask, test_mask in folds:
        candidates = shuffled_groups[
            (mark_groups(test_mask) & (remaining_blocks > 0))[shuffled_groups]
        ]
        candidates = candidates[np.argsort(remaining_blocks[candidates], kind="stable")]
        chosen = candidates[: max(1, round(np.sum(1 / remaining_blocks[candidates])))]
        # Keep at least half of the earlier groups for training.
        is_in_training = mark_groups(training_mask)
        chosen = chosen[
            ~is_in_training[chosen]
            | (np.cumsum(is_in_training[chosen]) <= is_in_training.sum() // 2)
        ]
        remaining_blocks[candidates] -= 1
        remaining_blocks[chosen] = 0
        if len(chosen):
            is_chosen = np.isin(groups, chosen)
            separated.append((training_mask & ~is_chosen, test_mask & is_chosen))
    return separated
