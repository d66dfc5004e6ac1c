"""Predict new rows with any method of a stored run, without TensorFlow."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from threading import Lock
from typing import Any, cast

import numpy as np
import pandas as pd

from bench.analysis.calibrated_model import CalibratedModel
from bench.analysis.calibration import check_confidence_level
from bench.analysis.run import Analysis
from bench.config.settings import DEFAULT_INTERVAL_LEVEL
from bench.config.source import FileFormat
from bench.data.encoding import FeatureArrays, to_arrays
from bench.data.new_rows import read_new_rows
from bench.errors import InputError, make_unknown_name_error
from bench.inference.encoded_rows import EncodedRows
from bench.inference.ranges import RangeChecker
from bench.inference.records import NewData, convert_records
from bench.inference.row_encoder import RowEncoder
from bench.inference.shapley import estimate_shapley_values
from bench.io.column_names import resolve_names
from bench.io.files.reading import TableInput
from bench.models.base import Predictor
from bench.utils.formatting import format_count


@dataclass(frozen=True)
class PredictionResult:
    """The predictions for a table, the method that made them, and notes for the user."""

    frame: pd.DataFrame
    """The input's columns, followed by the output columns that docs/model.md lists."""
    method: str
    notes: tuple[str, ...]


class RunPredictor:
    """Predicts with the methods of one run, and caches each one's model. It is thread-safe.

    Args:
        analysis: The analysis of the run.
        custom_models: The run's custom models, as passed to `bench.run`. They are needed again
            because a run directory stores no code.
    """

    def __init__(self, analysis: Analysis, custom_models: Iterable[Any] = ()) -> None:
        self.analysis, self._custom_models = analysis, list(custom_models)
        self._cache: dict[str, tuple[CalibratedModel, RangeChecker]] = {}
        self._loading_lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return RunPredictor, (self.analysis, self._custom_models)  # A lock cannot be pickled.

    def predict_table(
        self,
        data: NewData,
        method: str | None,
        file_format: FileFormat,
        *,
        level: float = DEFAULT_INTERVAL_LEVEL,
        keep: Iterable[str] | None = None,
        explain: bool = False,
    ) -> PredictionResult:
        """Return the rows of `data` with their predictions, intervals and out-of-range flags.

        Args:
            data: A file, a frame or records with the run's feature columns.
            method: The method to predict with, or None for the recommended one.
            file_format: The options for reading `data`.
            level: The confidence level of the intervals.
            keep: The input columns to copy to the result, or None for all.
            explain: Whether to add each feature's Shapley value.

        Raises:
            InputError: An argument is invalid, or `data` cannot be read or has no rows.
        """
        method = self.resolve_method(method)
        check_confidence_level(level)
        inputs, parsed = self._encode_rows(data, file_format)
        if keep is not None:
            try:
                names = dict.fromkeys(resolve_names(keep, parsed.column_names, "column to keep"))
            except InputError as error:  # A note may name the encoding that corrupted the name.
                raise InputError(" ".join([str(error), *parsed.notes]), parameter="keep") from None
            inputs = inputs.iloc[:, [parsed.column_names.index(name) for name in names]]
        (model, range_checker), arrays = self._load_model(method), parsed.arrays
        outputs = model.predict_with_intervals(arrays, level)
        y_pred = outputs["prediction"]
        flagged_columns = range_checker.format_flagged_columns(
            arrays, parsed.is_missing_category, parsed.unparsed, y_pred
        )
        outputs["out_of_range"] = np.asarray(flagged_columns != "")
        outputs["out_of_range_columns"] = flagged_columns
        outputs |= self._explain_predictions(model.predictor, arrays, y_pred) if explain else {}
        notes = list(parsed.notes)
        if row_count := outputs["out_of_range"].sum():
            notes.append(
                f"{format_count(row_count, 'row')} outside the training range: see out_of_range."
            )
        if not outputs.keys().isdisjoint(inputs.columns.tolist()):
            inputs = inputs.rename(columns={name: f"{name} (input)" for name in outputs})
        frame = pd.concat([inputs, pd.DataFrame(outputs, inputs.index)], axis=1)
        return PredictionResult(frame, method, tuple(notes))

    def convert_input(self, data: NewData) -> TableInput:
        """Return `data` as a DataFrame, unless it is a path."""
        return convert_records(data, self._row_encoder.ambiguous_nan_names)

    def _encode_rows(
        self, data: NewData, file_format: FileFormat
    ) -> tuple[pd.DataFrame, EncodedRows]:
        """Return the input's columns, as the result shows them, and the encoded rows."""
        results, encoder = self.analysis.results, self._row_encoder
        table = self.convert_input(data)
        is_frame, encoded = isinstance(table, pd.DataFrame), None
        has_options = file_format.decimal or file_format.date_order
        if is_frame and not has_options and results.table.source_frame is None:
            encoded = encoder.encode(table)
        if encoded is None:
            rows = read_new_rows(table, results.table.info, results.schema, file_format)
            if not len(rows.original):
                raise InputError("There are no rows to predict.")
            encoded = EncodedRows.from_parsed(rows, table, results)
            if not is_frame:
                return rows.original.reset_index(drop=True), encoded
        inputs = cast(pd.DataFrame, table)
        return inputs if inputs is data else inputs.infer_objects(), encoded

    @cached_property
    def _row_encoder(self) -> RowEncoder:
        return RowEncoder(self.analysis.results.table.info, self.analysis.results.schema)

    def resolve_method(self, name: str | None) -> str:
        """Return `name`, by default the recommended method. Reject an unknown or a failed one."""
        name, failures = name or self.analysis.recommended, self.analysis.results.info.failures
        if name in failures:
            raise InputError(f"{name} failed in this run: {failures[name]}.", parameter="method")
        if name not in self.analysis.method_names:
            raise make_unknown_name_error("method", name, self.analysis.method_names)
        return name

    def get_model(self, method: str) -> CalibratedModel:
        """Return the model of `method`, which the first call loads or refits."""
        return self._load_model(method)[0]

    def _load_model(self, method: str) -> tuple[CalibratedModel, RangeChecker]:
        if method in self._cache:  # Other methods need not wait for a refit.
            return self._cache[method]
        with self._loading_lock:
            if method not in self._cache:
                results, predictor = self.analysis.results, self._load_or_refit(method)
                is_ensemble = method in results.info.get_method_names("ensemble")
                model = CalibratedModel(
                    predictor,
                    self.analysis.fit_calibration(method),
                    results.trend,
                    is_clipped=is_ensemble and results.clips_ensembles,
                )
                range_checker = RangeChecker(results.table, self.training_data, predictor)
                self._cache[method] = model, range_checker
        return self._cache[method]

    def _load_or_refit(self, method: str) -> Predictor:
        results = self.analysis.results
        stored_model = results.models.get(method)
        if stored_model and stored_model.can_predict:
            return stored_model
        # scikit-learn takes a second to import, and a stored model does not need it.
        from bench.inference.refitting import refit_baseline, refit_custom_members

        if stored_model:
            return refit_custom_members(results, method, self._custom_models)
        return refit_baseline(results, method)

    def _explain_predictions(
        self, model: Predictor, data: FeatureArrays, y_pred: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Return the `explain_` columns, whose sum in each row is `y_pred`."""
        base_value, values = estimate_shapley_values(model, data, self.training_data)
        # Clipping an ensemble to the target's bounds leaves a remainder. Distribute it over the
        # features in proportion to their magnitudes.
        remainders = y_pred - base_value - values.sum(axis=1)
        magnitudes = np.abs(values) + np.finfo(float).tiny
        values += remainders[:, None] * magnitudes / magnitudes.sum(axis=1)[:, None]
        names = (f"explain_{name}{' (feature)' * (name == 'base')}" for name in data.schema.names)
        return {
            "explain_base": np.full(len(values), base_value),
            **dict(zip(names, values.T, strict=True)),
        }

    @cached_property
    def training_data(self) -> FeatureArrays:
        """The encoded training rows."""
        table = self.analysis.results.table
        rows = slice(table.training_row_count)
        arrays = to_arrays(table.features[rows], self.analysis.results.schema)
        frame = table.source_frame
        return arrays if frame is None else replace(arrays, source_frame=frame.iloc[rows])
