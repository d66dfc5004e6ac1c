"""Encode a table's features as numeric, categorical and text arrays, with no fitted parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

import numpy as np
import pandas as pd

from bench.data.table import Table
from bench.io.column_names import make_unique_names
from bench.io.columns.spec import MISSING_CATEGORY
from bench.io.limits import MIN_CATEGORY_COUNT

_MIN_CYCLES = 0.8


class CyclicalFeature(NamedTuple):
    """A calendar feature of a date: `function(2 pi (days mod period) / period)`."""

    name: str
    function: Literal["sin", "cos"]
    period: float

    def compute_values(self, phases: np.ndarray) -> np.ndarray:
        """Return the feature for `phases`, which are days modulo `period`."""
        return getattr(np, self.function)(2 * np.pi * phases / self.period)


DATE_CYCLES = tuple(
    CyclicalFeature(f"{cycle} {function}", function, period)
    for cycle, period in (("year", 365.2425), ("week", 7.0), ("day", 1.0))
    for function in ("sin", "cos")
)


@dataclass(frozen=True)
class Schema:
    """The names, types and categories of the features in `FeatureArrays`."""

    names: tuple[str, ...]
    """All features, in the table's order."""
    numeric: tuple[str, ...]
    dates: tuple[str, ...]
    categories: dict[str, tuple[str, ...]]
    """Each categorical feature's sorted categories. A code is an index into them."""
    missing_indicators: tuple[str, ...]
    """The numeric and date features that have missing values."""
    texts: tuple[str, ...] = ()
    """The text features. One with a frequent value has its repeated values in `categories`."""

    @classmethod
    def from_table(cls, table: Table) -> "Schema":
        return cls.from_frame(table.features, table.info.text_names)

    @classmethod
    def from_frame(cls, features: pd.DataFrame, texts: tuple[str, ...] = ()) -> "Schema":
        categories = {
            name: _list_categories(column, is_text=name in texts)
            for name, column in features.select_dtypes("category").items()
        }
        return cls(
            names=tuple(features),
            numeric=tuple(features.select_dtypes("number")),
            dates=tuple(features.select_dtypes("datetime")),
            categories={
                name: labels for name, labels in categories.items() if labels or name not in texts
            },
            missing_indicators=tuple(
                name
                for name, column in features.items()
                if column.dtype != "category" and column.hasnans
            ),
            texts=texts,
        )

    @cached_property
    def feature_indices(self) -> tuple[np.ndarray, ...]:
        """The index in `names` of each column of `FeatureArrays.numeric`, `codes` and `texts`."""
        date_names = [name for name in self.dates for _ in range(1 + len(DATE_CYCLES))]
        numeric_names = [*self.numeric, *date_names, *self.missing_indicators]
        return tuple(
            pd.Index(self.names).get_indexer(list(names))
            for names in (numeric_names, self.categories, self.texts)
        )

    @cached_property
    def category_codes(self) -> dict[str, dict[str, int]]:
        """The code of each category, for each categorical feature."""
        return {
            name: {category: code for code, category in enumerate(categories)}
            for name, categories in self.categories.items()
        }

    def find_informative_columns(
        self, numeric: np.ndarray, min_cycles: float = _MIN_CYCLES
    ) -> np.ndarray:
        """Return a mask of the columns of `numeric` that a model can learn from.

        `numeric` has rows of `FeatureArrays.numeric`. A cyclical feature needs `min_cycles`
        periods: over a fraction of one, it is nearly collinear with time and extrapolates badly.
        """
        spans = np.fmax.reduce(numeric) - np.fmin.reduce(numeric)
        is_informative, first_indicator = spans > 0, len(spans) - len(self.missing_indicators)
        is_informative[first_indicator:] &= (
            numeric[:, first_indicator:].sum(axis=0) >= MIN_CATEGORY_COUNT
        )
        for days_index in range(len(self.numeric), first_indicator, 1 + len(DATE_CYCLES)):
            for index, cycle in enumerate(DATE_CYCLES, days_index + 1):
                is_informative[index] &= spans[days_index] >= min_cycles * cycle.period
        return is_informative


class Encoder(Protocol):
    """Derives numeric features from a table's columns, with parameters from training rows."""

    @property
    def digest(self) -> bytes:
        """A hash that is equal for encoders that give the same features."""

    def transform(self, data: "FeatureArrays", row_indices: np.ndarray) -> np.ndarray:
        """Return the (rows, features) float64 values."""


@dataclass(frozen=True)
class FeatureArrays:
    """A table's encoded features."""

    schema: Schema
    numeric: np.ndarray
    """(rows, p) float64, NaN where missing: the numeric features, then each date's epoch days and
    cyclical features, then the missing indicators."""
    codes: np.ndarray
    """(rows, c) int32. A category that the schema lacks has the code `len(categories)`."""
    texts: np.ndarray = field(default_factory=lambda: np.empty((0, 0), object))
    """(rows, t) strings, which are empty where missing. It is unused if t is 0."""
    encoders: tuple[Encoder, ...] = ()
    """The encoders that a model which is trained on these arrays must use."""
    encoded: dict[bytes, np.ndarray] = field(default_factory=dict)
    """Encoders' (rows, features) outputs by digest, with NaN in rows that are not yet computed."""
    source_frame: pd.DataFrame | None = None
    """The same rows of `Table.source_frame`."""

    def take(self, row_indices: np.ndarray) -> "FeatureArrays":
        texts = self.texts[row_indices] if self.schema.texts else self.texts
        frame = None if self.source_frame is None else self.source_frame.iloc[row_indices]
        arrays = self.numeric[row_indices], self.codes[row_indices], texts
        return FeatureArrays(self.schema, *arrays, source_frame=frame)

    def replace_features(self, other: "FeatureArrays", from_other: np.ndarray) -> "FeatureArrays":
        """Return a copy with the values of `other` where the mask `from_other` is true.

        The mask has the shape (features,) or (rows, features), in the order of `schema.names`.
        """
        numeric_mask, code_mask, text_mask = (
            from_other[..., indices] for indices in self.schema.feature_indices
        )
        numeric = np.where(numeric_mask, other.numeric, self.numeric)
        codes = np.where(code_mask, other.codes, self.codes)
        texts = np.where(text_mask, other.texts, self.texts) if self.schema.texts else self.texts
        frame = _replace_source_columns(self, other, from_other)
        return FeatureArrays(self.schema, numeric, codes, texts, source_frame=frame)


def _replace_source_columns(
    data: FeatureArrays, other: FeatureArrays, from_other: np.ndarray
) -> pd.DataFrame | None:
    """Do `FeatureArrays.replace_features` for the source frame. Other columns stay unchanged."""
    if data.source_frame is None or other.source_frame is None:
        return None
    frame = data.source_frame.reset_index(drop=True)
    masks = np.broadcast_to(from_other, (len(frame), len(data.schema.names)))
    is_replaced = {
        n: mask for n, mask in zip(data.schema.names, masks.T, strict=True) if mask.any()
    }
    for name, label in zip(make_unique_names(frame.columns), frame.columns, strict=True):
        if name in is_replaced:
            values = other.source_frame[label].reset_index(drop=True)
            frame[label] = values.where(is_replaced[name], frame[label].astype(values.dtype))
    return frame


def to_arrays(features: pd.DataFrame, schema: Schema | None = None) -> FeatureArrays:
    """Encode `features`, typed as in `Table.features`. Pass the training `schema` for new rows."""
    schema = schema or Schema.from_frame(features)
    values = {name: features[name].to_numpy(np.float64) for name in schema.numeric}
    values |= {name: to_epoch_days(features[name]) for name in schema.dates}
    columns = list_numeric_columns(values, schema)
    numeric = np.empty((len(features), len(columns)))
    for index, column in enumerate(columns):
        numeric[:, index] = column
    codes = np.empty((len(features), len(schema.categories)), np.int32)
    for index, (name, categories) in enumerate(schema.categories.items()):
        categorical = features[name].astype("category").array
        category_codes = schema.category_codes[name]
        # pandas gives a missing value the code -1, which selects the last label.
        labels = [*map(str, categorical.categories.tolist()), MISSING_CATEGORY]
        lookup = np.array([category_codes.get(label, len(categories)) for label in labels])
        codes[:, index] = lookup[categorical.codes]
    texts = np.empty((len(features), len(schema.texts)), object)
    for index, name in enumerate(schema.texts):
        categorical = features[name].astype("category").array
        labels = [*map(str, categorical.categories.tolist()), MISSING_CATEGORY]
        texts[:, index] = np.array(labels, object)[categorical.codes]
    return FeatureArrays(schema, numeric, codes, texts)


def _compute_cycles(name: str, days: np.ndarray) -> list[np.ndarray]:
    return [cycle.compute_values(days % cycle.period) for cycle in DATE_CYCLES]


def list_numeric_columns(
    values: Mapping[str, np.ndarray],
    schema: Schema,
    compute_cycles: Callable[[str, np.ndarray], list[np.ndarray]] = _compute_cycles,
) -> list[np.ndarray]:
    """Return the columns of `FeatureArrays.numeric`, from numbers and epoch days by name."""
    columns = [values[name] for name in schema.numeric]
    for name in schema.dates:
        columns += [values[name], *compute_cycles(name, values[name])]
    return columns + [np.isnan(values[name]).astype(float) for name in schema.missing_indicators]


def to_frame(data: FeatureArrays, row_indices: np.ndarray) -> pd.DataFrame:
    """Invert `to_arrays` for these rows, with text as `str`. Unseen categories become missing."""
    schema, numeric = data.schema, data.numeric[row_indices]
    columns: dict[str, object] = dict(zip(schema.numeric, numeric.T, strict=False))
    days = numeric[:, len(schema.numeric) :: 1 + len(DATE_CYCLES)]
    for name, values in zip(schema.dates, days.T, strict=False):
        columns[name] = pd.to_datetime(np.round(values * 86_400_000), unit="ms")
    for (name, categories), codes in zip(
        schema.categories.items(), data.codes[row_indices].T, strict=True
    ):
        categorical = pd.Categorical.from_codes(
            np.where(codes < len(categories), codes, -1), categories
        )
        columns[name] = categorical.set_categories(
            [category for category in categories if category != MISSING_CATEGORY]
        )
    for index, name in enumerate(schema.texts):
        texts = pd.Series(data.texts[row_indices, index], dtype="str")
        columns[name] = texts.mask(texts == MISSING_CATEGORY)
    return pd.DataFrame({name: columns[name] for name in schema.names})


def to_epoch_days(dates: pd.Series) -> np.ndarray:
    """Return `dates` as fractional days since 1970-01-01."""
    return (dates.to_numpy() - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")


def _list_categories(column: pd.Series, is_text: bool) -> tuple[str, ...]:
    counts = column.astype("str").fillna(MISSING_CATEGORY).value_counts(sort=False)
    if is_text and counts.max() < MIN_CATEGORY_COUNT:  # Pooling them all would give a constant.
        return ()
    is_free_text = is_text and len(counts) > len(column) / 2
    return tuple(sorted(counts.index[counts >= (2 if is_free_text else 1)]))
