"""A custom model with its search space."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from bench.config.settings import SpaceSpec


@dataclass(frozen=True)
class Tunable:
    """A custom model for the option `models`, with a search space or an input format.

    Args:
        model: A scikit-learn regressor, or a KerasTuner build function or `HyperModel`.
        space: The search space, as a dict or a TOML file. Its keys are the regressor's parameters
            or, for KerasTuner, `epochs` and `batch_size`. A dict may contain Optuna and SciPy
            distributions. With None, a regressor is not searched, and a KerasTuner model has the
            space that it declares.
        frame: Whether the model receives the table's columns unchanged, instead of imputed,
            standardized and one-hot encoded features. By default, a model that does its own
            preprocessing or needs none receives them unchanged.
    """

    model: Any
    space: SpaceSpec | None = None
    _: KW_ONLY
    frame: bool | None = None
