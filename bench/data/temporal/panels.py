"""Detect panels: one row per entity and period, where a row resembles the entity's previous one."""

from collections.abc import Iterator
from itertools import chain, combinations, islice

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bench.data.temporal.axes import MIN_UNIQUE_FRACTION
from bench.data.temporal.drift import ALPHA, MAX_SAMPLE_ROWS, clip_outliers, regress_out_features

# Forward folds train on at least two periods.
_MIN_PERIODS = 4
_MIN_ROWS_PER_ENTITY = 3
_MIN_CONTINUED_FRACTION = 0.5
_MIN_AUTOCORRELATION = 0.15
_MIN_SAMPLE_ENTITIES = 20
_SCREENING_ROWS = 1_000
_MAX_COMBINED_COLUMNS = 8
_MAX_VERIFIED_KEYS = 3


def find_entity_columns(features: pd.DataFrame, periods: np.ndarray) -> tuple[str, ...]:
    """Return up to three columns that form a panel with the dense ranks `periods`, or none."""
    period_sizes = np.bincount(periods)
    if len(period_sizes) < _MIN_PERIODS or period_sizes.mean() < 1.5:
        return ()
    # Screening on the last periods keeps the search cheap on long and on wide tables.
    window_length = max(2, int(np.searchsorted(period_sizes[::-1].cumsum(), _SCREENING_ROWS)) + 1)
    is_in_window = periods >= len(period_sizes) - window_length
    keys = _screen_keys(features[is_in_window], periods[is_in_window])
    for key in islice(keys, _MAX_VERIFIED_KEYS):
        if is_panel(encode_entities(features, key), periods):
            return key
    return ()


def encode_entities(features: pd.DataFrame, columns: tuple[str, ...]) -> np.ndarray:
    """Return one dense code per distinct combination of `columns`."""
    return _combine_codes([features[name].factorize(use_na_sentinel=False)[0] for name in columns])


def is_panel(entities: np.ndarray, periods: np.ndarray) -> bool:
    """Return whether the codes `entities` and `periods` index a panel of long enough series."""
    is_long = len(entities) >= _MIN_ROWS_PER_ENTITY * (entities.max() + 1)
    return bool(is_long and _is_panel_key(entities, periods))


def is_autocorrelated(
    features: pd.DataFrame, deviations: np.ndarray, entities: np.ndarray, periods: np.ndarray
) -> bool:
    """Test `deviations` from the entity means, both as they are and after a linear fit."""
    row_indices = _sample_rows(entities, periods)
    row_indices = row_indices[
        pd.Series(deviations[row_indices]).groupby(entities[row_indices]).transform("nunique") > 1
    ]
    if not len(row_indices):
        return False
    values = clip_outliers(deviations[row_indices])
    residuals = regress_out_features(features.iloc[row_indices], values, None)
    return any(
        _test_autocorrelation(series, entities[row_indices], periods[row_indices])
        for series in (values, residuals)
        if series.std() > 1e-6 * values.std()
    )


def subtract_means(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return `values` minus the mean of the rows with the same code."""
    return values - _compute_means(values, codes)


def _compute_means(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.bincount(codes, values)[codes] / np.bincount(codes)[codes]


def _combine_codes(columns: list[np.ndarray]) -> np.ndarray:
    codes = columns[0]
    for column in columns[1:]:
        codes = pd.factorize(codes * (column.max() + 1) + column)[0]
    return codes


def _screen_keys(window: pd.DataFrame, periods: np.ndarray) -> Iterator[tuple[str, ...]]:
    """Yield the sets of columns that form a panel in `window`: text first, and smallest first."""
    numeric = window.select_dtypes("number")
    columns = {name: column.cat.codes for name, column in window.select_dtypes("category").items()}
    for name, values in zip(numeric, numeric.to_numpy().T, strict=True):
        if not (values[:_SCREENING_ROWS] % 1 > 0).any():
            columns[name] = values
    codes = {
        str(name): pd.factorize(values, use_na_sentinel=False)[0]
        for name, values in columns.items()
    }
    cardinalities = {name: int(column.max()) + 1 for name, column in codes.items()}
    names = [name for name in codes if 1 < cardinalities[name] <= 0.8 * len(window)]
    min_entity_count = MIN_UNIQUE_FRACTION * len(window) / (np.ptp(periods) + 1)
    combined = (combinations(names[:_MAX_COMBINED_COLUMNS], size) for size in (2, 3))
    for key in chain(combinations(names, 1), *combined):
        if np.prod([cardinalities[name] for name in key], dtype=float) >= min_entity_count:
            # A sample of whole entities has the same duplicate rate; a sample of rows does not.
            max_code = cardinalities[key[0]] * _SCREENING_ROWS // len(window)
            row_indices = np.flatnonzero(codes[key[0]] <= max_code)
            if _is_panel_key(
                _combine_codes([codes[name][row_indices] for name in key]), periods[row_indices]
            ):
                yield key


def _is_panel_key(entities: np.ndarray, periods: np.ndarray) -> bool:
    """Return whether (entity, period) is unique and most entities continue in the next period.

    In a cross-section, a column with enough values to be unique has too many to continue."""
    differences = np.diff(np.sort(entities * (periods.max() + 2) + periods))
    is_unique = bool(np.count_nonzero(differences) + 1 >= MIN_UNIQUE_FRACTION * len(entities))
    earlier_count = np.sum(periods < periods.max())
    return is_unique and bool(
        0 < _MIN_CONTINUED_FRACTION * earlier_count <= np.sum(differences == 1)
    )


def _sample_rows(entities: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """Return the latest rows of randomly chosen entities, sorted by entity and period."""
    entity_count = entities.max() + 1
    sample_size = max(_MIN_SAMPLE_ENTITIES, entity_count * MAX_SAMPLE_ROWS // len(entities))
    is_sampled = np.random.default_rng(0).permutation(entity_count) < sample_size
    row_indices = np.flatnonzero(is_sampled[entities])
    row_indices = row_indices[np.argsort(periods[row_indices], kind="stable")[-MAX_SAMPLE_ROWS:]]
    return row_indices[np.argsort(entities[row_indices], kind="stable")]


def _test_autocorrelation(values: np.ndarray, entities: np.ndarray, periods: np.ndarray) -> bool:
    """Test the pooled lag-1 autocorrelation without entity and period effects, one-sided.

    Period effects are shared by all entities, so they would count the same evidence many times."""
    centred = subtract_means(values, entities)
    scales = np.sqrt(_compute_means(centred**2, entities))
    is_usable = (scales > 1e-9 * values.std()) & (np.bincount(periods)[periods] > 1)
    entities, periods = entities[is_usable], periods[is_usable]
    is_pair = entities[1:] == entities[:-1]
    if not is_pair.any():
        return False
    standardized = centred[is_usable] / scales[is_usable]
    residuals = subtract_means(subtract_means(standardized, periods), entities)
    if residuals.var() < 1e-12:
        return False
    # Centring a series of length T gives its lag-1 products the expected sum -sum(e^2) / T.
    bias = np.sum(residuals**2 / np.bincount(entities)[entities])
    products = (residuals[1:] * residuals[:-1])[is_pair]
    correlation = (products.sum() + bias) / (len(products) * residuals.var())
    degrees_of_freedom = len(products) * (1 - len(np.unique(periods)) / len(periods))
    p_value = ndtr(-correlation * np.sqrt(degrees_of_freedom))
    return bool(correlation >= _MIN_AUTOCORRELATION and p_value < ALPHA)
