"""Outer splits and inner folds."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import RepeatedKFold, TimeSeriesSplit

from bench import InputError
from bench.config.settings import Settings
from bench.data.splitting.splits import FULL_TRAINING_SET, Splitter
from bench.data.table import Table, TableInfo

seeds = st.integers(0, 1000)


def make_table(values, **structure):
    values = np.asarray(values, float)
    return Table(
        TableInfo(name="", target="y", columns=()), pd.DataFrame({"x": values}), values, **structure
    )


def iter_fold_indices(table, seed):
    """Yield the training and the held-out row indices of every outer and inner fold."""
    splitter = Splitter(table, Settings(seed=seed, repeats=2))
    for split in [*splitter.make_outer_splits(), splitter.make_final_split()]:
        if len(split.test):
            yield split.train, split.test
        for fold in split.inner_folds:
            assert not set(np.concatenate(split.get_fold_indices(fold))) & set(split.test)
            yield split.get_fold_indices(fold)


@given(st.integers(10, 80), seeds)
def test_outer_folds_match_sklearn_repeated_k_fold(row_count, seed):
    actual = Splitter(
        make_table(range(row_count)), Settings(seed=seed, repeats=2)
    ).make_outer_splits()
    expected = RepeatedKFold(n_splits=5, n_repeats=2, random_state=seed).split(np.arange(row_count))
    assert [list(split.test) for split in actual] == [list(test) for _, test in expected]


@given(seeds, st.booleans())
def test_duplicate_rows_and_groups_stay_in_one_fold(seed, is_grouped):
    units = np.random.default_rng(seed).integers(0, 30, 90)
    table = make_table(range(90), groups=units) if is_grouped else make_table(units)
    for train, held_out in iter_fold_indices(table, seed):
        assert len(held_out)
        assert not set(units[train]) & set(units[held_out])


@given(seeds)
def test_ordered_folds_test_only_later_rows(seed):
    times = pd.factorize(np.random.default_rng(seed).integers(0, 40, 90), sort=True)[0]
    for train, held_out in iter_fold_indices(make_table(range(90), order=times), seed):
        assert times[train].max() < times[held_out].min()


def make_groups_and_times(kind, rng):
    """Return the groups and times of a panel, or of groups with staggered start times."""
    groups = np.repeat(np.arange(30), 12)
    start = 0 if kind == "panel" else rng.integers(0, 100, 30)[groups]
    return groups, pd.factorize(start + np.tile(np.arange(12), 30), sort=True)[0]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["panel", "staggered"])
def test_grouped_ordered_folds_test_later_rows_of_unseen_groups(seed, kind):
    groups, times = make_groups_and_times(kind, np.random.default_rng(seed))
    table = make_table(range(360), groups=groups, order=times)
    for train, held_out in iter_fold_indices(table, seed):
        assert times[train].max() < times[held_out].min()
        assert not set(groups[train]) & set(groups[held_out])
    splitter = Splitter(table, Settings(seed=seed))
    test_groups = [set(groups[split.test]) for split in splitter.make_outer_splits()]
    assert sum(map(len, test_groups)) == len(set().union(*test_groups)) >= 15
    if kind == "panel":
        assert [*map(len, test_groups)] == [6] * 5
    final = splitter.make_final_split()
    assert list(final.get_fold_indices(FULL_TRAINING_SET)[0]) == list(range(360))
    validated = np.concatenate([final.get_fold_indices(fold)[1] for fold in final.inner_folds])
    assert sorted(validated) == list(np.flatnonzero(final.inner_fold_labels >= 0))


def test_ordered_folds_match_sklearn_time_series_split():
    actual = Splitter(make_table(range(60), order=np.arange(60)), Settings()).make_outer_splits()
    expected = TimeSeriesSplit(5).split(np.arange(60))
    assert [([*split.train], [*split.test]) for split in actual] == [
        ([*train], [*test]) for train, test in expected
    ]


@pytest.mark.parametrize("structure", ["groups", "order"])
def test_few_detected_groups_or_times_get_fewer_folds(structure):
    explicit = make_table(range(60), **{structure: np.arange(60) // 10})
    settings = Settings(outer_folds=10, folds=10)
    with pytest.raises(InputError, match="outer_folds=10") as raised:
        Splitter(explicit, settings).make_outer_splits()
    assert raised.value.parameter == "outer_folds"
    detected = replace(explicit, info=explicit.info.model_copy(update={"detected": True}))
    outer_splits = Splitter(detected, settings).make_outer_splits()
    assert [len(split.test) for split in outer_splits] == [10] * (6 if structure == "groups" else 4)


def test_earliest_holdout_rows_are_separated_from_their_groups():
    row_indices = np.arange(62)
    table = make_table(
        row_indices, groups=row_indices % 10, order=row_indices % 60, holdout=row_indices >= 60
    )
    outer_splits = Splitter(table, Settings()).make_outer_splits()
    assert sorted(np.concatenate([split.test for split in outer_splits])) == [60, 61]
    assert not any(set(split.train % 10) & set(split.test % 10) for split in outer_splits)


def test_too_few_rows_raise_input_error():
    with pytest.raises(InputError, match="10 distinct rows") as raised:
        Splitter(make_table(range(6)), Settings()).make_outer_splits()
    assert raised.value.parameter == "outer_folds"


@pytest.mark.parametrize("structure", [{}, {"groups": np.arange(60) // 2}])
def test_folds_differ_by_seed_and_repeat(structure):
    table = make_table(range(60), **structure)
    splitters = [Splitter(table, Settings(seed=seed, repeats=2)) for seed in (0, 1)]
    assert (
        len({tuple(split.test) for splitter in splitters for split in splitter.make_outer_splits()})
        == 20
    )
    assert (
        len({tuple(splitter.make_final_split().inner_fold_labels) for splitter in splitters}) == 2
    )


@pytest.mark.parametrize("structure", [{}, {"groups": np.arange(60) % 20}])
def test_holdout_rows_are_never_trained_on(structure):
    splitter = Splitter(make_table(range(60), holdout=np.arange(60) >= 45, **structure), Settings())
    assert max(split.train.max() for split in splitter.make_outer_splits()) == 44
    assert list(splitter.make_final_split().train) == list(range(45))
