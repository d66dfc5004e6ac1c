"""Activations and dropout. To add an activation, decorate it with `@register_activation`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import float32 as f32

from bench.models.neural.kernels.jit import compile_inline, compile_kernel, compile_scalar
from bench.models.neural.kernels.simd import hash_counter

ActivationFunction = Callable[[f32], tuple[f32, f32]]

ACTIVATIONS: dict[str, ActivationFunction] = {}
"""The activations by their Keras names. The kernels identify each by its index."""
_ZERO, _HALF, _ONE, _TWO = f32(0), f32(0.5), f32(1), f32(2)


def register_activation(keras_name: str) -> Callable[[ActivationFunction], ActivationFunction]:
    """Register a function from z to (value, derivative) for every space and both engines."""

    def register(function: ActivationFunction) -> ActivationFunction:
        result = function(_HALF)
        if np.shape(result) != (2,) or None in result:
            raise TypeError(
                f"The activation {keras_name!r} must return (value, derivative), but returns "
                f"{result}. Training requires the derivative with respect to z."
            )
        ACTIVATIONS[keras_name] = compile_scalar(function)
        return function

    return register


@compile_scalar
def _exp(x: f32) -> f32:
    """Compute exp(x) as 2^n 2^r with |r| <= 1/2. A libm call would prevent vectorization."""
    power = min(max(x, f32(-30)), f32(30)) * f32(1.4426950408889634)
    n = np.floor(power + _HALF)
    r = power - n
    series = f32(1.5353362e-4)  # The coefficients of Cephes's exp2f.
    series = series * r + f32(1.3398874e-3)
    series = series * r + f32(9.6184374e-3)
    series = series * r + f32(5.5503325e-2)
    series = series * r + f32(2.4022648e-1)
    series = series * r + f32(6.9314720e-1)
    return (series * r + _ONE) * np.int32((np.int32(n) + 127) << 23).view(f32)


@compile_scalar
def _compute_logistic(z: f32) -> f32:
    return _ONE / (_ONE + _exp(-z))


@register_activation("relu")
def _relu(z: f32) -> tuple[f32, f32]:
    return (z, _ONE) if z > _ZERO else (_ZERO, _ZERO)


@register_activation("tanh")
def _tanh(z: f32) -> tuple[f32, f32]:
    value = _TWO * _compute_logistic(_TWO * z) - _ONE
    return value, _ONE - value * value


@register_activation("sigmoid")
def _sigmoid(z: f32) -> tuple[f32, f32]:
    value = _compute_logistic(z)
    return value, value * (_ONE - value)


@register_activation("elu")
def _elu(z: f32) -> tuple[f32, f32]:
    exponential = _exp(z)
    return (z, _ONE) if z > _ZERO else (exponential - _ONE, exponential)


@register_activation("selu")
def _selu(z: f32) -> tuple[f32, f32]:
    value, derivative = _elu(z)
    scale = f32(1.0507009873554805) if z > _ZERO else f32(1.7580993408473766)
    return scale * value, scale * derivative


@register_activation("silu")
def _silu(z: f32) -> tuple[f32, f32]:
    gate, gate_derivative = _sigmoid(z)
    return z * gate, gate + z * gate_derivative


@register_activation("gelu")
def _gelu(z: f32) -> tuple[f32, f32]:
    """Compute z Phi(z), by Abramowitz and Stegun 26.2.17 (error under 1e-7)."""
    density = f32(0.3989422804014327) * _exp(-_HALF * z * z)
    t = _ONE / (_ONE + f32(0.2316419) * abs(z))
    series = f32(1.330274429) * t - f32(1.821255978)
    series = series * t + f32(1.781477937)
    series = series * t - f32(0.356563782)
    series = series * t + f32(0.319381530)
    tail = density * series * t
    cdf = _ONE - tail if z > _ZERO else tail
    return z * cdf, cdf + z * density


def _build_dispatcher(functions: list[ActivationFunction]) -> Any:
    """Return a kernel that branches to one loop per function, so that each loop vectorizes."""
    if len(functions) == 1:
        function = functions[0]

        @compile_kernel
        def apply_function(function_index: int, values: np.ndarray, gradients: np.ndarray) -> None:
            for i in range(len(values)):
                values[i], gradients[i] = function(gradients[i])

        return apply_function

    half = len(functions) // 2
    lower, upper = _build_dispatcher(functions[:half]), _build_dispatcher(functions[half:])

    @compile_inline
    def dispatch(function_index: int, values: np.ndarray, gradients: np.ndarray) -> None:
        if function_index < half:
            lower(function_index, values, gradients)
        else:
            upper(function_index - half, values, gradients)

    return dispatch


_dispatch_activation = _build_dispatcher(list(ACTIVATIONS.values()))


@compile_kernel
def apply_activation(function_index: int, values: np.ndarray, gradients: np.ndarray) -> None:
    """Read the pre-activations from `gradients`, and overwrite them with the derivatives.

    Updating `values` in place would compile to a slow masked store for those that are unchanged.
    """
    _dispatch_activation(function_index, values, gradients)


@compile_kernel
def apply_dropout(rate: float, seed: int, values: np.ndarray, gradients: np.ndarray) -> None:
    """Zero a fraction `rate` of the units, and scale the others by 1 / (1 - rate)."""
    threshold, keep_scale = np.uint32(rate * 2.0**32), f32(1 / (1 - rate))
    start = np.int64(hash_counter(seed))
    for i in range(len(values)):
        factor = keep_scale if hash_counter(start + i) >= threshold else _ZERO
        values[i] *= factor
        gradients[i] *= factor
