"""Record the array operations of a prediction, so that Keras and ONNX can interpret them.

A fitted model is described once, by the NumPy code of its predictors. On arrays, that code computes
predictions. On `Tensor` inputs, it records each operation, and `interpret` replays the list.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from itertools import count
from typing import Any, ParamSpec, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

Array: TypeAlias = Any
"""A NumPy array or a `Tensor`."""

_Parameters = ParamSpec("_Parameters")
_sequence_numbers = count()


class Tensor(NDArrayOperatorsMixin):
    """The symbolic result of an operation. It supports the NumPy functions that predictors use.

    Attributes:
        name: The name of a NumPy ufunc or of an `operation`, or "input".
        arguments: The operation's arguments: tensors, lists of tensors, and constants.
        example: The result for one example row, which determines the dtype and the rank.
    """

    def __init__(self, name: str, arguments: Sequence[Any], example: np.ndarray) -> None:
        self.name, self.arguments, self.example = name, arguments, example
        self.sequence_number = next(_sequence_numbers)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> "Tensor":
        if ufunc is np.hypot:
            return np.sqrt(operands[0] * operands[0] + operands[1] * operands[1])
        return _record_operation(ufunc.__name__, ufunc, _cast_constants(operands))

    def __array_function__(
        self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any
    ) -> "Tensor":
        return _NUMPY_FUNCTIONS[function](*args, **kwargs)

    def __getitem__(self, key: Any) -> "Tensor":
        """Index each axis with a slice, an integer or a vector. The row axis takes only `:`."""
        result, axis = self, 0
        for index in key if isinstance(key, tuple) else (key,):
            if index is None:
                result = expand_dims(result, axis)
            elif isinstance(index, slice):
                if index != slice(None):
                    result = take(result, np.arange(result.example.shape[axis])[index], axis)
            else:
                result = take(result, np.asarray(index, np.int64), axis)
            axis += not isinstance(index, int | np.integer)
        return result

    def __bool__(self) -> bool:
        raise TypeError("A prediction cannot branch on the value of a Tensor.")

    @property
    def dtype(self) -> np.dtype:
        return self.example.dtype

    @property
    def T(self) -> "Tensor":
        return transpose(self)

    def astype(self, dtype: DTypeLike) -> "Tensor":
        return self if self.dtype == dtype else cast(self, np.dtype(dtype))

    def sum(self, axis: int) -> "Tensor":
        return reduce_sum(self, axis)

    def clip(self, low: Array, high: Array) -> Array:
        tensor: Array = self
        return np.minimum(np.maximum(tensor, low), high)


def operation(function: Callable[_Parameters, Array]) -> Callable[_Parameters, Array]:
    """Make `function` a primitive: with a `Tensor` argument, a call is recorded under its name.

    Each interpreter needs a method of that name. All arguments must be positional.
    """

    untyped: Callable[..., Array] = function

    @wraps(function)
    def call(*arguments: Any) -> Array:
        for argument in arguments:
            if isinstance(argument[0] if isinstance(argument, list) else argument, Tensor):
                return _record_operation(function.__name__, function, arguments)
        return untyped(*arguments)

    return call  # type: ignore[return-value]


def get_row_indices(array: Array) -> Array:
    """Return an index that selects all rows of `array`, whose length may be symbolic."""
    return slice(None) if isinstance(array, Tensor) else np.arange(len(array))


def interpret(outputs: Mapping[str, Tensor], interpreter: Any) -> dict[str, Any]:
    """Call the method of `interpreter` for each operation that `outputs` depend on, in order.

    Each method receives the operation's arguments, with tensors replaced by earlier results.
    """
    required: dict[int, Tensor] = {}
    pending = list(outputs.values())
    while pending:
        if (tensor := pending.pop()).sequence_number not in required:
            required[tensor.sequence_number] = tensor
            pending += _find_tensors(tensor.arguments)
    results: dict[int, Any] = {}
    for number, tensor in sorted(required.items()):
        arguments = _map_tensors(lambda t: results[t.sequence_number], tensor.arguments)
        results[number] = getattr(interpreter, tensor.name)(*arguments)
    return {name: results[tensor.sequence_number] for name, tensor in outputs.items()}


@operation
def take(array: Array, indices: Array, axis: int) -> Array:
    """Like `np.take`, which does not accept a `Tensor` as the indices into a constant."""
    return array.take(indices, axis)


@operation
def cast(array: Array, dtype: np.dtype) -> Array:
    return array.astype(dtype)


@operation
def transpose(array: Array) -> Array:
    return array.T


@operation
def expand_dims(array: Array, axis: int) -> Array:
    return np.expand_dims(array, axis)


@operation
def reduce_sum(array: Array, axis: int) -> Array:
    return array.sum(axis, array.dtype)


@operation
def stack(vectors: list[Array], axis: int) -> Array:
    return np.stack(vectors, axis)


@operation
def concatenate(arrays: list[Array], axis: int) -> Array:
    return np.concatenate(arrays, axis)


@operation
def where(condition: Array, if_true: Array, if_false: Array) -> Array:
    return np.where(condition, if_true, if_false)


def _interpolate(x: Tensor, knots: np.ndarray, values: np.ndarray) -> Tensor:
    """Compute `np.interp` as a sum of clipped ramps. The `knots` must be strictly increasing."""
    if len(knots) == 1:
        return x * 0 + values[0]
    ramps = x[:, None].clip(knots[:-1], knots[1:]) - knots[:-1]
    return ramps @ (np.diff(values) / np.diff(knots)) + values[0]


_NUMPY_FUNCTIONS: dict[Callable[..., Any], Callable[..., Tensor]] = {
    np.where: lambda condition, *values: where(condition, *_cast_constants(values)),
    np.stack: lambda vectors, axis=0: stack(list(vectors), axis),
    np.concatenate: lambda arrays, axis: (
        concatenate(list(arrays), axis) if len(arrays) > 1 else arrays[0]
    ),
    np.interp: _interpolate,
}


def _cast_constants(operands: Sequence[Any]) -> list[Array]:
    """Give the constants the dtype of the tensors, because ONNX has no type promotion."""
    (dtype,) = {tensor.dtype for tensor in _find_tensors(operands)}
    return [x if isinstance(x, Tensor) else np.array(x, dtype, ndmin=1) for x in operands]


def _record_operation(name: str, function: Callable[..., Any], arguments: Sequence[Any]) -> Tensor:
    with np.errstate(all="ignore"):
        return Tensor(name, arguments, function(*_map_tensors(lambda t: t.example, arguments)))


def _find_tensors(arguments: Sequence[Any]) -> list[Tensor]:
    items = (item for x in arguments for item in (x if isinstance(x, list) else (x,)))
    return [item for item in items if isinstance(item, Tensor)]


def _map_tensors(function: Callable[[Tensor], Any], arguments: Sequence[Any]) -> list[Any]:
    def convert(x: Any) -> Any:
        if isinstance(x, list):
            return [*map(convert, x)]
        return function(x) if isinstance(x, Tensor) else x

    return [*map(convert, arguments)]
