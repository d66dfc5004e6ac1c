"""The folds that cross-fit a statistic of the target within one set of training rows."""

import numpy as np
import pandas as pd

from bench.data.splitting.forward import FoldMasks

_FOLD_COUNT, _LARGE_FOLD_COUNT, _LARGE_ROW_COUNT = 5, 3, 10_000
_TIME_BLOCK_COUNT = 8
_GROUP_FOLDS_PER_TIME_BLOCK = 2


def make_cross_fitting_folds(groups: np.ndarray, order: np.ndarray | None) -> list[FoldMasks]:
    """Return (training, held-out) masks, in which each row is held out at most once.

    A fold never trains on a held-out row's group. With `order`, it trains only on earlier times,
    so the first block of time is never held out.
    """
    codes = pd.factorize(groups)[0]
    shuffled = np.random.default_rng(0).permutation(codes.max() + 1)[codes]
    if order is None:
        fold_count = _FOLD_COUNT if len(groups) < _LARGE_ROW_COUNT else _LARGE_FOLD_COUNT
        labels = shuffled % fold_count
        folds = [(labels != label, labels == label) for label in range(fold_count)]
    else:
        blocks = np.searchsorted(np.sort(order), order) * _TIME_BLOCK_COUNT // len(order)
        spans_blocks = len(np.unique(codes * _TIME_BLOCK_COUNT + blocks)) > codes.max() + 1
        labels = shuffled % (_GROUP_FOLDS_PER_TIME_BLOCK if spans_blocks else 1)
        folds = []
        for block in np.unique(blocks):
            for label in np.unique(labels):
                is_held_out = (blocks == block) & (labels == label)
                folds.append(((blocks < block) & ~np.isin(codes, codes[is_held_out]), is_held_out))
    return [(training, held_out) for training, held_out in folds if training.any() & held_out.any()]
