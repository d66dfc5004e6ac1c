import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from bench.config.settings import Settings
from bench.config.source import Source
from bench.data.loader import load_table
from bench.data.splitting.splits import Splitter
from bench.models.neural.learner import NetworkLearner
from bench.search.sampling import sample_inner_folds, sample_split
from tests.support import MINIMAL_OPTIONS, make_quadratic_table


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("structure", [(), ("group_by",), ("order_by",), ("group_by", "order_by")])
def test_sampled_folds_are_nonempty_subsets_of_the_original_ones(structure, seed):
    rng = np.random.default_rng(seed)
    frame = make_quadratic_table(600, seed)
    frame = frame.assign(group_by=rng.integers(40, size=600), order_by=rng.integers(90, size=600))
    table = load_table(Source(data=frame, target="y", **{name: name for name in structure}))
    split = Splitter(table, Settings(seed=seed)).make_outer_splits()[-1]
    inner_sample, sample = sample_inner_folds(split, 50, seed), sample_split(split, 40, 9, seed)
    np.testing.assert_array_equal(inner_sample.train, split.train)
    assert len(inner_sample.validation_indices) <= 50
    assert (len(sample.train), len(sample.test)) == (40, 9)
    assert set(sample.test) < set(split.test)
    assert len({split.key, inner_sample.key, sample.key}) == 3
    for sampled in (inner_sample, sample):
        assert sampled.inner_folds == split.inner_folds
        for fold in split.inner_folds:
            pairs = zip(sampled.get_fold_indices(fold), split.get_fold_indices(fold), strict=True)
            assert all(set() < set(subset) <= set(rows) for subset, rows in pairs)


def test_searches_use_the_sample_and_scored_models_use_all_rows(run, monkeypatch):
    row_counts, fit = {True: set(), False: set()}, NetworkLearner.fit

    def record_fit(learner, workload, split, fold):
        row_counts[fold in split.inner_folds].add(len(split.get_fold_indices(fold)[0]))
        return fit(learner, workload, split, fold)

    monkeypatch.setattr(NetworkLearner, "fit", record_fit)
    frame, space = make_quadratic_table(400), {"epochs": [1, 2], "search_rows": 100}
    result = run(frame, "y", **MINIMAL_OPTIONS, space=space)
    assert row_counts == {True: {50}, False: {200, 400}}
    (search_name,) = result.analysis.get_method_names("search")
    assert len(result.analysis.results.models[search_name].members[0].predictors) == 1
    is_tested = result.predictions["fold"] == 0
    linear = LinearRegression().fit(frame[[*"abc"]][~is_tested], frame["y"][~is_tested])
    expected = linear.predict(frame[[*"abc"]][is_tested])
    np.testing.assert_allclose(result.predictions["linear"][is_tested], expected)
