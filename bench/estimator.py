"""The search and its ensemble as a scikit-learn estimator."""

import time
import warnings
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import joblib
import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from bench.analysis.calibrated_model import CalibratedModel
from bench.analysis.calibration import Calibration
from bench.config.names import BEST_LINEAR, BLEND, ENSEMBLE, NETWORK
from bench.config.settings import DEFAULT_INTERVAL_LEVEL, EngineName, Metric, Settings, SpaceSpec
from bench.config.source import DateOrder, Decimal, FileFormat, Source
from bench.data.encoding import FeatureArrays, Schema, to_arrays
from bench.data.feature_selection import format_drop_notes
from bench.data.loader import parse_features
from bench.data.new_rows import read_new_rows
from bench.data.splitting.custom import make_custom_split
from bench.data.splitting.detection import apply_detected_structure
from bench.data.splitting.splits import Split, Splitter
from bench.data.table import Table, TableInfo
from bench.errors import InputError, format_keyword_argument, use_option_formatter
from bench.io.files.reading import convert_to_pandas
from bench.models.base import FitError
from bench.models.neural.compilation import load_engine
from bench.models.preprocessing import infer_target_bounds
from bench.search.ensemble import combine_predictions
from bench.search.experiment import Experiment
from bench.search.search import TrialRecord
from bench.search.setup import Setup
from bench.storage.fits import open_memory_cache
from bench.utils.conversion import as_list
from bench.workflows.options import RunOptions
from bench.workflows.planning import RunPlan, make_plan
from bench.workflows.time_limit import make_schedule

_MAX_TRIAL_COUNT = 2_000
_PARAMETER_NAMES = {
    "tuners": "tuner",
    "jobs": "n_jobs",
    "seed": "random_state",
    "outer_folds": "cv",
}
"""The options of `bench.run` that have another name here."""


def _format_parameter(name: str, value: object) -> str:
    return format_keyword_argument(_PARAMETER_NAMES.get(name, name), value)


class TunedRegressor(RegressorMixin, BaseEstimator):
    """A neural network ensemble, tuned by cross-validation on the rows that it is fitted to.

    `X` may be a pandas, polars or Arrow table with text, dates and missing values. Every column
    that can be learned from is a feature, IDs too. Nothing is written to disk.

    Args:
        trials: The budget of each tuner. By default 2.5 times the space's, and at most 40, or
            with a time limit as many as it allows.
        time_limit: The duration of `fit`: seconds, or text such as "90s" or "10m". A large table
            is sampled if necessary. The result then depends on the machine's speed.
        tuner: A tuner as `bench.run` takes it, or several. The ensemble draws on all their trials.
        space: A built-in space's name, a TOML file, or a dict of the same form.
        metric: The error to minimize: "rmse", "mae", "rmsle" or "mape".
        folds: The number of cross-validation folds. By default, the space's.
        cv: That number, a scikit-learn splitter, or an iterable of (training, validation) indices.
        blend: Whether trees and regressions join the networks, as in a run's `blend`.
        shuffle: Whether to shuffle the folds even if the rows have groups or a time order.
        missing: Further values that stand for a missing value. "none" turns off their detection.
        decimal: The decimal mark of ambiguous text: "point" or "comma".
        date_order: The order of ambiguous dates: "day-first", "month-first" or "year-first".
        engine: What trains the networks: "numba" or "keras".
        n_jobs: The number of threads; by default, one per core. Results do not depend on it.
        random_state: The seed of the folds, the tuners and the initial weights.

    Attributes:
        best_params_: The best trial's active parameters.
        best_score_: Its cross-validated error, negated so that higher is better.
        best_index_: Its index in `cv_results_`.
        cv_results_: A dict of arrays with one entry per trial, as scikit-learn's searches have.
        n_splits_: The number of folds.
        trials_: A DataFrame with one row per trial.
        model_: The ensemble or the blend: its members, their weights and their predictors.
        left_out_: By column name, why each column that is not a feature was dropped.
        notes_: Messages on dropped columns, unparseable cells and the folds. `fit` warns of them.
    """

    def __init__(
        self,
        trials: int | None = None,
        *,
        time_limit: float | str | None = None,
        tuner: Any = "portfolio",
        space: SpaceSpec = "default",
        metric: Metric = "rmse",
        folds: int | None = None,
        cv: Any = None,
        blend: bool = False,
        shuffle: bool = False,
        missing: Any = (),
        decimal: Decimal | None = None,
        date_order: DateOrder | None = None,
        engine: EngineName = "numba",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.trials = trials
        self.time_limit = time_limit
        self.tuner = tuner
        self.space = space
        self.metric = metric
        self.folds = folds
        self.cv = cv
        self.blend = blend
        self.shuffle = shuffle
        self.missing = missing
        self.decimal = decimal
        self.date_order = date_order
        self.engine = engine
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Search, select the ensemble, and fit it on all rows.

        Args:
            X: The features, as a table or an array.
            y: The target. Durations are converted to seconds.
            groups: Rows with the same value stay in one fold. A splitter in `cv` receives them.
            sample_weight: Each row's weight in training and in the scores.

        Returns:
            The fitted estimator.

        Raises:
            InputError: A parameter or the data is invalid, or every trial failed.
        """
        start_time = time.monotonic()
        target = validate_data(self, y=_convert_durations(y), y_numeric=True).astype(np.float64)
        frame = self._validate_frame(X, reset=True)
        check_consistent_length(frame, target, groups)
        with use_option_formatter(_format_parameter):
            weights = _validate_weights(sample_weight, len(target))
            table, is_kept = self._create_table(frame, target, groups, weights)
            columns, split = table.info.columns, None
            if self._has_custom_folds:
                split = make_custom_split(check_cv(self.cv).split(frame, target, groups), is_kept)
            self.left_out_ = {c.name: c.reason for c in columns if c.role == "dropped"}
            self.notes_ = [*format_drop_notes(columns), *table.info.notes]
            if self.notes_:
                warnings.warn(" ".join(self.notes_), UserWarning, stacklevel=2)
            self._run_search(table, split, start_time)
        self._info, self._schema = table.info, Schema.from_table(table)
        self._training_dates = table.features[list(self._schema.dates)]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict the target.

        Args:
            X: Rows with the columns that `fit` was given.

        Returns:
            One prediction per row.

        Raises:
            InputError: A column is missing, or a cell is ambiguous.
        """
        data = self._read_arrays(X)
        return self._model.predict(data, self.n_jobs or -1)

    def predict_interval(self, X: Any, level: float = DEFAULT_INTERVAL_LEVEL) -> np.ndarray:
        """Return prediction intervals, calibrated on the out-of-fold residuals.

        Args:
            X: Rows with the columns that `fit` was given.
            level: The fraction of new rows' targets that the intervals should contain.

        Returns:
            A (rows, 2) array of lower and upper bounds.

        Raises:
            InputError: `level` is not between 0 and 1, or `X` is invalid.
        """
        data = self._read_arrays(X)
        outputs = self._model.predict_with_intervals(data, level, self.n_jobs or -1)
        return np.c_[outputs["prediction_low"], outputs["prediction_high"]]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination.

        Args:
            X: Rows with the columns that `fit` was given.
            y: Their true targets.
            sample_weight: Each row's weight.

        Returns:
            R² of the predictions for `X`.
        """
        return super().score(X, _convert_durations(y), sample_weight)

    def to_keras(self) -> Any:
        """Convert the ensemble to Keras.

        Returns:
            One `keras.Model`, which takes a dict of columns as `model.keras` does.

        Raises:
            InputError: The model is a blend with members that Keras has no layers for.
        """
        check_is_fitted(self, "model_")
        if any(member.name not in (NETWORK, BEST_LINEAR) for member in self.model_.members):
            raise InputError(
                "Keras has no layers for this blend's trees. Use blend=False.", "blend"
            )
        from bench.export.keras_model import to_keras  # TensorFlow takes seconds to import.

        return to_keras(self.model_, self._schema, self._info.columns)

    def to_onnx(
        self, path: str | Path | None = None, *, level: float = DEFAULT_INTERVAL_LEVEL
    ) -> Any:
        """Convert the model to ONNX, with its preprocessing and its prediction intervals.

        Args:
            path: A `.onnx` file to write or replace. By default, nothing is written.
            level: The fraction of new rows' targets that the intervals should contain.

        Returns:
            An `onnx.ModelProto` with the inputs and outputs that `Run.export` describes. The
            columns of an array are named `x0`, `x1`, and so on.

        Raises:
            InputError: An argument is invalid, or the `onnx` extra is not installed.
        """
        check_is_fitted(self, "model_")
        from bench.export.onnx_model import save_onnx, to_onnx

        model = to_onnx(self._model, self._schema, self._info.columns, self._training_dates, level)
        if path is not None:
            save_onnx(model, Path(path))
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _has_custom_folds(self) -> bool:
        return self.cv is not None and not isinstance(self.cv, Integral)

    def _read_arrays(self, X: Any) -> FeatureArrays:
        check_is_fitted(self, "model_")
        with use_option_formatter(_format_parameter):
            file_format = FileFormat(decimal=self.decimal, date_order=self.date_order)
            frame = self._validate_frame(X, reset=False)
            rows = read_new_rows(frame, self._info, self._schema, file_format)
        if new_notes := [note for note in rows.notes if note not in self.notes_]:
            warnings.warn(" ".join(new_notes), UserWarning, stacklevel=3)
        return to_arrays(rows.values, self._schema)

    def _validate_frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        X = convert_to_pandas(X)
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            checks: dict[str, Any] = {"ensure_all_finite": "allow-nan"}
            if not reset and (self._schema.categories or self._schema.dates or self._schema.texts):
                checks = {"dtype": None, "ensure_all_finite": False}
            X = pd.DataFrame(validate_data(self, X, reset=reset, **checks))
        if reset:
            self._column_labels = X.columns
        elif not hasattr(self, "feature_names_in_"):
            X = _align_columns(X, self._column_labels)
        # The columns have been matched, so an array may follow a DataFrame or the reverse.
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(X.shape[1])])
        return X.set_axis(list(names), axis="columns")

    def _create_table(
        self, frame: pd.DataFrame, target: np.ndarray, groups: Any, weights: np.ndarray
    ) -> tuple[Table, np.ndarray]:
        """Return the table, and a mask of the rows that it keeps."""
        missing = tuple(map(str, as_list(() if self.missing is None else self.missing)))
        source = Source(missing=missing, decimal=self.decimal, date_order=self.date_order)
        features, is_kept = parse_features(frame, target, weights, source)
        if is_kept.sum() < 2:
            raise InputError(
                f"Cross-validation needs at least 2 rows, but got {is_kept.sum()} sample."
            )
        columns = tuple(features.columns.values())
        info = TableInfo(name="X", target="", columns=columns, notes=tuple(features.notes))
        table = Table(info, features.frame, target[is_kept], weights=weights[is_kept])
        if groups is not None:
            codes = pd.factorize(np.asarray(groups)[is_kept], use_na_sentinel=False)[0]
            return replace(table, groups=codes), is_kept
        if self.shuffle or self._has_custom_folds:
            return table, is_kept
        return apply_detected_structure(table, {}), is_kept

    def _read_options(self, split: Split | None) -> RunOptions:
        if self.cv is not None and self.folds is not None:
            raise InputError("Pass either cv or folds, not both.", "cv")
        folds, seed = self.folds if self.cv is None else self.cv, self.random_state
        options = {
            "trials": self.trials,
            "time_limit": self.time_limit,
            "tuners": self.tuner,
            "space": self.space,
            "metric": self.metric,
            "folds": int(np.clip(len(split.inner_folds), 2, 100)) if split else folds,
            "engine": self.engine,
            "jobs": joblib.effective_n_jobs(self.n_jobs or -1),
            "seed": seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31),
        }
        if self.trials == 0:
            raise InputError("trials must be at least 1.", "trials")
        return RunOptions.from_arguments(options)

    def _make_plan(
        self, options: RunOptions, table: Table, row_count: int | None = None
    ) -> RunPlan:
        plan = make_plan(options, table, row_count)
        # With one tuner and no outer folds, it can afford more trials than a run.
        default_count = min(5 * plan.settings.trials // 2, Settings.trials)
        trial_count = options.trials or (_MAX_TRIAL_COUNT if options.time_limit else default_count)
        settings = replace(plan.settings, trials=trial_count)
        search_rows = None if self._has_custom_folds else plan.search_rows
        return replace(plan, settings=settings, has_blend=self.blend, search_rows=search_rows)

    def _run_search(self, table: Table, split: Split | None, start_time: float) -> None:
        options = self._read_options(split)
        plan = self._make_plan(options, table)
        split = split or Splitter(table, plan.settings).make_final_split()
        setup, schedule = Setup(table, plan, [split], options.jobs), None
        if options.time_limit is not None:
            deadline = start_time + options.time_limit
            load_engine()
            options = replace(options, folds=plan.settings.folds)
            plan_for_rows = partial(self._make_plan, options, table)
            schedule = make_schedule(plan_for_rows, setup, [split], deadline)
            if message := schedule.describe_overrun():
                warnings.warn(message, UserWarning, stacklevel=3)
            setup = Setup(table, schedule.plan, schedule.select_splits([split]), options.jobs)
        method = BLEND if self.blend else ENSEMBLE
        with open_memory_cache() as cache, setup.open_experiment(cache) as experiment:
            split = experiment.final_split
            if schedule:
                schedule.run_searches(experiment)
            else:
                experiment.run_searches()
            for name, reason in experiment.failures.items():
                raise InputError(f"The tuner {name} failed: {reason}.", "tuner")
            try:
                self.model_ = experiment.fit_model(method)
            except FitError as error:
                message = f"The selected networks failed on all rows: {error.failure.message}."
                raise InputError(f"{message} Narrow the space.", "space") from None
            members, rows = experiment.get_members(method, split), split.validation_indices
            calibration = Calibration.from_predictions(
                table.target[rows],
                combine_predictions(experiment.evaluator, split, members),
                table.get_resampling_units(rows)[-1],
                infer_target_bounds(table.target),
            )
            self._model = CalibratedModel(
                self.model_, calibration, self.model_.trend, is_clipped=True
            )
            self._set_search_attributes(experiment)

    def _set_search_attributes(self, experiment: Experiment) -> None:
        self.trials_ = experiment.tabulate_trials().drop(columns=["split", "outer_score"])
        self.n_splits_ = len(experiment.final_split.inner_folds)
        trials = [trial for search in experiment.searches.values() for trial in search.trials]
        self.cv_results_ = _tabulate_cv_results(trials, self.n_splits_)
        self.best_index_ = int(self.cv_results_["rank_test_score"].argmin())
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])


def _tabulate_cv_results(trials: list[TrialRecord], fold_count: int) -> dict[str, Any]:
    """Follow `GridSearchCV`: scores are negated errors, and trials without one rank last."""
    scores = np.full((len(trials), fold_count), np.nan)
    for row, trial in zip(scores, trials, strict=True):
        row[: len(trial.fold_scores)] = np.negative(trial.fold_scores)
    means = -np.array([trial.inner_score for trial in trials])
    params = [trial.params for trial in trials]
    parameter_columns = {
        f"param_{name}": np.ma.array(column.to_numpy(), mask=[name not in p for p in params])
        for name, column in pd.DataFrame(params, dtype=object).items()
    }
    return {
        "mean_fit_time": np.array([trial.seconds / fold_count for trial in trials]),
        **parameter_columns,
        "params": params,
        **{f"split{fold}_test_score": scores[:, fold] for fold in range(fold_count)},
        "mean_test_score": means,
        "std_test_score": scores.std(axis=1),
        "rank_test_score": rankdata(np.nan_to_num(-means, nan=np.inf), "min").astype(np.int32),
    }


def _convert_durations(y: Any) -> Any:
    if y is None:
        return None
    values = np.asarray(y)
    return values / np.timedelta64(1, "s") if values.dtype.kind == "m" else values


def _validate_weights(sample_weight: Any, row_count: int) -> np.ndarray:
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, np.float64)
    if weights.shape not in ((), (row_count,)):
        raise InputError(
            f"sample_weight needs {row_count:,} numbers, and has the shape {weights.shape}.",
            "sample_weight",
        )
    return np.full(row_count, weights)


def _align_columns(frame: pd.DataFrame, training_labels: pd.Index) -> pd.DataFrame:
    """Match labels that are not strings, which scikit-learn ignores. An array's are 0, 1, 2..."""
    labels = frame.columns
    if labels.is_unique and set(labels) == set(training_labels):
        return frame[training_labels]
    positions = pd.RangeIndex(len(training_labels))
    is_positional = labels.equals(positions) or training_labels.equals(positions)
    if not is_positional and not labels.equals(training_labels):
        raise InputError(
            f"X has the columns {[*labels[:30]]}, and had {[*training_labels[:30]]} in fit."
        )
    return frame
