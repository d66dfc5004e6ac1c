"""Generate the Keras code that train.py contains."""

import json
from itertools import pairwise
from textwrap import indent

from bench.models.neural.spec import NetworkSpec


def generate_training_code(spec: NetworkSpec, is_weighted: bool) -> str:
    """Return Keras code that trains the network on scaled `x` and `y`, and any `weights`."""
    layer_code = indent("\n".join(_generate_layer_code(spec)), "    ")
    lines = ["model = keras.Sequential([", layer_code, "])"]
    if not spec.restarts:
        return "\n".join([*lines, _generate_fit_code(spec, str(spec.epochs), is_weighted)])
    stage_epochs = [end - start for start, end in pairwise([0, *spec.restarts, spec.epochs])]
    lines.append(f"for epochs in {stage_epochs}:  # Each promotion starts a new optimizer.")
    return "\n".join([*lines, indent(_generate_fit_code(spec, "epochs", is_weighted), "    ")])


def _generate_layer_code(spec: NetworkSpec) -> list[str]:
    lines: list[str] = []
    if rate := spec.scale_rate:
        initializer = f"kernel_initializer=keras.initializers.Constant(1 / {rate:g})"
        lines.append(f'keras.layers.EinsumDense("rf,f->rf", x.shape[1], {initializer}),')
        lines.append(f"keras.layers.Rescaling({rate:g}),  # Completes a learned scale per input.")
    for depth, units in enumerate((*spec.layers, None)):
        options = f', activation="{spec.activation}"' if units else ""
        if depth == 0 and spec.first_initializer == "normal":
            options += ', kernel_initializer="normal"'
        lines.append(f"keras.layers.Dense({units or 1}{options}),")
        if units and spec.dropout:
            lines.append(f"keras.layers.Dropout({spec.dropout:.4g}),")
    return lines


def _generate_fit_code(spec: NetworkSpec, epochs: str, is_weighted: bool) -> str:
    rate = f"{spec.learning_rate:.4g}"
    if spec.schedule == "cosine":
        steps = f"{epochs} * math.ceil(len(x) / {spec.batch_size})"
        rate = f"keras.optimizers.schedules.CosineDecay({rate}, {steps})"
    optimizer_options = {"adam": f", beta_2={spec.beta_2}", "sgd": f", momentum={spec.momentum}"}
    options = optimizer_options.get(spec.optimizer, "")
    options += f", weight_decay={spec.weight_decay:.4g}" if spec.weight_decay else ""
    optimizer = {"sgd": "SGD", "rmsprop": "RMSprop"}.get(spec.optimizer, spec.optimizer.title())
    rmse_loss = "lambda y, p: keras.ops.sqrt(keras.ops.mean(keras.ops.square(p - y)))"
    loss = rmse_loss if spec.loss == "rmse" else json.dumps(spec.loss)
    weights = ", sample_weight=weights" if is_weighted else ""
    lines = [
        f"rate = {rate}",
        f"optimizer = keras.optimizers.{optimizer}(rate{options})",
        f"model.compile(optimizer, loss={loss})",
        f"model.fit(x, y, batch_size={spec.batch_size}, epochs={epochs}{weights}, verbose=2)",
    ]
    return "\n".join(lines)
