import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, RepeatedKFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from bench import InputError, TunedRegressor
from bench.search.setup import Setup
from tests.dependent_tables import make_random_walk, make_repeated_visits
from tests.support import TINY_SPACE, make_mixed_table, make_quadratic_table

EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "a repeat changes folds and batches"
}


@parametrize_with_checks(
    [TunedRegressor(2, space=TINY_SPACE, folds=2)],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


def test_text_dates_and_missing_values_in_a_pipeline():
    frame = make_mixed_table(300)
    model = make_pipeline(FunctionTransformer(), TunedRegressor(10, space=TINY_SPACE))
    assert cross_val_score(model, frame.drop(columns="y"), frame["y"], cv=3).mean() > 0.5


def test_results_depend_on_the_seed_and_not_on_the_threads():
    x, y = make_mixed_table().drop(columns="y"), make_mixed_table()["y"]
    one, two, other = (
        TunedRegressor(3, space=TINY_SPACE, n_jobs=jobs, random_state=seed).fit(x, y).predict(x)
        for jobs, seed in ((1, 0), (2, 0), (2, 1))
    )
    np.testing.assert_array_equal(one, two)
    assert one != pytest.approx(other)


def test_counter_is_a_feature_and_an_array_may_follow_a_frame():
    x = make_mixed_table(60)[["kind"]].assign(step=np.arange(60))
    model = TunedRegressor(3, space=TINY_SPACE).fit(x, 2.0 * x["step"])
    with pytest.warns(UserWarning, match="feature names"):
        assert model.score(x.to_numpy(), 2.0 * x["step"]) > 0.9


def test_id_is_a_feature_and_dropped_columns_are_reported():
    rng = np.random.default_rng(0)
    store = rng.integers(0, 8, 200)
    x = pd.DataFrame({"store_id": pd.Categorical(store), "noise": rng.normal(size=200)})
    x = x.assign(country="NL", remark=[f"remark {row}" for row in range(200)])
    y = rng.normal(size=8)[store]
    with pytest.warns(UserWarning, match=r"'country'.*'remark'"):
        model = TunedRegressor(3, space=TINY_SPACE).fit(x, y)
    assert list(model.left_out_) == ["country", "remark"]
    assert model.score(x, y) > 0.9


@pytest.mark.parametrize(
    ("make", "structure"), [(make_repeated_visits, "groups"), (make_random_walk, "order")]
)
def test_inner_folds_follow_the_rows_unless_shuffled(make, structure, monkeypatch):
    tables = []

    def record_table(table, *args):
        tables.append(table)
        return Setup(table, *args)

    monkeypatch.setattr("bench.estimator.Setup", record_table)
    x = make(np.random.default_rng(0))
    y = x.pop("y")
    truth = x.pop("who") if structure == "groups" else x["date"].rank() - 1
    with pytest.warns(UserWarning, match="shuffle=True") as warned:
        model = TunedRegressor(1, space=TINY_SPACE).fit(x, y)
    assert model.notes_ == [str(warned[0].message)]
    assert list(getattr(tables[0], structure)) == list(truth)
    assert model.set_params(shuffle=True).fit(x, y).notes_ == []
    assert getattr(tables[1], structure) is None


def test_predictions_equal_those_of_the_final_search_of_a_run(run):
    frame, options = make_mixed_table(), {"trials": 4, "space": TINY_SPACE, "folds": 3}
    model = TunedRegressor(**options).fit(frame.drop(columns="y"), frame["y"])
    served = run(frame, "y", tuners="portfolio", **options).predict(frame, "ensemble")
    np.testing.assert_array_equal(model.predict(frame.drop(columns="y")), served["prediction"])


def test_errors_name_the_estimators_parameters():
    with pytest.raises(ValueError, match=r"^`random_state`.* -1"):
        TunedRegressor(random_state=-1).fit(np.eye(20), np.arange(20))
    with pytest.raises(ValueError, match=r"lower `folds`"):
        TunedRegressor().fit(np.eye(3), np.arange(3))


@pytest.mark.parametrize(
    "cv",
    [GroupKFold(3), TimeSeriesSplit(3), RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)],
)
def test_cv_decides_the_rows_of_each_fold(cv):
    """A network that hardly trains predicts its training mean, whose error is known."""
    target = np.arange(60.0) ** 2
    features, groups = np.zeros((60, 1)), np.arange(60) // 7
    features[0] = 1
    groups = groups if isinstance(cv, GroupKFold) else None
    space = {"depth": 0, "epochs": 1, "learning_rate": 1e-12, "scaler": "minmax"}
    model = TunedRegressor(1, space=space, cv=cv, metric="mae").fit(features, target, groups)
    for fold, (training, validation) in enumerate(cv.split(features, target, groups)):
        expected = np.abs(target[validation] - target[training].mean()).mean()
        assert -model.cv_results_[f"split{fold}_test_score"][0] == pytest.approx(expected, 0.05)
    assert model.n_splits_ == cv.get_n_splits(features, target, groups)


def test_search_attributes_agree_as_in_scikit_learn():
    frame = make_quadratic_table()
    model = TunedRegressor(5, space=TINY_SPACE, cv=3).fit(frame[[*"abc"]], frame["y"])
    results = pd.DataFrame(model.cv_results_)
    best = results.loc[model.best_index_]
    assert (best["rank_test_score"], best["params"]) == (1, model.best_params_)
    assert model.best_score_ == results["mean_test_score"].max() == -model.trials_.inner_score.min()
    assert best["param_epochs"] == model.best_params_["epochs"]
    with pytest.raises(InputError) as raised:
        model.set_params(folds=3).fit(frame[[*"abc"]], frame["y"])
    assert raised.value.parameter == "cv"
