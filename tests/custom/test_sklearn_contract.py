"""Each scikit-learn model or booster scores and predicts as it does without tunebench."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import optuna
import pandas as pd
import pytest
import sklearn
from scipy import stats
from sklearn import compose, ensemble, linear_model, preprocessing
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import bench
from bench.data.splitting.splits import Splitter

ROW_COUNT = 160
NUMERIC = ["area", "rooms", "is_new"]
MIXED = [*NUMERIC, "age", "color", "grade"]


def make_table(seed=0):
    rng = np.random.default_rng(seed)
    words = rng.choice(["large", "small", "Sunny"], ROW_COUNT)
    frame = pd.DataFrame(
        {
            "listing_id": rng.permutation(ROW_COUNT) + 1000,
            "area": rng.lognormal(4.5, 0.3, ROW_COUNT),
            "rooms": rng.integers(1, 6, ROW_COUNT),
            "is_new": rng.random(ROW_COUNT) < 0.4,
            "age": np.where(rng.random(ROW_COUNT) < 0.1, np.nan, rng.uniform(0, 60, ROW_COUNT)),
            "color": pd.Series(rng.choice(["red", "blue", "green"], ROW_COUNT), dtype=object),
            "grade": pd.Categorical(rng.choice([3, 1, 2], ROW_COUNT), [3, 1, 2], ordered=True),
            "title": [f"{word} flat number{index}" for index, word in enumerate(words)],
            "listed": pd.Timestamp("2021-01-01")
            + pd.to_timedelta(rng.integers(0, 700, ROW_COUNT), "D"),
            "country": "NL",
            "weight": rng.uniform(0.5, 3, ROW_COUNT),
        }
    )
    signal = frame["area"] / 10 + 2 * frame["rooms"] + 3 * frame["is_new"] + 5 * (words == "large")
    signal += 6 * (frame["color"] == "red") + frame["grade"].astype(int)
    return frame.assign(y=signal + rng.normal(size=ROW_COUNT))


@dataclass
class Case:
    create: Callable[[], Any]
    columns: list[str] | None = None
    """None for every feature."""
    space: dict | None = None
    """With a space, each trial's inner score is checked."""
    objects: dict = field(default_factory=dict)
    """The value of each label that stands for an object in `run.trials`."""
    weight_keyword: str = ""
    """The argument of `fit` that takes the weights; "routing" for metadata routing."""
    is_csv: bool = False
    is_quick: bool = False


def encode_by_dtype():
    return make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_include=["object", "string", "category"])),
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        ("passthrough", make_column_selector(dtype_include=bool)),
    )


def make_model(*transformers, **options):
    return make_pipeline(make_column_transformer(*transformers, **options), Ridge())


def make_weighted_pipeline():
    scaler = StandardScaler().set_fit_request(sample_weight=False)
    return make_pipeline(scaler, Ridge(alpha=20).set_fit_request(sample_weight=True))


def with_routing(create):
    def create_with_routing():
        with sklearn.config_context(enable_metadata_routing=True):
            return create()

    return create_with_routing


def add_features(frame):
    return frame[["area"]].assign(month=frame["listed"].dt.month, length=frame["title"].str.len())


def score_in_reverse(X, y):
    return -f_regression(X, y)[0]


def create_booster(library, **params):
    module = pytest.importorskip(library)
    name, defaults = {
        "lightgbm": ("LGBMRegressor", {"n_estimators": 20, "verbose": -1, "n_jobs": 1}),
        "xgboost": ("XGBRegressor", {"n_estimators": 20, "n_jobs": 1}),
        "catboost": (
            "CatBoostRegressor",
            {"iterations": 20, "verbose": 0, "allow_writing_files": False, "thread_count": 1},
        ),
    }[library]
    return getattr(module, name)(random_state=0, **defaults | params)


CASES = {
    "selectors_by_dtype": Case(
        lambda: make_pipeline(encode_by_dtype(), Ridge()), MIXED, is_quick=True
    ),
    "selectors_on_csv": Case(lambda: make_pipeline(encode_by_dtype(), Ridge()), MIXED, is_csv=True),
    "text_column": Case(
        lambda: make_model(
            (make_pipeline(TfidfVectorizer(), TruncatedSVD(3, random_state=0)), "title"),
            ("passthrough", NUMERIC),
        ),
        is_quick=True,
    ),
    "text_column_on_csv": Case(lambda: make_model((TfidfVectorizer(), "title")), is_csv=True),
    "positions": Case(lambda: make_model((StandardScaler(), [1, 2]), (OneHotEncoder(), [5, 9]))),
    "remainder": Case(
        lambda: make_model(("drop", ["listing_id", "country"]), remainder="passthrough"),
        ["listing_id", *NUMERIC, "country"],
    ),
    "target_encoder": Case(
        lambda: make_model(
            (preprocessing.TargetEncoder(cv=sklearn.model_selection.KFold(3)), ["color", "grade"])
        )
    ),
    "dates_in_a_function": Case(lambda: make_pipeline(FunctionTransformer(add_features), Ridge())),
    "logarithm_of_features": Case(
        lambda: make_pipeline(FunctionTransformer(np.log1p), Ridge()), ["area", "rooms"]
    ),
    "splines": Case(lambda: make_pipeline(preprocessing.SplineTransformer(), Ridge()), NUMERIC),
    "imputer": Case(
        lambda: make_pipeline(KNNImputer(), preprocessing.MinMaxScaler(), SVR()), [*NUMERIC, "age"]
    ),
    "only_categories": Case(lambda: make_pipeline(OneHotEncoder(), Ridge()), ["color", "rooms"]),
    "feature_union": Case(
        lambda: make_pipeline(make_union(PCA(1), SelectKBest(f_regression, k=2)), Ridge()), NUMERIC
    ),
    "pandas_output": Case(
        lambda: make_model(
            (OneHotEncoder(sparse_output=False), ["color"]), (StandardScaler(), NUMERIC)
        ).set_output(transform="pandas")
    ),
    "transformed_target": Case(
        lambda: compose.TransformedTargetRegressor(
            make_pipeline(encode_by_dtype(), Ridge()), func=np.log, inverse_func=np.exp
        ),
        MIXED,
    ),
    "poisson": Case(
        lambda: make_pipeline(encode_by_dtype(), linear_model.PoissonRegressor()), MIXED
    ),
    "stacking": Case(
        lambda: ensemble.StackingRegressor(
            [
                ("ridge", make_pipeline(encode_by_dtype(), Ridge())),
                ("knn", make_pipeline(encode_by_dtype(), KNeighborsRegressor())),
            ],
            cv=2,
        ),
        MIXED,
    ),
    "grid_search": Case(
        lambda: GridSearchCV(
            make_pipeline(encode_by_dtype(), Ridge()), {"ridge__alpha": [1, 9]}, cv=2
        ),
        MIXED,
    ),
    "forest_with_missing_values": Case(
        lambda: ensemble.RandomForestRegressor(10, random_state=0), [*NUMERIC, "age"]
    ),
    "native_categories": Case(
        lambda: ensemble.HistGradientBoostingRegressor(max_iter=10), [*NUMERIC, "age", "grade"]
    ),
    "named_categories": Case(
        lambda: ensemble.HistGradientBoostingRegressor(
            max_iter=10, categorical_features=["color", "grade"], monotonic_cst={"area": 1}
        ),
        MIXED,
    ),
    "weights_in_a_wrapper": Case(
        lambda: compose.TransformedTargetRegressor(make_pipeline(StandardScaler(), Ridge(20))),
        NUMERIC,
        weight_keyword="ridge__sample_weight",
        is_quick=True,
    ),
    "weights_in_a_vote": Case(
        with_routing(lambda: ensemble.VotingRegressor([("ridge", make_weighted_pipeline())])),
        NUMERIC,
        weight_keyword="routing",
    ),
    "tuples": Case(
        lambda: make_pipeline(preprocessing.RobustScaler(), Ridge(30)),
        NUMERIC[:2],
        {"robustscaler__quantile_range": [(5, 95), (25, 75)]},
        {"[5, 95]": (5, 95), "[25, 75]": (25, 75)},
    ),
    "counts_and_fractions": Case(
        lambda: DecisionTreeRegressor(random_state=0), NUMERIC, {"max_features": [1, 0.7, 1.0]}
    ),
    "steps_as_choices": Case(
        lambda: Pipeline([("reduce", "passthrough"), ("ridge", Ridge())]),
        NUMERIC,
        {"reduce": [PCA(1), "passthrough"], "ridge__alpha": np.logspace(-1, 2, 4)},
        {"PCA(n_components=1)": PCA(1)},
    ),
    "functions_as_choices": Case(
        lambda: make_pipeline(SelectKBest(k=1), Ridge()),
        NUMERIC,
        {"selectkbest__score_func": [f_regression, score_in_reverse]},
        {"f_regression": f_regression, "score_in_reverse": score_in_reverse},
    ),
    "distributions": Case(
        lambda: make_pipeline(StandardScaler(), SVR()),
        NUMERIC,
        {
            "svr__C": stats.loguniform(1, 100),
            "svr__gamma": stats.expon(scale=0.1),
            "svr__epsilon": optuna.distributions.FloatDistribution(0.1, 0.5, step=0.1),
        },
    ),
    "lightgbm_categories": Case(lambda: create_booster("lightgbm"), [*NUMERIC, "age", "grade"]),
    "lightgbm_search": Case(
        lambda: create_booster("lightgbm"),
        NUMERIC,
        {"min_data_in_leaf": stats.randint(2, 30), "reg_alpha": {"low": 0, "high": 5}},
    ),
    "xgboost_categories": Case(
        lambda: create_booster("xgboost", enable_categorical=True), [*NUMERIC, "age", "grade"]
    ),
    "xgboost_in_a_pipeline": Case(
        lambda: make_pipeline(encode_by_dtype(), create_booster("xgboost")),
        MIXED,
        {"xgbregressor__subsample": {"low": 0.5, "high": 1}, "xgbregressor__max_depth": [2, 4]},
    ),
    "catboost_cat_features": Case(
        lambda: create_booster("catboost", cat_features=["color", "grade"]), MIXED
    ),
    "catboost_search": Case(
        lambda: create_booster("catboost", cat_features=[4, 5]), MIXED, {"depth": [2, 4]}
    ),
    "catboost_weights": Case(
        lambda: create_booster("catboost", cat_features=("color", "grade")),
        MIXED,
        weight_keyword="sample_weight",
    ),
}


def fit_reference(case, model, X, y, weights):
    is_routed = case.weight_keyword == "routing"
    keyword = "sample_weight" if is_routed else case.weight_keyword
    with sklearn.config_context(enable_metadata_routing=is_routed):
        return copy.deepcopy(model).fit(X, y, **({keyword: weights} if keyword else {}))


def cross_validate_reference(case, model, X, y, weights, folds):
    """Return the RMSE of each fold. `cross_val_score` can neither weight it nor clone CatBoost."""
    if not (case.weight_keyword or type(model).__name__ == "CatBoostRegressor"):
        scoring = "neg_root_mean_squared_error"
        return -cross_val_score(model, X, y, cv=folds, scoring=scoring, error_score="raise")
    return [
        root_mean_squared_error(
            y[test],
            fit_reference(case, model, X.iloc[train], y[train], weights[train]).predict(
                X.iloc[test]
            ),
            sample_weight=weights[test] if case.weight_keyword else None,
        )
        for train, test in folds
    ]


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=name, marks=() if case.is_quick else pytest.mark.slow)
        for name, case in CASES.items()
    ],
)
def test_model_matches_reference(case, run, tmp_path):
    model, table, new_rows = case.create(), make_table(), make_table(seed=1)[:20]
    y, weights = table["y"].to_numpy(), table["weight"].to_numpy()
    columns = case.columns or list(table.columns[:-2])
    data = table[[*columns, "y", *["weight"] * bool(case.weight_keyword)]]
    new_rows[columns].to_csv(new_path := tmp_path / "new.csv", index=False)
    if case.is_csv:
        data.to_csv(data := tmp_path / "table.csv", index=False)
        table, new_rows = pd.read_csv(data), pd.read_csv(new_path)
    X, models = table[columns], {"model": bench.Tunable(model, case.space)}
    options = {"tuners": "random", "trials": 4 if case.space else 0, "folds": 2, "outer_folds": 2}
    options |= {"weight": "weight"} if case.weight_keyword else {}
    result = run(data, "y", models=models, networks=False, jobs=1, **options)
    results = result.analysis.results
    assert not results.info.failures

    if case.space:
        split = Splitter(results.table, results.info.settings).make_final_split()
        folds = [split.get_fold_indices(fold) for fold in split.inner_folds]
        for trial in result.trials.query("split == 'final'").itertuples():
            params = {name: case.objects.get(str(v), v) for name, v in trial.params.items()}
            candidate = copy.deepcopy(model).set_params(**params)
            expected = cross_validate_reference(case, candidate, X, y, weights, folds)
            assert trial.inner_score == pytest.approx(np.mean(expected), rel=1e-6)
        assert result.trials.groupby("split")["inner_score"].nunique().max() > 1
        return
    expected = cross_validate_reference(case, model, X, y, weights, result.folds)
    np.testing.assert_allclose(result.analysis.fold_errors["rmse"]["model"], expected, rtol=1e-6)
    reopened = bench.open_run(result.directory, models)
    expected = fit_reference(case, model, X, y, weights).predict(new_rows[columns])
    for new_data in (new_rows[columns], new_path):
        actual = reopened.predict(new_data, "model")["prediction"]
        np.testing.assert_allclose(actual, expected, rtol=1e-6)
