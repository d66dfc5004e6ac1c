"""Build `FeatureArrays` of tensors from an exported model's inputs, so that `predict` is traced."""

from functools import partial
from itertools import groupby

import numpy as np
import pandas as pd

from bench.data.encoding import (
    DATE_CYCLES,
    FeatureArrays,
    Schema,
    list_numeric_columns,
    to_epoch_days,
)
from bench.export.model_inputs import InputSpec
from bench.io.cells import PANDAS_MISSING_TOKENS, UNIVERSAL_MISSING_TOKENS
from bench.io.columns.categories import parse_categories
from bench.io.columns.parsing import parse_numeric_sentinels
from bench.io.columns.spec import MISSING_CATEGORY
from bench.models.array_predictor import ArrayPredictor
from bench.models.base import Predictor
from bench.models.graph import Array, Tensor, operation, take
from bench.models.model import list_components

_MISSING_TOKENS = (
    *UNIVERSAL_MISSING_TOKENS,
    *PANDAS_MISSING_TOKENS,
    *("N/A", "#N/A", "<NA>", "NaN", "NULL"),
)
# This value equals no integer category, so it can represent NaN, which equals nothing.
_MISSING_INTEGER = 0.5
_MAX_EXACT_PHASES = 10_000


@operation
def look_up(keys: Array, table: dict[str, int] | dict[float, int], default: int) -> Array:
    """Return the int64 value in `table` of each of the `keys`, or else `default`."""
    return np.array([table.get(key, default) for key in keys], np.int64)


def trace_features(
    predictor: Predictor,
    schema: Schema,
    inputs: list[InputSpec],
    training_dates: pd.DataFrame | None = None,
) -> FeatureArrays:
    """Return the counterpart of `to_arrays` for tensors that start at "input" operations.

    Pass the date columns of the training table if the interpreter's sine is not NumPy's.
    """
    specs = {spec.name: spec for spec in inputs}
    tensors = {
        spec.name: Tensor(
            "input", [spec.name], np.array([""], object) if spec.is_string else np.zeros(1)
        )
        for spec in inputs
    }
    values = {name: _mask_sentinels(tensors[name], specs[name]) for name in schema.numeric}
    values |= {name: tensors[name] for name in schema.dates}
    numeric = list_numeric_columns(values, schema, partial(_compute_cycles, training_dates))
    codes = [
        _encode_category(tensors[name], specs[name], categories, is_used)
        for (name, categories), is_used in zip(
            schema.categories.items(), _find_used_categories(predictor), strict=True
        )
    ]
    texts: Array = [tensors[name] for name in schema.texts]
    if not numeric:  # A placeholder, from which a constant prediction gets its row count.
        numeric = [(codes[0] if codes else look_up(texts[0], {"": 0}, 0)).astype(np.float64)]
    all_codes = np.stack(codes, axis=1) if codes else np.empty((0, 0), np.int32)
    return FeatureArrays(schema, np.stack(numeric, axis=1), all_codes, texts)


def _compute_cycles(training_dates: pd.DataFrame | None, name: str, days: Array) -> list[Array]:
    """Return the cyclical features, with NumPy's values at the most frequent training phases.

    A model can depend on their last bit: two days of the week have cosines that differ only by
    rounding, and a bin edge or a tree's threshold may lie between them.
    """
    features = []
    for period, cycles in groupby(DATE_CYCLES, lambda cycle: cycle.period):
        phases = days % period
        if training_dates is None:
            features += [cycle.compute_values(phases) for cycle in cycles]
            continue
        counts = pd.Series(to_epoch_days(training_dates[name]) % period).value_counts()
        frequent = counts.index[:_MAX_EXACT_PHASES].to_numpy()
        indices = look_up(phases, {phase: i for i, phase in enumerate(frequent.tolist())}, -1)
        is_rare = indices == -1
        features += [
            np.where(
                is_rare,
                cycle.compute_values(phases),
                take(cycle.compute_values(frequent), indices, 0),
            )
            for cycle in cycles
        ]
    return features


def _mask_sentinels(values: Array, spec: InputSpec) -> Array:
    for sentinel in parse_numeric_sentinels(spec.column.sentinels):
        values = np.where(values == sentinel, np.nan, values)
    return np.where(np.isnan(values), 0, values) if spec.column.value_format == "tick" else values


def _find_used_categories(predictor: Predictor) -> np.ndarray:
    """Return a (categorical features, codes) mask of those that differ from an unseen category."""
    components = (component for _, component in list_components(predictor))
    tables = [c.features.one_hot_indices for c in components if isinstance(c, ArrayPredictor)]
    return np.any([table != table[:, -1:] for table in tables], axis=0)


def _encode_category(
    values: Array, spec: InputSpec, categories: tuple[str, ...], is_used: np.ndarray
) -> Array:
    """Return the codes of `values`. Missing values get the category that `predict` gives them."""
    codes, unseen_code = {label: code for code, label in enumerate(categories)}, len(categories)
    parsed, _ = parse_categories(pd.Series(_MISSING_TOKENS), categories)
    labels = parsed.astype("str").fillna(MISSING_CATEGORY)
    aliases = {
        t: codes.get(label, unseen_code) for t, label in zip(_MISSING_TOKENS, labels, strict=True)
    }
    missing_code = aliases[MISSING_CATEGORY]
    codes |= aliases | dict.fromkeys(spec.column.sentinels, missing_code)
    if spec.is_string:
        # Parsing shortened the label 2.0 to 2.
        codes = {f"{label}.0": code for label, code in codes.items() if label.isdigit()} | codes
        used = {label: code for label, code in codes.items() if is_used[code]}
        return look_up(values, used | {MISSING_CATEGORY: missing_code}, unseen_code)
    table = {float(label): code for code, label in enumerate(categories) if label and is_used[code]}
    missing_keys = [*parse_numeric_sentinels(spec.column.sentinels).tolist(), _MISSING_INTEGER]
    table |= dict.fromkeys(missing_keys, missing_code)
    return look_up(np.where(np.isnan(values), _MISSING_INTEGER, values), table, unseen_code)
