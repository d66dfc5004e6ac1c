"""Estimate how a model's prediction changes with each feature, over the observed rows."""

import numpy as np
import pandas as pd

from bench.data.encoding import FeatureArrays, to_frame
from bench.io.columns.spec import MISSING_CATEGORY
from bench.models.base import Predictor

EFFECT_COLUMNS = ["feature", "value", "level", "prediction"]
_MAX_FEATURE_COUNT = 6
_MAX_SAMPLE_ROWS, _BIN_COUNT = 600, 20
_MAX_CATEGORY_COUNT, _ROWS_PER_CATEGORY = 8, 150


def compute_effect_curves(
    model: Predictor, data: FeatureArrays, row_indices: np.ndarray, importance: pd.Series
) -> pd.DataFrame:
    """Return the effect curves of the most important features, in the form of `Results.effects`."""
    sample = np.random.default_rng(0).permutation(row_indices)[:_MAX_SAMPLE_ROWS]
    frame, mean = to_frame(data, sample), model.predict(data, sample).mean()

    def predict_with(subset: pd.DataFrame, name: str, values: object) -> np.ndarray:
        """Predict `subset` with the feature taken from rows of the sample that have `values`."""
        observed = frame[name]
        if name in data.schema.categories:
            observed = observed.astype("str").fillna(MISSING_CATEGORY)
        observed = observed.drop_duplicates()
        indices = pd.Index(observed).get_indexer(np.broadcast_to(np.array(values), len(subset)))
        donors = data.take(sample[observed.index[indices]])
        is_replaced = np.array(data.schema.names, object) == name
        modified = data.take(sample[subset.index]).replace_features(donors, is_replaced)
        return model.predict(modified, np.arange(len(subset)))

    def compute_categorical_effect(name: str) -> list[tuple[float, str, float]]:
        """Return the partial dependence: the mean prediction with all rows set to one category."""
        counts = frame[name].astype("str").fillna(MISSING_CATEGORY).value_counts()
        subset = frame[:_ROWS_PER_CATEGORY]
        offset = mean - model.predict(data, sample[:_ROWS_PER_CATEGORY]).mean()
        return [
            (np.nan, category, predict_with(subset, name, category).mean() + offset)
            for category in counts.index[:_MAX_CATEGORY_COUNT]
        ]

    def compute_numeric_effect(name: str) -> list[tuple[float, str, float]]:
        """Return accumulated local effects (Apley and Zhu 2020): a row varies within its bin."""
        subset = frame[frame[name].notna()]
        values = np.sort(subset[name].to_numpy())
        ranks = np.linspace(0.005, 0.995, _BIN_COUNT + 1) * (len(values) - 1)
        if len(edges := np.unique(values[ranks.round().astype(int)] if len(values) else [])) < 2:
            return []
        bins = np.searchsorted(edges, subset[name].to_numpy()).clip(1, len(edges) - 1)
        upper, lower = (predict_with(subset, name, edges[index]) for index in (bins, bins - 1))
        curve = np.cumsum(np.bincount(bins, upper - lower) / np.bincount(bins).clip(1))
        if edges.dtype.kind == "M":
            edges, values = (
                (dates - np.datetime64(0, "D")) / np.timedelta64(1, "D")
                for dates in (edges, values)
            )
        curve += mean - np.interp(values, edges, curve).mean()
        return [(edge, "", prediction) for edge, prediction in zip(edges, curve, strict=True)]

    records = []
    importance = importance.drop(list(data.schema.texts), errors="ignore")
    for name in importance[importance > 0].nlargest(_MAX_FEATURE_COUNT).index:
        is_categorical = name in data.schema.categories
        compute_effect = compute_categorical_effect if is_categorical else compute_numeric_effect
        records += [(name, *record) for record in compute_effect(name)]
    return pd.DataFrame(records, columns=EFFECT_COLUMNS)
