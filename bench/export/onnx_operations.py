"""Interpret a model's operations as ONNX nodes, of the default and the `ai.onnx.ml` domains."""

from functools import partialmethod
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from bench.errors import InputError
from bench.export.onnx_text import add_term_sums
from bench.models.encoders.text import TextEncoder
from bench.models.neural.predictor import Network

ML_DOMAIN = "ai.onnx.ml"
OPSETS = {"": 21, ML_DOMAIN: 5}

Value = str | np.ndarray | int | list[int]
"""The name of a node's output, or a constant."""

_ACTIVATIONS = {
    "relu": "Relu",
    "tanh": "Tanh",
    "sigmoid": "Sigmoid",
    "elu": "Elu",
    "selu": "Selu",
    "gelu": "Gelu",
}


class GraphBuilder:
    """Collects the nodes and the constants of one graph, and names their values."""

    def __init__(self, prefix: str) -> None:
        """`prefix` must not start any name outside this graph."""
        self.nodes: list[NodeProto] = []
        self._prefix = prefix
        self._constants: dict[tuple[Any, ...], TensorProto] = {}

    @property
    def initializers(self) -> list[TensorProto]:
        return list(self._constants.values())

    def add_node(
        self,
        op_type: str,
        *inputs: Value,
        output: str = "",
        output_count: int = 1,
        **attributes: Any,
    ) -> Any:
        """Append a node. Return its output's name, or a list of them if `output_count` is not 1."""
        stem = f"{self._prefix}{op_type}{len(self.nodes)}"
        outputs = [output or stem, *(f"{stem}.{index}" for index in range(1, output_count))]
        names = [x if isinstance(x, str) else self._add_constant(np.asarray(x)) for x in inputs]
        self.nodes.append(helper.make_node(op_type, names, outputs, **attributes))
        return outputs if output_count > 1 else outputs[0]

    def _add_constant(self, array: np.ndarray) -> str:
        content = tuple(array) if array.dtype == object else array.tobytes()
        key = (array.dtype, array.shape, content)
        if key not in self._constants:
            name = f"{self._prefix}constant{len(self._constants)}"
            self._constants[key] = numpy_helper.from_array(array, name)
        return self._constants[key].name


class OnnxInterpreter(GraphBuilder):
    """Has a method for each operation in `bench.models.graph`."""

    def __init__(self, prefix: str, row_indices: str) -> None:
        """The graph processes the rows at `row_indices` of the model's inputs."""
        super().__init__(prefix)
        self._row_indices = row_indices

    add = partialmethod(GraphBuilder.add_node, "Add")
    subtract = partialmethod(GraphBuilder.add_node, "Sub")
    multiply = partialmethod(GraphBuilder.add_node, "Mul")
    divide = partialmethod(GraphBuilder.add_node, "Div")
    minimum = partialmethod(GraphBuilder.add_node, "Min")
    maximum = partialmethod(GraphBuilder.add_node, "Max")
    absolute = partialmethod(GraphBuilder.add_node, "Abs")
    exp = partialmethod(GraphBuilder.add_node, "Exp")
    sqrt = partialmethod(GraphBuilder.add_node, "Sqrt")
    sin = partialmethod(GraphBuilder.add_node, "Sin")
    isnan = partialmethod(GraphBuilder.add_node, "IsNaN")
    equal = partialmethod(GraphBuilder.add_node, "Equal")
    greater = partialmethod(GraphBuilder.add_node, "Greater")
    where = partialmethod(GraphBuilder.add_node, "Where")
    matmul = partialmethod(GraphBuilder.add_node, "MatMul")
    transpose = partialmethod(GraphBuilder.add_node, "Transpose")

    def input(self, name: str) -> str:
        return self.take(name, self._row_indices, 0)

    def cos(self, x: str) -> str:
        """Older versions of onnxruntime have a float64 kernel only for the sine."""
        return str(self.sin(self.add(x, np.array([np.pi / 2]))))

    def remainder(self, x: str, divisor: np.ndarray) -> str:
        """For a positive `divisor`. ONNX's result has the sign of `x`, and NumPy's does not."""
        result = self.add_node("Mod", x, divisor, fmod=1)
        is_negative = self.greater(np.zeros_like(divisor), result)
        return self.where(is_negative, self.add(result, divisor), result)

    def take(self, x: Value, indices: Value, axis: int) -> str:
        return self.add_node("Gather", x, indices, axis=axis)

    def cast(self, x: str, dtype: Any) -> str:
        return self.add_node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def expand_dims(self, x: str, axis: int) -> str:
        return self.add_node("Unsqueeze", x, [axis])

    def reduce_sum(self, x: str, axis: int) -> str:
        return self.add_node("ReduceSum", x, [axis], keepdims=0)

    def concatenate(self, arrays: list[str], axis: int) -> str:
        return self.add_node("Concat", *arrays, axis=axis)

    def stack(self, vectors: list[str], axis: int) -> str:
        matrix = self.add_node("Reshape", self.concatenate(vectors, 0), [len(vectors), -1])
        return self.transpose(matrix) if axis else matrix

    def look_up(self, keys: str, table: dict[Any, int], default: int) -> str:
        attributes: dict[str, Any] = {"values_int64s": [*table.values()], "default_int64": default}
        if isinstance(next(iter(table)), str):
            attributes["keys_strings"] = [*table]
        else:
            attributes["keys_tensor"] = numpy_helper.from_array(np.array([*table], np.float64))
        return self.add_node("LabelEncoder", keys, domain=ML_DOMAIN, **attributes)

    def sum_term_weights(self, texts: str, encoder: TextEncoder) -> str:
        return add_term_sums(self.add_node, self.look_up, texts, encoder)

    def apply_network(self, x: str, network: Network) -> str:
        for kernel, bias, activation in network.list_layers():
            x = self.add_node("Gemm", x, kernel, bias)
            if activation == "silu":
                x = self.multiply(x, self.add_node("Sigmoid", x))
            elif activation in _ACTIVATIONS:
                x = self.add_node(_ACTIVATIONS[activation], x)
            elif activation:
                raise InputError(f"The activation {activation!r} cannot be exported to ONNX.")
        return self.cast(self.add_node("Squeeze", x, [1]), np.float64)

    def sum_trees(self, x: str, roots: np.ndarray, links: np.ndarray, values: np.ndarray) -> str:
        """`TreeEnsemble` numbers splits and leaves separately, and every root must be a split."""
        order = np.sort(roots)
        node_roots = np.repeat(order, np.diff(order, append=len(links)))
        is_leaf = links[:, 1] < 0
        is_split = ~is_leaf
        is_split[roots] = True  # Both branches of a tree without splits lead to its one leaf.
        children = (node_roots[:, None] + links[:, 1:].clip(0))[is_split]
        is_child_leaf = is_leaf[children]
        split_numbers, leaf_numbers = np.cumsum(is_split) - 1, np.cumsum(is_leaf) - 1
        child_numbers = np.where(is_child_leaf, leaf_numbers[children], split_numbers[children])
        sums = self.add_node(
            "TreeEnsemble",
            self.cast(x, np.float64),
            domain=ML_DOMAIN,
            n_targets=1,
            tree_roots=split_numbers[roots].tolist(),
            nodes_featureids=links[is_split, 0].clip(0).tolist(),
            nodes_modes=numpy_helper.from_array(np.zeros(len(children), np.uint8)),  # x <= split
            nodes_splits=numpy_helper.from_array(values[is_split]),
            nodes_truenodeids=child_numbers[:, 0].tolist(),
            nodes_trueleafs=is_child_leaf[:, 0].astype(int).tolist(),
            nodes_falsenodeids=child_numbers[:, 1].tolist(),
            nodes_falseleafs=is_child_leaf[:, 1].astype(int).tolist(),
            leaf_targetids=[0] * int(is_leaf.sum()),
            leaf_weights=numpy_helper.from_array(values[is_leaf]),
        )
        return self.add_node("Squeeze", sums, [1])
