"""A predictor's preprocessed inputs, for arrays and for tensors."""

import numpy as np

from bench.data.encoding import Encoder, FeatureArrays
from bench.models.encoders.text import TextEncoder
from bench.models.graph import Array, Tensor, take
from bench.models.preprocessing import FeatureMap


class Inputs:
    """The inputs that `features` gives some rows, computed on demand by its compiled kernel."""

    def __init__(self, features: FeatureMap, data: FeatureArrays, row_indices: np.ndarray) -> None:
        self.features, self.data, self.row_indices = features, data, row_indices
        # In Python 3.11, `cached_property` has one lock for all instances, which blocks threads.
        self._numeric: Array = None
        self._one_hot_indices: Array = None
        self._dense: Array = None

    @property
    def numeric(self) -> Array:
        """The scaled numeric features, as (rows, numeric inputs) float64."""
        if self._numeric is None:
            self._numeric = self._compute_numeric()
        return self._numeric

    @property
    def one_hot_indices(self) -> Array:
        """The (rows, categorical features) indices of the inputs that are 1, with -1 for none."""
        if self._one_hot_indices is None:
            self._one_hot_indices = self._compute_one_hot_indices()
        return self._one_hot_indices

    @property
    def dense(self) -> Array:
        """All inputs, as (rows, features.width) float32."""
        if self._dense is None:
            self._dense = self._compute_dense()
        return self._dense

    def make_zeros(self) -> Array:
        """Return a float64 zero per row."""
        return np.zeros(len(self.row_indices))

    def multiply(self, weights: np.ndarray) -> Array:
        """Return the float64 product of the inputs and `weights`, without a one-hot matrix."""
        terms = []
        if numeric_count := len(self.features.source_indices):
            terms.append(self.numeric @ weights[:numeric_count])
        if len(self.features.one_hot_indices):  # The index -1 selects the appended zero.
            terms.append(take(np.append(weights, 0.0), self.one_hot_indices, 0).sum(1))
        return sum(terms[1:], terms[0]) if terms else self.make_zeros()

    def encode_categories(self, values: np.ndarray) -> Array:
        """Return the numeric inputs, then `values[one_hot_indices]`, as float32."""
        has_categories = len(self.features.one_hot_indices)
        return self._append_to_numeric(
            take(values, self.one_hot_indices, 0) if has_categories else None
        )

    def _append_to_numeric(self, block: Array | None) -> Array:
        """Return the numeric inputs and `block` as float32, or else one column of zeros."""
        blocks = [self.numeric] if len(self.features.source_indices) else []
        blocks += [] if block is None else [block]
        blocks = [x.astype(np.float32) for x in blocks or [self.make_zeros()[:, None]]]
        return np.concatenate(blocks, axis=1)

    def _compute_numeric(self) -> Array:
        return self.features.transform_numeric(self.data, self.row_indices)

    def _compute_one_hot_indices(self) -> Array:
        return self.features.get_one_hot_indices(self.data, self.row_indices)

    def _compute_dense(self) -> Array:
        return self.features.transform(self.data, self.row_indices)


class TracedInputs(Inputs):
    """The same inputs for `data` of tensors, on which the compiled kernel cannot run.

    Its `texts` are a list with a tensor per column.
    """

    def _compute_numeric(self) -> Array:
        features = self.features
        blocks = [self.data.numeric] if self.data.schema.numeric or self.data.schema.dates else []
        blocks += map(self._apply_encoder, features.encoders)
        x = np.concatenate(blocks, axis=1)[:, features.source_indices]
        x = np.where(np.isnan(x), features.fill_values, x)
        return (x.clip(features.low, features.high) - features.center) / features.scale

    def _compute_one_hot_indices(self) -> Array:
        sizes = [len(categories) + 1 for categories in self.data.schema.categories.values()]
        tables = [row[:n] for row, n in zip(self.features.one_hot_indices, sizes, strict=True)]
        return take(np.concatenate(tables), self.data.codes + np.cumsum([0, *sizes[:-1]]), 0)

    def _compute_dense(self) -> Array:
        table = self.features.one_hot_indices
        input_indices, positions = np.unique(table, return_index=True)
        if not (is_used := input_indices >= 0).any():
            return self._append_to_numeric(None)
        columns = positions[is_used] // table.shape[1]
        return self._append_to_numeric(self.one_hot_indices[:, columns] == input_indices[is_used])

    def make_zeros(self) -> Array:
        # Only an input has the row count. `numeric` has at least one column when it is traced.
        return np.isnan(self.data.numeric[:, 0]).astype(np.float64) * 0

    def _apply_encoder(self, encoder: Encoder) -> Array:
        if not isinstance(encoder, TextEncoder):
            return encoder.transform(self.data, self.row_indices)
        if encoder.digest not in self.data.encoded:
            arguments = [self.data.texts[encoder.column_index], encoder]
            sums: Array = Tensor(
                "sum_term_weights", arguments, np.zeros((1, encoder.weights.shape[1]))
            )
            self.data.encoded[encoder.digest] = encoder.normalize_sums(sums)
        return self.data.encoded[encoder.digest]
