"""A custom JAX loop: `scan` over the steps, `vmap` over the folds, one program per shape."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.peers import BATCH_SIZE, LEARNING_RATE, Fold

Weights = list[tuple[jax.Array, jax.Array]]
State = tuple[Weights, Weights, Weights]


def _predict(weights: Weights, values: jax.Array) -> jax.Array:
    for kernel, bias in weights[:-1]:
        values = jax.nn.relu(values @ kernel + bias)
    return (values @ weights[-1][0] + weights[-1][1])[:, 0]


@jax.jit
@jax.vmap
def _fit(weights: Weights, batches: jax.Array, fold: Fold) -> jax.Array:
    inputs, target = jnp.asarray(fold.inputs), jnp.asarray(fold.target)

    def run_step(state: State, numbered_batch: tuple[jax.Array, jax.Array]) -> tuple[State, None]:
        (w, m, v), (t, row_indices) = state, numbered_batch
        g = jax.grad(
            lambda w: jnp.mean((_predict(w, inputs[row_indices]) - target[row_indices]) ** 2)
        )(w)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        rate = LEARNING_RATE * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        w = jax.tree.map(lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-7), w, m, v)
        return (w, m, v), None

    zeros = jax.tree.map(jnp.zeros_like, weights)
    steps = jnp.arange(1.0, len(batches) + 1)
    (weights, _, _), _ = jax.lax.scan(run_step, (weights, zeros, zeros), (steps, batches))
    return _predict(weights, jnp.asarray(fold.test_inputs))


def train(layers: tuple[int, ...], epochs: int, folds: list[Fold]) -> list[np.ndarray]:
    # Weights and batch orders come from NumPy: JAX's own generators would double the compile time.
    rng, fold_count = np.random.default_rng(0), len(folds)
    row_count, feature_count = folds[0].inputs.shape
    weights = []
    for shape in pairwise((feature_count, *layers, 1)):
        kernels = rng.uniform(-1, 1, (fold_count, *shape)) * np.sqrt(6 / sum(shape))
        weights.append((kernels.astype(np.float32), np.zeros((fold_count, shape[1]), np.float32)))
    order = rng.permuted(
        np.tile(np.arange(row_count, dtype=np.int32), (fold_count, epochs, 1)), axis=2
    )
    batches = order.reshape(fold_count, -1)[
        :, : epochs * row_count // BATCH_SIZE * BATCH_SIZE
    ].reshape(fold_count, -1, BATCH_SIZE)
    stacked = Fold(*(np.stack(part) for part in zip(*folds, strict=True)))
    return list(np.asarray(_fit(weights, batches, stacked)))
