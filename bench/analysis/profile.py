"""Descriptive statistics of a run's data."""

import numpy as np
import pandas as pd

from bench.storage.results import Results

_MAX_VIF_ROWS = 20_000


def compute_feature_importance(results: Results) -> pd.Series:
    """Return each feature's mean permutation importance over the folds, in descending order."""
    means = results.importance.groupby("feature", sort=False)["increase"].mean().astype(float)
    return means.sort_values(ascending=False, kind="stable").rename("importance")


def rank_features(results: Results) -> list[str]:
    """Return the feature names by descending importance, followed by the unmeasured ones."""
    return list(
        dict.fromkeys([*compute_feature_importance(results).index, *results.table.features])
    )


def summarize_columns(numeric_frame: pd.DataFrame) -> pd.DataFrame:
    """Return one row of statistics per column.

    An outlier lies more than 1.5 interquartile ranges beyond the `lower` or `upper` quartile.
    """
    lower, median, upper = (row for _, row in numeric_frame.quantile([0.25, 0.5, 0.75]).iterrows())
    margin = 1.5 * (upper - lower)
    columns = {
        "mean": numeric_frame.mean(),
        "std": numeric_frame.std(),
        "min": numeric_frame.min(),
        "lower": lower,
        "median": median,
        "upper": upper,
        "max": numeric_frame.max(),
        "missing": numeric_frame.isna().sum(),
        "outliers": (numeric_frame.lt(lower - margin) | numeric_frame.gt(upper + margin)).sum(),
    }
    return pd.DataFrame(columns)


def compute_variance_inflation(numeric_frame: pd.DataFrame) -> pd.Series:
    """Return 1 / (1 - R2) of each column on the others and an intercept; infinite if collinear."""
    sample = numeric_frame.iloc[:: len(numeric_frame) // _MAX_VIF_ROWS + 1]
    sample = sample.fillna(sample.median())
    sample = sample.loc[:, sample.std() > 0]
    if sample.empty or sample.shape[1] >= len(sample):
        return pd.Series(np.nan, numeric_frame.columns)
    correlations = np.atleast_2d(np.corrcoef(sample.to_numpy(), rowvar=False))
    factors = np.diag(np.linalg.inv(correlations + 1e-12 * np.eye(len(correlations))))
    factors = np.where(factors > 1e8, np.inf, factors)
    return pd.Series(factors, sample.columns).reindex(numeric_frame.columns)
