"""Reject networks that cannot fit in memory, before any is trained."""

import psutil

from bench.config.space import Space
from bench.data.encoding import FeatureArrays
from bench.errors import InputError, format_option
from bench.models.neural.cost import estimate_input_width
from bench.models.neural.spec import NetworkSpec
from bench.models.neural.weights import count_weights

MAX_WEIGHTS = 50_000_000


def check_memory(space: Space, data: FeatureArrays, worker_count: int, network_count: int) -> None:
    """Raise `InputError` if the largest network of `space` exceeds `MAX_WEIGHTS` or the memory.

    `worker_count` fits run concurrently, and the final model has up to `network_count` networks.
    """
    row_count, total_bytes = len(data.numeric), psutil.virtual_memory().total
    width = max(estimate_input_width(data, scaler) for scaler in space.get_extreme_values("scaler"))
    largest = max(_list_largest_specs(space), key=lambda spec: count_weights(spec, width))
    weight_count = count_weights(largest, width)
    batch_size = min(row_count, space.get_bounds("batch_size")[1])
    # A fit holds 5 copies of the weights, 3 of a batch's activations, and its rows, which a
    # baseline copies several times in float64. The final networks are held, stored and exported.
    input_floats = row_count * max(width, 6 * estimate_input_width(data, "standard"))
    floats_per_fit = (
        5 * weight_count + 3 * batch_size * (width + sum(largest.layers)) + input_floats
    )
    required_bytes = 4 * (worker_count * floats_per_fit + 3 * weight_count * network_count)
    description = f"The largest network of {space.name!r}, with layers {list(largest.layers)},"
    if weight_count > MAX_WEIGHTS:
        raise InputError(
            f"{description} has {weight_count:,} weights; the limit is {MAX_WEIGHTS:,}."
        )
    if required_bytes > total_bytes:
        raise InputError(
            f"{description} would need about {required_bytes / 1e9:.0f} GB of memory on this "
            f"table, but this machine has {total_bytes / 1e9:.0f} GB. Use smaller networks, fewer "
            f"{format_option('jobs')} or fewer rows."
        )


def _list_largest_specs(space: Space) -> list[NetworkSpec]:
    if "layers" in space.fixed | space.searched:
        return [NetworkSpec(layers=layers) for layers in space.get_extreme_values("layers")]
    return [NetworkSpec(layers=(space.get_bounds("width")[1],) * space.get_bounds("depth")[1])]
