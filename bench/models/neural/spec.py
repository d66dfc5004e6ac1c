"""A network's configuration, which with the rows and the seed determines a fit."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from bench.models.neural.kernels.activations import ACTIVATIONS
from bench.models.neural.kernels.losses import Loss
from bench.models.neural.kernels.optimizers import Optimizer
from bench.models.preprocessing import Scaler, TargetScaler

Activation: Any = Literal[*ACTIVATIONS]
PositiveInt = Annotated[int, Field(ge=1)]
Fraction = Annotated[float, Field(ge=0, lt=1)]

DEFAULT_DEPTH = 2
DEFAULT_WIDTH = 64
PARENT_PARAMS = ("depth", "layers", "optimizer")
"""The parameters that determine which others are active."""


class NetworkSpec(BaseModel):
    """A network's hyperparameters, whose names and values have their Keras meanings.

    The field names and defaults are part of cache keys and seeds, so they must not change.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    layers: tuple[PositiveInt, ...] = (DEFAULT_WIDTH,) * DEFAULT_DEPTH
    activation: Activation = "relu"
    dropout: Fraction = 0.0
    scale_rate: Annotated[float, Field(ge=0)] = 0.0
    """The relative learning rate of a trained scale per input, or 0 for no scales."""
    first_initializer: Literal["glorot_uniform", "normal"] = "glorot_uniform"
    optimizer: Optimizer = "adam"
    learning_rate: Annotated[float, Field(gt=0)] = 0.001
    momentum: Fraction = 0.0
    beta_2: Fraction = 0.999
    weight_decay: Annotated[float, Field(ge=0)] = 0.0
    schedule: Literal["constant", "cosine"] = "constant"
    loss: Loss = "mse"
    batch_size: PositiveInt = 32
    epochs: PositiveInt = 100
    restarts: tuple[PositiveInt, ...] = ()
    """The epochs after which the optimizer and the schedule are reset, as on a promotion."""
    scaler: Scaler = "standard"
    target_scaler: TargetScaler = "standard"

    @classmethod
    def from_params(cls, params: Mapping[str, Any]) -> Self:
        """Return the spec of `params`, in which `depth` and `width` may replace `layers`.

        Configurations that train identically give equal specs.
        """
        fields = {name: value for name, value in params.items() if is_active(name, params)}
        depth, width = fields.pop("depth", DEFAULT_DEPTH), fields.pop("width", DEFAULT_WIDTH)
        fields.setdefault("layers", (width,) * depth)
        if fields.get("optimizer") == "sgd":
            fields.setdefault("learning_rate", 0.01)  # Keras's default for SGD alone.
        spec = cls(**fields)
        restarts = sorted({epoch for epoch in spec.restarts if epoch < spec.epochs})
        return spec.model_copy(update={"restarts": tuple(restarts)})

    @property
    def key(self) -> str:
        """A cache key that is unchanged when a field with a default is added."""
        return self.model_dump_json(exclude_defaults=True)

    @property
    def before_last_stage(self) -> Self | None:
        """The spec of the training up to the last restart, or None without restarts."""
        if not self.restarts:
            return None
        return self.model_copy(update={"epochs": self.restarts[-1], "restarts": self.restarts[:-1]})

    @property
    def last_stage(self) -> Self:
        """The spec of the training since the last restart, which is what an engine takes."""
        epochs = self.epochs - max(self.restarts, default=0)
        return self.model_copy(update={"epochs": epochs, "restarts": ()})

    def get_layer_sizes(self, input_count: int) -> tuple[int, ...]:
        return (input_count, *self.layers, 1)


def is_active(name: str, params: Mapping[str, Any]) -> bool:
    """Return whether the parameter `name` has an effect, given the `PARENT_PARAMS` in `params`."""
    if name in ("width", "activation", "dropout", "scale_rate"):
        return bool(params.get("layers", params.get("depth", DEFAULT_DEPTH)))
    required_optimizer = {"momentum": "sgd", "beta_2": "adam"}.get(name)
    return required_optimizer is None or params.get("optimizer", "adam") == required_optimizer
