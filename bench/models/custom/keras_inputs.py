"""Decide whether a custom Keras model gets raw or standardized data, and convert its inputs."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bench.data.encoding import to_epoch_days
from bench.errors import InputError
from bench.io.limits import MAX_CATEGORIES
from bench.models.neural.keras_engine import keras

_PREPROCESSING_LAYERS = {"Normalization", "Rescaling", "Discretization"}
# Keras's own regression losses, which have no parameter in the target's units by default.
_STANDARD_LOSSES = {"mse", "mae", "meansquarederror", "meanabsoluteerror", "huber", "logcosh"}


def get_column_inputs(model: Any) -> dict[str, Any]:
    """Return the input tensors by name, if `model` has one per column rather than one matrix."""
    inputs = getattr(model, "input", None)
    if isinstance(inputs, list | tuple) and len(inputs) > 1:
        return {tensor.name: tensor for tensor in inputs}
    return dict(inputs) if isinstance(inputs, dict) else {}


def preprocesses_inputs(model: Any) -> bool:
    """Return whether `model` is written for the user's values, rather than for scaled ones."""
    layers = [layer for layer in model._flatten_layers() if layer not in model.layers[-1:]]
    class_names = {base.__name__ for layer in layers for base in type(layer).__mro__}
    return bool(get_column_inputs(model) or class_names & _PREPROCESSING_LAYERS)


def allows_standardized_target(model: Any) -> bool:
    """Return whether neither the loss nor the output layer depends on the target's scale."""
    loss, layers = getattr(model, "loss", None), getattr(model, "operations", model.layers)
    is_builtin = isinstance(loss, str) or getattr(loss, "__module__", "").startswith("keras.")
    name = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
    has_standard_loss = (
        is_builtin
        and name.lower().replace("_", "") in _STANDARD_LOSSES
        and getattr(loss, "_fn_kwargs", {}).get("delta", 1) == 1
        and all(
            getattr(type(model), method) is getattr(keras.Model, method)
            for method in ("train_step", "compute_loss")
        )
    )
    if not (has_standard_loss and layers):
        return False
    has_linear_output = getattr(layers[-1], "activation", None) is keras.activations.linear
    bias_initializer = getattr(layers[-1], "bias_initializer", None)
    return has_linear_output and not isinstance(bias_initializer, keras.initializers.Constant)


def check_column_inputs(model: Any, frame: pd.DataFrame) -> None:
    """Raise `InputError` if `model` has an input that no column of `frame` is named after."""
    if missing_names := [name for name in get_column_inputs(model) if name not in frame]:
        raise InputError(
            f"Its input {missing_names[0]!r} is not a column. A model must have one input for all "
            "features, or inputs that are named after their columns."
        )


@dataclass(frozen=True)
class InputConverter:
    """Converts encoded features or a DataFrame to the inputs of a model."""

    fill_values: dict[Any, float]
    """The training median of each numeric column."""
    categories: dict[Any, pd.Index]

    @classmethod
    def from_training_inputs(cls, inputs: Any) -> Self:
        fill_values, categories = {}, {}
        for label, column in inputs.items() if isinstance(inputs, pd.DataFrame) else ():
            if column.dtype.kind in "biufM":
                fill_values[label] = float(np.nan_to_num(_to_numbers(column).median()))
            elif len(values := pd.Categorical(column).categories) <= MAX_CATEGORIES:
                categories[label] = values
        return cls(fill_values, categories)

    def convert(self, inputs: Any, model: Any) -> Any:
        if not isinstance(inputs, pd.DataFrame):
            return (inputs.toarray() if sparse.issparse(inputs) else inputs).astype(np.float32)
        if tensors := get_column_inputs(model):
            columns = {name: self._convert_column(inputs[name], t) for name, t in tensors.items()}
            return columns if isinstance(model.input, dict) else list(columns.values())
        # The order is that of `pandas.get_dummies`.
        blocks = [self._impute_column(inputs[label])[:, None] for label in self.fill_values]
        blocks += [
            categories.get_indexer(inputs[label])[:, None] == np.arange(len(categories))
            for label, categories in self.categories.items()
        ]
        return np.hstack(blocks, dtype=np.float32, casting="unsafe")

    def _impute_column(self, column: pd.Series) -> np.ndarray:
        return _to_numbers(column).fillna(self.fill_values.get(column.name, 0)).to_numpy()

    def _convert_column(self, column: pd.Series, tensor: Any) -> Any:
        if tensor.dtype == "string":
            values = column.astype("str").fillna("").to_numpy(object)
        else:
            values = self._impute_column(column).astype(tensor.dtype)
        return keras.ops.convert_to_tensor(values.reshape(-1, *tensor.shape[1:]), tensor.dtype)


def _to_numbers(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "M":
        return pd.Series(to_epoch_days(column.dt.tz_localize(None)))
    return column.astype(float)
