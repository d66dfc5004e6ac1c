"""Assemble the ONNX model of a predictor and its intervals."""

from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.analysis.calibrated_model import CalibratedModel
from bench.analysis.calibration import check_confidence_level
from bench.config.version import VERSION
from bench.data.encoding import Schema
from bench.errors import InputError, format_option
from bench.export.model_inputs import list_inputs
from bench.export.tracing import trace_features
from bench.io.columns.spec import Column
from bench.models.graph import Tensor, interpret
from bench.storage.results import Results
from bench.utils.files import write_atomically
from bench.utils.formatting import format_list, pluralize

try:
    from onnx import GraphProto, ModelProto, TensorProto, helper

    from bench.export.onnx_operations import OPSETS, GraphBuilder, OnnxInterpreter
except ModuleNotFoundError as error:
    message = "The export needs the onnx package. Install it with: pip install 'tunebench[onnx]'"
    raise InputError(message) from error

_IR_VERSION = 10
# The graph loops over batches of at most this many rows, which bounds its memory use.
_MAX_BATCH_SIZE = 512


def to_onnx(
    model: CalibratedModel,
    schema: Schema,
    columns: Iterable[Column],
    training_dates: pd.DataFrame,
    level: float,
) -> ModelProto:
    """Return a model with one input per feature, whose intervals have the confidence `level`.

    `columns` tell how the features were parsed, and `training_dates` has those of `schema.dates`.
    """
    check_confidence_level(level)
    inputs = list_inputs(schema, columns)
    data = trace_features(model.predictor, schema, inputs, training_dates)
    outputs = model.predict_with_intervals(data, level)
    # Inputs, outputs and intermediate values share one namespace.
    outputs = {
        f"{name} (output)" if name in schema.names else name: y for name, y in outputs.items()
    }
    prefixes = ("_" * length for length in count(1))
    prefix = next(p for p in prefixes if not any(name.startswith(p) for name in schema.names))
    builder = GraphBuilder(prefix)
    _add_batch_loop(builder, schema.names, outputs, f"{prefix}batch/")
    input_types = {True: TensorProto.STRING, False: TensorProto.DOUBLE}
    graph = helper.make_graph(
        builder.nodes,
        "tunebench",
        [_declare_vector(s.name, input_types[s.is_string], s.description) for s in inputs],
        [_declare_vector(name, TensorProto.DOUBLE) for name in outputs],
        builder.initializers,
    )
    onnx_model = helper.make_model(
        graph,
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        producer_name="tunebench",
        producer_version=VERSION,
    )
    helper.set_model_props(onnx_model, {"level": str(level)})
    return onnx_model


def check_exportable(results: Results, method: str) -> None:
    """Raise `InputError` if `method` contains a custom model, which has no array operations."""
    members = results.models[method].members if method in results.models else ()
    if custom_names := sorted({member.name for member in members if not member.predictors}):
        alternatives = [name for name, model in results.models.items() if model.can_predict]
        noun = pluralize("custom model", len(custom_names))
        raise InputError(
            f"Cannot export {method}: it contains the {noun} {format_list(custom_names)}, and only "
            f"built-in models can be exported. Set {format_option('method')} to one of "
            f"{', '.join(alternatives)}.",
            "method",
        )


def save_onnx(model: ModelProto, path: Path) -> None:
    """Write `model` atomically. The suffix must be `.onnx`, so that no other file is replaced."""
    if path.suffix.lower() != ".onnx" or path.is_dir() or not path.parent.is_dir():
        raise InputError(f"{path} must be a file with the suffix .onnx, in an existing directory.")
    with write_atomically(path.resolve()) as temporary_path:
        temporary_path.write_bytes(model.SerializeToString())


def _add_batch_loop(
    builder: GraphBuilder, input_names: Iterable[str], outputs: dict[str, Tensor], prefix: str
) -> None:
    """Compute `outputs` in batches of equal size. The last row is repeated as padding."""
    add = builder.add_node
    # With the maximum, an input that is shorter than another causes an error.
    row_count = add("Max", *(add("Size", name) for name in input_names))
    batch_count = add("Div", add("Add", row_count, _MAX_BATCH_SIZE - 1), _MAX_BATCH_SIZE)
    last_index = add("Sub", row_count, 1)
    batch_size = add("Div", add("Add", last_index, batch_count), add("Max", batch_count, 1))
    body = _build_loop_body(outputs, prefix, batch_size, last_index)
    batches = add("Loop", batch_count, np.array(True), output_count=len(outputs), body=body)
    end = add("Unsqueeze", row_count, [0])
    for name, batch in zip(outputs, batches, strict=True):
        add("Slice", add("Reshape", batch, [-1]), [0], end, output=name)


def _build_loop_body(
    outputs: dict[str, Tensor], prefix: str, batch_size: str, last_index: str
) -> GraphProto:
    iteration, condition, row_indices = (f"{prefix}{x}" for x in ("iteration", "condition", "rows"))
    interpreter = OnnxInterpreter(prefix, row_indices)
    add = interpreter.add_node
    start = add("Mul", iteration, batch_size)
    indices = add("Range", start, add("Add", start, batch_size), 1)
    add("Min", indices, last_index, output=row_indices)
    results = interpret(outputs, interpreter).values()
    declare = helper.make_tensor_value_info
    next_condition = add("Identity", condition)
    return helper.make_graph(
        interpreter.nodes,
        "batch",
        [declare(iteration, TensorProto.INT64, []), declare(condition, TensorProto.BOOL, [])],
        [
            declare(next_condition, TensorProto.BOOL, []),
            *(declare(name, TensorProto.DOUBLE, [None]) for name in results),
        ],
        interpreter.initializers,
    )


def _declare_vector(name: str, element_type: int, description: str = "") -> Any:
    return helper.make_tensor_value_info(name, element_type, ["rows"], description)
