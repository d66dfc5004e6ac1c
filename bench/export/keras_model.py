"""Interpret a model's operations as one Keras model of built-in layers."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from bench.data.encoding import Schema
from bench.export.keras_text import build_term_sums
from bench.export.model_inputs import InputSpec, list_inputs
from bench.export.tracing import trace_features
from bench.io.columns.spec import Column
from bench.models.encoders.text import TextEncoder
from bench.models.graph import Array, get_row_indices, interpret
from bench.models.model import Model
from bench.models.neural.predictor import Network
from bench.utils.files import write_atomically
from bench.utils.keras_import import import_keras, isolate_keras_state
from bench.utils.process import suppress_warnings

keras = import_keras()
layers, ops = keras.layers, keras.ops

KerasTensor = Any


def to_keras(model: Model, schema: Schema, columns: Iterable[Column] = ()) -> Any:
    """Return a `keras.Model` that predicts as `model` does, with one input per column."""
    inputs = list_inputs(schema, columns)
    data = trace_features(model, schema, inputs)
    prediction: Array = model.predict(data, get_row_indices(data.numeric))
    with suppress_warnings(), isolate_keras_state():
        interpreter = _KerasInterpreter(inputs)
        output = interpret({"prediction": prediction[:, None]}, interpreter)["prediction"]
        for name in interpreter.unused_names:  # Keras rejects an input that is not connected.
            tensor = interpreter.inputs[name]
            output += ops.cast(ops.not_equal(tensor, tensor), "float64") * 0
        keras_model = keras.Model(interpreter.inputs, output, name="tunebench")
        # Layers and operations such as `exp` share one namespace, in which slashes are invalid.
        reserved_names = {operation.name for operation in keras_model.operations}
        for name, tensor in interpreter.inputs.items():
            if name not in reserved_names and "/" not in name:
                keras_model.get_layer(tensor.name).name = name
                tensor.name = name
        return keras_model


def save_model(model: Model, schema: Schema, columns: Iterable[Column], path: Path) -> None:
    """Write the result of `to_keras` to the `.keras` file `path`."""
    with suppress_warnings(), isolate_keras_state(), write_atomically(path) as temporary_path:
        to_keras(model, schema, columns).save(temporary_path)


class _KerasInterpreter:
    """Has a method for each operation in `bench.models.graph`, except those of trees."""

    def __init__(self, inputs: list[InputSpec]) -> None:
        self.inputs = {
            spec.name: keras.Input(
                (1,), dtype="string" if spec.is_string else "float64", name=f"column {number}"
            )
            for number, spec in enumerate(inputs, 1)
        }
        self.unused_names = list(self.inputs)

    def __getattr__(self, name: str) -> Any:
        """Return the function of `keras.ops`, which has NumPy's names and signatures."""
        return getattr(ops, {"remainder": "mod", "reduce_sum": "sum"}.get(name, name))

    def input(self, name: str) -> KerasTensor:
        self.unused_names.remove(name)
        return ops.squeeze(self.inputs[name], 1)

    def cast(self, x: KerasTensor, dtype: np.dtype) -> KerasTensor:
        return ops.cast(x, dtype.name)

    def take(self, x: KerasTensor, indices: KerasTensor, axis: int) -> KerasTensor:
        if isinstance(indices, np.ndarray) and not indices.ndim:  # A scalar cannot be saved.
            return ops.squeeze(ops.take(x, indices[None], axis), axis)
        return ops.take(x, indices, axis)

    def look_up(self, keys: KerasTensor, table: dict[Any, int], default: int) -> KerasTensor:
        values = np.array([*table.values()])
        if keys.dtype == "string":
            indices = layers.StringLookup(vocabulary=[*table], oov_token="\x1f")(keys)
            return ops.take(np.append(default, values), indices, 0)
        # Unlike `IntegerLookup`, this runs on every backend.
        matches = ops.equal(ops.expand_dims(keys, 1), np.array([*table]))
        return ops.add(
            ops.matmul(ops.cast(matches, "int64"), values - default), np.array([default])
        )

    def sum_term_weights(self, texts: KerasTensor, encoder: TextEncoder) -> KerasTensor:
        return build_term_sums(texts, encoder)

    def apply_network(self, x: KerasTensor, network: Network) -> KerasTensor:
        for kernel, bias, activation in network.list_layers():
            layer = layers.Dense(len(bias), activation, kernel_initializer="zeros")
            x = layer(x)
            layer.set_weights([kernel, bias])
        return ops.cast(ops.squeeze(x, 1), "float64")
