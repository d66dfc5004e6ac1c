"""Detect groups of dependent rows, from a repeated ID or from repeated feature values."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bench.data.table import Table

# The name of a grouping that no single column defines. It is stored in a run's identity.
UNNAMED_GROUP = "subject"
MIN_GROUP_COUNT = 5
# A second, coarser ID must not merge hundreds of groups into a few.
_MIN_MERGED_GROUP_COUNT = 20
# A smaller fraction of repeated rows cannot bias a score much.
_MIN_REPEAT_FRACTION = 0.05
# The minimum if columns vary within a group: any table has rows that differ in only one or two.
_MIN_REVISIT_FRACTION = 0.25
_MIN_RATIO_TO_CHANCE = 4
# A column with at most this many values may be a factor of a designed experiment.
_MAX_FACTOR_LEVELS = 10
# A visit's number and date may vary within a group. With more varying columns, the rows are
# different entities that share a location.
_MAX_VARYING_COLUMNS = 2
_MAX_PAIR_COUNT = 20_000
_MAX_COMPARISON_COUNT = 4_000_000


@dataclass(frozen=True)
class Grouping:
    """An assignment of rows to groups."""

    codes: np.ndarray
    """(rows,) dense group codes, in order of first appearance."""
    name: str
    evidence: str
    """A clause for the note that explains the detection."""


def detect_groups(table: Table, id_codes: dict[str, np.ndarray]) -> Grouping | None:
    """Return the finest usable grouping, merged with the others where enough groups remain.

    `id_codes` has the group codes of each ID column.
    """
    first_duplicates = table.find_first_duplicates()
    distinct_indices = np.flatnonzero(first_duplicates == np.arange(table.row_count))
    candidates = [
        Grouping(codes, name, f"the ID {name!r} repeats") for name, codes in id_codes.items()
    ]
    candidates += _detect_feature_groups(table.drop_free_text(), distinct_indices)
    # Duplicate rows always share a fold, so they are not evidence of groups.
    candidates = [
        candidate
        for candidate in candidates
        if _is_usable_grouping(candidate.codes[distinct_indices], MIN_GROUP_COUNT)
    ]
    if not candidates:
        return None
    chosen, *others = sorted(candidates, key=lambda candidate: -candidate.codes.max())
    for other in [*others, Grouping(first_duplicates, "", "some rows are duplicates")]:
        merged = _merge_groups(chosen.codes, other.codes)
        is_coarser = merged.max() < chosen.codes.max()
        if is_coarser and _is_usable_grouping(merged, _MIN_MERGED_GROUP_COUNT):
            evidence = f"{chosen.evidence}, and {other.evidence}"
            chosen = Grouping(merged, UNNAMED_GROUP if other.name else chosen.name, evidence)
    return chosen


def _is_usable_grouping(codes: np.ndarray, min_group_count: int) -> bool:
    sizes = np.bincount(pd.factorize(codes)[0])
    repeat_count = len(codes) - len(sizes)
    is_splittable = len(sizes) >= min_group_count and sizes.max() <= len(codes) / 2
    return is_splittable and repeat_count >= _MIN_REPEAT_FRACTION * len(codes)


def _merge_groups(first_codes: np.ndarray, second_codes: np.ndarray) -> np.ndarray:
    """Return codes under which rows that share either code are in one group."""
    row_count = len(first_codes)
    edges = coo_array(
        (np.ones(row_count), (first_codes, row_count + second_codes)),
        shape=(2 * row_count, 2 * row_count),
    )
    return pd.factorize(connected_components(edges, directed=False)[1][first_codes])[0]


def _detect_feature_groups(features: pd.DataFrame, distinct_indices: np.ndarray) -> list[Grouping]:
    """Return at most one grouping by repeated features, tested on the distinct rows only."""
    if not _can_have_repeats(features):
        return []
    ranks, measurements = _rank_features(features, distinct_indices)
    for fixed in _iter_fixed_column_sets(ranks, measurements):
        varying = [name for name in ranks if name not in fixed]
        fixed_measurements = [name for name in measurements if name in fixed]
        # An experiment that sweeps one setting resembles repeated visits: require more evidence.
        if not varying:
            min_measurements, min_fraction = 1, _MIN_REPEAT_FRACTION
        else:
            are_visits = all(_is_visit_counter(features[name]) for name in varying)
            min_measurements, min_fraction = 2 if are_visits else 3, _MIN_REVISIT_FRACTION
        if len(fixed_measurements) < min_measurements:
            continue
        fixed_ranks = {name: ranks[name] for name in fixed}
        if _compute_excess_repeat_fraction(fixed_ranks, fixed_measurements[0]) >= min_fraction:
            keys = _hash_ranks(_rank_column(features[name]) for name in fixed)
            exception = f" except {' and '.join(map(repr, varying))}" if varying else ""
            evidence = f"rows share all features{exception} far more often than expected by chance"
            return [Grouping(pd.factorize(keys)[0], UNNAMED_GROUP, evidence)]
    return []


def _is_visit_counter(column: pd.Series) -> bool:
    """Return whether `column` has dates or evenly spaced numbers."""
    if column.dtype.kind != "f":
        return column.dtype.kind == "M"
    steps = np.diff(np.unique(column.dropna()))
    return len(steps) == 0 or np.mean(steps == steps.min()) > 0.8


def _can_have_repeats(features: pd.DataFrame) -> bool:
    """Reject a table whose values are nearly all distinct, without ranking every column."""
    varying_count = 0
    for _, column in features.items():
        varying_count += column.nunique(dropna=False) > (1 - _MIN_REPEAT_FRACTION) * len(column)
        if varying_count > _MAX_VARYING_COLUMNS:
            return False
    return True


def _rank_column(column: pd.Series) -> np.ndarray:
    """Return dense ranks, with missing values last."""
    ranks = column.factorize(sort=True, use_na_sentinel=False)[0]
    return ranks.astype(np.min_scalar_type(-ranks.max() - 2))


def _rank_features(
    features: pd.DataFrame, row_indices: np.ndarray
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Return each column's ranks, and the names of the measurements, the finest first.

    A measurement is a numeric or date column with many values. Columns that rank the rows alike,
    such as a dose and its logarithm, count once.
    """
    by_content: dict[int, tuple[str, np.ndarray]] = {}
    for name, column in features.items():
        column_ranks = _rank_column(column.iloc[row_indices])
        reversed_ranks = column_ranks.max() - column_ranks
        if column_ranks.any() and hash(reversed_ranks.tobytes()) not in by_content:
            by_content.setdefault(hash(column_ranks.tobytes()), (str(name), column_ranks))
    ranks = dict(by_content.values())
    measurements = [
        name
        for name, column_ranks in ranks.items()
        if features[name].dtype != "category" and column_ranks.max() >= _MAX_FACTOR_LEVELS
    ]
    return ranks, sorted(measurements, key=lambda name: _compute_tie_probability(ranks[name]))


def _compute_tie_probability(ranks: np.ndarray) -> float:
    return float(np.square(np.bincount(ranks) / len(ranks)).sum())


def _iter_fixed_column_sets(
    ranks: dict[str, np.ndarray], measurements: list[str]
) -> Iterator[list[str]]:
    """Yield the sets of columns that may be constant within a group, and last all columns.

    Among pairs of rows that tie in a fixed measurement, every other fixed column exceeds its
    chance tie rate by the same Cohen's kappa, which is the fraction of pairs within one group.
    """
    if not measurements:
        return
    tie_probabilities = np.array(
        [_compute_tie_probability(column_ranks) for column_ranks in ranks.values()]
    )
    pair_count = min(_MAX_PAIR_COUNT, _MAX_COMPARISON_COUNT // len(ranks))
    for anchor in measurements[: _MAX_VARYING_COLUMNS + 1]:
        left, right = _sample_tied_pairs(ranks[anchor], pair_count)
        if len(left):
            tie_rates = np.array(
                [
                    np.mean(column_ranks[left] == column_ranks[right])
                    for column_ranks in ranks.values()
                ]
            )
            kappas = pd.Series(
                (tie_rates - tie_probabilities) / (1 - tie_probabilities), list(ranks)
            )
            fixed = list(kappas.index[kappas >= kappas[measurements].drop(anchor).max() / 3])
            if 0 < len(ranks) - len(fixed) <= _MAX_VARYING_COLUMNS:
                yield fixed
    yield list(ranks)


def _sample_tied_pairs(ranks: np.ndarray, max_pair_count: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    row_indices = rng.permutation(len(ranks))
    row_indices = row_indices[np.argsort(ranks[row_indices], kind="stable")]
    tied = rng.permutation(np.flatnonzero(ranks[row_indices[:-1]] == ranks[row_indices[1:]]))
    tied = tied[:max_pair_count]
    return row_indices[tied], row_indices[tied + 1]


def _compute_excess_repeat_fraction(ranks: dict[str, np.ndarray], measurement: str) -> float:
    """Return the fraction of rows that repeat another, or 0 if a null model explains them.

    The first null model has independent columns. The second allows for correlated columns: it
    counts the rows that differ only by one rank in `measurement`.
    """
    other_keys = _hash_ranks(
        column_ranks for name, column_ranks in ranks.items() if name != measurement
    )
    keys = pd.Series(other_keys + ranks[measurement].astype(np.uint64))
    sizes = keys.value_counts(sort=False)
    match_counts = keys.map(sizes).to_numpy() - 1
    row_count = len(keys)
    expected_matches = np.full(row_count, row_count - 1.0)
    for column_ranks in ranks.values():
        expected_matches *= ((np.bincount(column_ranks) - 1) / (row_count - 1))[column_ranks]
    is_excess = match_counts > _MIN_RATIO_TO_CHANCE * expected_matches
    group_sizes = match_counts[is_excess] + 1
    repeat_count = np.sum(1 - 1 / group_sizes)
    has_neighbor = (keys[is_excess] + 1).map(sizes).notna().to_numpy()
    chance_repeat_count = np.sum(has_neighbor * (1 - 1 / group_sizes))
    # Many rows with one value, such as all zeros, count as one group.
    group_count = round(np.sum(1 / group_sizes))
    is_significant = (
        group_count >= MIN_GROUP_COUNT and repeat_count > _MIN_RATIO_TO_CHANCE * chance_repeat_count
    )
    return repeat_count / row_count if is_significant else 0.0


def _hash_ranks(columns: Iterable[np.ndarray]) -> np.ndarray:
    """Return a hash of each row's ranks in `columns`."""
    keys = np.zeros(1, np.uint64)
    for ranks in columns:
        keys = pd.util.hash_array(keys + ranks.astype(np.uint64))
    return keys
