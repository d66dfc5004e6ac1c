"""Finished runs and suites, as the Python API returns them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.analysis import profile
from bench.analysis.run import Analysis
from bench.analysis.suite import summarize_methods
from bench.config.option_fields import make_options_dataclass
from bench.config.settings import DEFAULT_INTERVAL_LEVEL
from bench.config.signatures import use_method_signature
from bench.config.source import FileFormat
from bench.config.space import Params
from bench.data.new_rows import read_new_rows
from bench.errors import make_unknown_name_error
from bench.export.model_inputs import list_inputs, to_input_arrays
from bench.inference.evaluation import evaluate_run
from bench.inference.predict import RunPredictor
from bench.inference.records import NewData
from bench.report.outputs import render_notebook_html
from bench.report.verdict import format_verdict
from bench.search.sampling import restore_outer_splits
from bench.workflows.options import InferenceOptions, PredictOptions


@make_options_dataclass(kw_only=False)
class _NewData:
    data: str | Path | pd.DataFrame | pd.Series | dict[str, Any] | list[dict[str, Any]]


@make_options_dataclass()
class _PredictParameters(FileFormat, PredictOptions, _NewData):
    pass


@make_options_dataclass()
class _EvaluateParameters(FileFormat, InferenceOptions, _NewData):
    pass


@make_options_dataclass()
class _InputParameters(FileFormat, _NewData):
    pass


@dataclass(frozen=True)
class Run:
    """A finished run, as `run` and `open_run` return it.

    Attributes:
        directory: The output directory.
        analysis: The stored results and their statistics. Its interface is internal.
        models: The custom models, which are needed to predict with them.
    """

    directory: Path
    analysis: Analysis
    models: tuple[Any, ...] = ()
    _predictor: RunPredictor = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        # It is created here, so that threads cannot race to create it.
        object.__setattr__(self, "_predictor", RunPredictor(self.analysis, self.models))

    @property
    def leaderboard(self) -> pd.DataFrame:
        """The outer-fold scores, with one row per method, best first."""
        return self.analysis.leaderboard

    @property
    def predictions(self) -> pd.DataFrame:
        """Each method's outer-fold predictions, as in predictions.csv."""
        return self.analysis.results.predictions

    @property
    def trials(self) -> pd.DataFrame:
        """One row per trial, with its tuner, split, parameters, state, scores and cost."""
        return self.analysis.results.trials

    @property
    def searches(self) -> pd.DataFrame:
        """The cost and stop reason of each tuner's search on each split."""
        return self.analysis.results.searches

    @property
    def verdict(self) -> str:
        """The conclusion as text: which method to use, and its gain over the baseline."""
        return format_verdict(self.analysis)

    @property
    def recommended(self) -> str:
        """The name of the recommended method."""
        return self.analysis.recommended

    @property
    def best_params(self) -> Params:
        """The best network's hyperparameters, as in best.toml; empty if there is no network."""
        exported = self.analysis.results.info.exported
        return dict(self.analysis.results.models[exported].best_network.params) if exported else {}

    def params_of(self, method: str) -> Params:
        """Return the hyperparameters that a search selected on the full training set.

        Args:
            method: The name of a search, such as `"optuna-tpe"` or `"catboost/optuna-tpe"`.

        Returns:
            The value of each active hyperparameter.

        Raises:
            InputError: The run has no search of this name.
        """
        if method not in (searches := self.analysis.get_method_names("search")):
            raise make_unknown_name_error("search", method, searches)
        results = self.analysis.results
        params = dict(results.models[method].members[0].params)
        space = results.model_spaces.get(results.get_custom_model_name(method))
        return space.restore_tuples(params) if space else params

    @property
    def importance(self) -> pd.Series:
        """Each feature's permutation importance for the recommended method, largest first."""
        return profile.compute_feature_importance(self.analysis.results)

    @property
    def table(self) -> pd.DataFrame:
        """The loaded table: the features, the target and any sample weights."""
        return self.analysis.results.table.as_frame()

    @property
    def folds(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each outer split's training and test indices into `table`, for scikit-learn's `cv`."""
        return [(split.train, split.test) for split in restore_outer_splits(self.analysis.results)]

    @use_method_signature(_PredictParameters)
    def predict(self, data: NewData, **arguments: Any) -> pd.DataFrame:
        """Predict new rows, with prediction intervals. Several threads may call this at once.

        Args:
            data: Rows with the training table's feature columns: a file path, a DataFrame, a list
                of dicts, a dict of columns, or one row as a dict or a Series.

        Returns:
            The rows of `data` with the added columns `prediction`, `prediction_low`,
            `prediction_high`, `out_of_range` and `out_of_range_columns`. With `explain`, it also
            has `explain_base` and one `explain_NAME` per feature. Its `attrs["notes"]` describes
            how a file was read, including any skipped lines.

        Raises:
            InputError: An option is invalid, `data` lacks a feature or cannot be parsed, or the
                method failed in the run or needs a custom model that was not passed.
        """
        options = PredictOptions.from_arguments(arguments)
        result = self._get_predictor(options.models).predict_table(
            data,
            options.method,
            FileFormat.from_arguments(arguments),
            level=options.level,
            keep=options.keep,
            explain=options.explain,
        )
        result.frame.attrs["notes"] = list(result.notes)
        return result.frame

    @use_method_signature(_EvaluateParameters)
    def evaluate(self, data: NewData, **arguments: Any) -> dict[str, Any]:
        """Score a method on new labelled rows.

        Args:
            data: Rows in any form that `predict` takes, with the target column, and the weight
                column if the run has one.

        Returns:
            A dict with the keys `method`, `rows`, `rmse`, `mae`, `r2`, the run's metric,
            `coverage` (of the prediction intervals), `promised` (the run's estimates of those
            scores) and `notes`.

        Raises:
            InputError: An option is invalid, `data` lacks a column or cannot be parsed, or the
                method failed in the run or needs a custom model that was not passed.
        """
        options = InferenceOptions.from_arguments(arguments)
        predictor, file_format = (
            self._get_predictor(options.models),
            FileFormat.from_arguments(arguments),
        )
        return evaluate_run(predictor, data, options.method, file_format, options.level)

    def export(
        self, path: str | Path, method: str | None = None, *, level: float = DEFAULT_INTERVAL_LEVEL
    ) -> Path:
        """Write a method as an ONNX model, with its preprocessing and its prediction intervals.

        The model has one input per feature column, and the outputs `prediction`, `prediction_low`
        and `prediction_high`. Writing it needs the `onnx` extra, and running it only onnxruntime.

        Args:
            path: The file to write or replace. Its suffix must be `.onnx`.
            method: The name of a method of the run. By default, the recommended one.
            level: The fraction of rows that the prediction intervals should cover.

        Returns:
            The path of the file.

        Raises:
            InputError: An argument is invalid, or the method failed or contains a custom model.
        """
        from bench.export.onnx_model import check_exportable, save_onnx, to_onnx

        results, method = self.analysis.results, self._predictor.resolve_method(method)
        check_exportable(results, method)
        model = self._predictor.get_model(method)
        table = results.table
        save_onnx(
            to_onnx(model, results.schema, table.info.columns, table.features, level), Path(path)
        )
        return Path(path)

    @use_method_signature(_InputParameters)
    def prepare_inputs(self, data: NewData, **arguments: Any) -> dict[str, np.ndarray]:
        """Parse rows as `predict` does, into the inputs of an exported model.

        Args:
            data: Rows in any form that `predict` takes.

        Returns:
            A vector of float64 or of strings for each input of the ONNX model and of model.keras.

        Raises:
            InputError: `data` lacks a feature or cannot be parsed.
        """
        info, schema = self.analysis.results.table.info, self.analysis.results.schema
        file_format = FileFormat.from_arguments(arguments)
        rows = read_new_rows(self._predictor.convert_input(data), info, schema, file_format)
        return to_input_arrays(rows.values, list_inputs(schema, info.columns))

    def _get_predictor(self, models: tuple[Any, ...] | None) -> RunPredictor:
        return self._predictor if models is None else RunPredictor(self.analysis, models)

    def _repr_html_(self) -> str:
        return render_notebook_html(self.analysis)

    def __repr__(self) -> str:
        return f"<Run in {self.directory}: {self.verdict}>"


@dataclass(frozen=True)
class Suite:
    """A finished suite, as `run_suite` and `open_suite` return it.

    Attributes:
        directory: The output directory, which has a subdirectory per run.
        runs: The finished runs, by dataset name.
        missing: The error message of each dataset that could not be run, by name.
    """

    directory: Path
    runs: dict[str, Run]
    missing: dict[str, str]

    @property
    def analyses(self) -> dict[str, Analysis]:
        """The `analysis` of each run, by dataset name."""
        return {name: run.analysis for name, run in self.runs.items()}

    @property
    def leaderboard(self) -> pd.DataFrame:
        """One row per method, best first.

        `mean` is the geometric mean of its error relative to linear regression's, and `rank` is its
        mean rank. `better`, `undecided` and `worse` count the datasets on which it is significantly
        better than linear regression, not significantly different, and significantly worse.
        """
        return summarize_methods(self.analyses)

    @property
    def trials(self) -> pd.DataFrame:
        """The trials of all runs, with the dataset name in the first column, `dataset`."""
        trials = pd.concat({name: run.trials for name, run in self.runs.items()}, names=["dataset"])
        return trials.reset_index("dataset").reset_index(drop=True)
