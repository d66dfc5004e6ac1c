"""Find the values in new rows that lie outside a model's training range."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bench.config.settings import Settings
from bench.data.encoding import FeatureArrays, Schema
from bench.data.table import Table
from bench.io.columns.times import is_time_of_day_column
from bench.models.array_predictor import ArrayPredictor
from bench.models.base import Predictor
from bench.models.model import list_components


class RangeChecker:
    """Flags the features that are outside the training range, or that a model clips.

    Args:
        table: The run's table.
        training_data: Its encoded training rows.
        model: The model whose clipping of features and predictions is flagged too, if any.
    """

    def __init__(
        self, table: Table, training_data: FeatureArrays, model: Predictor | None = None
    ) -> None:
        schema = training_data.schema
        components = [c for _, c in list_components(model)] if model else []
        predictors = [c for c in components if isinstance(c, ArrayPredictor)]
        self._names = np.array([*schema.names, table.info.target], object)
        self._target_maps = {
            p.target for p in predictors if 0 < p.target.high - p.target.low < np.inf
        }
        # A date's cyclical features and the missing-value indicators are never out of range.
        self._numeric_features, self._columns = np.unique(
            schema.feature_indices[0], return_index=True
        )
        values = training_data.numeric[:, self._columns]
        minimum, maximum = np.fmin.reduce(values), np.fmax.reduce(values)
        clip_low, clip_high = _find_clip_bounds(predictors, self._columns)
        self._low, self._high = np.fmax(minimum, clip_low), np.fmin(maximum, clip_high)
        for i, name in enumerate(self._names[self._numeric_features]):
            if _is_forecast_axis(table.features[name], table):
                # The outer folds scored this horizon, with the same clipping.
                horizon = (maximum[i] - minimum[i]) / Settings.outer_folds
                self._low[i], self._high[i] = minimum[i], max(clip_high[i], maximum[i] + horizon)
        self._is_unseen = _mark_unseen_codes(schema, training_data.codes)

    def format_flagged_columns(
        self,
        data: FeatureArrays,
        is_missing_category: np.ndarray,
        unparsed: Mapping[str, np.ndarray] | None = None,
        predictions: np.ndarray | None = None,
    ) -> Any:
        """Return the names of each row's flagged columns, as a comma-separated string.

        Args:
            data: The new rows.
            is_missing_category: A mask like `data.codes`. A missing value is never flagged.
            unparsed: Masks of further cells to flag, by column name.
            predictions: The model's predictions. The target is flagged where they are clipped.
        """
        flags = np.zeros((len(data.numeric), len(self._names)), bool)
        values = data.numeric[:, self._columns]
        flags[:, self._numeric_features] = (values < self._low) | (values > self._high)
        is_unseen = self._is_unseen[np.arange(len(self._is_unseen)), data.codes]
        flags[:, data.schema.feature_indices[1]] = is_unseen & ~is_missing_category
        for name, mask in (unparsed or {}).items():
            flags[:, data.schema.names.index(name)] |= mask
        if predictions is not None:
            flags[:, -1] = self._mark_clipped_predictions(data, predictions)
        packed = np.packbits(flags, axis=1)
        _, first_indices, codes = np.unique(
            packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True
        )
        labels = [", ".join(self._names[flags[index]]) for index in first_indices]
        return pd.array(labels, "str").take(codes)

    def _mark_clipped_predictions(self, data: FeatureArrays, predictions: np.ndarray) -> np.ndarray:
        row_indices, is_clipped = np.arange(len(predictions)), np.zeros(len(predictions), bool)
        for target_map in self._target_maps:
            limits = np.array([[target_map.low], [target_map.high]])
            lowest, highest = target_map.trend.restore(limits, data, row_indices)
            tolerance = 1e-9 * (highest - lowest)
            is_clipped |= (predictions <= lowest + tolerance) | (predictions >= highest - tolerance)
        return is_clipped


def _find_clip_bounds(
    predictors: Iterable[ArrayPredictor], columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the range of each of the numeric `columns` within which no predictor clips it."""
    low, high = np.full(len(columns), -np.inf), np.full(len(columns), np.inf)
    for features in {p.features.digest: p.features for p in predictors}.values():
        # A piecewise encoding has several inputs for one column, of which the outer two clip it.
        limits = pd.DataFrame({"low": features.low, "high": features.high})
        limits = limits.groupby(features.source_indices).agg({"low": "min", "high": "max"})
        limits = limits.reindex(columns)
        low, high = np.fmax(low, limits["low"].to_numpy()), np.fmin(high, limits["high"].to_numpy())
    return low, high


def _mark_unseen_codes(schema: Schema, training_codes: np.ndarray) -> np.ndarray:
    """Return a (categorical features, codes) mask of the codes that no training row has."""
    max_code = max(map(len, schema.categories.values()), default=0)
    is_unseen = np.ones((len(schema.categories), max_code + 1), bool)
    is_unseen[np.arange(len(is_unseen)), training_codes] = False
    is_unseen[[name in schema.texts for name in schema.categories]] = False  # New text is normal.
    return is_unseen


def _is_forecast_axis(column: pd.Series, table: Table) -> bool:
    """Return whether `column` is a date or the ordering column of a time-ordered run.

    Such a run was scored on later rows, so later values of `column` are within its intended use.
    """
    if table.order is None:
        return False
    is_date = column.dtype.kind == "M" and not is_time_of_day_column(column)
    return is_date or table.info.is_primary_time_column(str(column.name))
