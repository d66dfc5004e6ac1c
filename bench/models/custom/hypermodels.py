"""Train a KerasTuner build function or `HyperModel`, as KerasTuner's `run_trial` does."""

import inspect
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.models.custom.keras_hyperparameters import (
    Dimension,
    Keys,
    RecordingHyperParameters,
    find_nearest_value,
    kt,
)
from bench.models.custom.keras_inputs import InputConverter
from bench.models.estimators import TrainingData
from bench.models.neural.keras_engine import isolate_keras_session, keras
from bench.utils.keras_import import isolate_keras_state

_VALIDATION_FRACTION = 0.2


@dataclass(frozen=True)
class HyperModelTrainer:
    """A KerasTuner model, and what `discover_space` found out about how to call it."""

    source: Any
    keys: Keys
    fit_keywords: frozenset[str]
    """The keyword arguments to pass to its `fit`."""
    standardizes_target: bool

    def __call__(self, data: TrainingData) -> "_FittedModel":
        def choose_value(key: str, dimension: Dimension, default: Any) -> Any:
            if key not in data.params:
                raise ValueError(
                    f"the hyperparameter {key!r} was not found when the space was explored with "
                    "these conditions; declare it in `declare_hyperparameters`"
                )
            return find_nearest_value(dimension, data.params[key])

        hp = RecordingHyperParameters(choose_value, dict(self.keys))
        center, scale = 0.0, 1.0
        if self.standardizes_target:
            center, scale = data.target.mean(), data.target.std() or 1.0
        with isolate_keras_session(data.seed), seed_global_generators(data.seed):
            hypermodel = create_hypermodel(self.source)
            hypermodel.declare_hyperparameters(hp)
            converter = InputConverter.from_training_inputs(data.inputs)
            fitted = _FittedModel(hypermodel.build(hp), converter, center, scale)
            self._fit(hypermodel, hp, fitted, data)
        return fitted

    def _fit(self, hypermodel: Any, hp: Any, fitted: "_FittedModel", data: TrainingData) -> None:
        def select_rows(row_indices: np.ndarray) -> tuple[Any, np.ndarray]:
            inputs = getattr(data.inputs, "iloc", data.inputs)[row_indices]
            target = (data.target[row_indices] - fitted.center) / fitted.scale
            return fitted.converter.convert(inputs, fitted.model), target.astype(np.float32)

        row_indices = np.arange(len(data.target))
        kwargs = {"callbacks": [], "verbose": 0} | data.params
        if "validation_data" in self.fit_keywords:
            shuffled = np.random.default_rng(data.seed).permutation(row_indices)
            validation_count = max(1, round(_VALIDATION_FRACTION * len(shuffled)))
            kwargs["validation_data"] = select_rows(np.sort(shuffled[:validation_count]))
            row_indices = np.sort(shuffled[validation_count:])
        weights = kwargs["sample_weight"] = (
            None if data.weights is None else data.weights[row_indices]
        )
        model, fit_model = fitted.model, fitted.model.fit
        is_weighted = weights is None or "sample_weight" in self.fit_keywords

        def fit_silently(*args: Any, **options: Any) -> Any:
            nonlocal is_weighted
            options = bind_fit_arguments(args, options)
            if weights is not None and np.shape(options.get("y", ()))[:1] == weights.shape:
                is_weighted, options = True, {"sample_weight": weights} | options
            if data.report_epoch:
                reporter = _EpochReporter(fitted, data.report_epoch)
                options["callbacks"] = [*(options.get("callbacks") or ()), reporter]
            return fit_model(options.pop("x"), options.pop("y", None), **options | {"verbose": 0})

        model.fit = fit_silently
        keywords = {name: kwargs[name] for name in self.fit_keywords}
        hypermodel.fit(hp, model, *select_rows(row_indices), **keywords)
        del model.fit
        if not is_weighted:
            raise TypeError("its `fit` needs a parameter `sample_weight` for the sample weights")


@dataclass(frozen=True)
class _FittedModel:
    model: Any
    converter: InputConverter
    center: float
    scale: float

    def predict(self, inputs: Any) -> np.ndarray:
        with isolate_keras_state():
            outputs = self.model(self.converter.convert(inputs, self.model), training=False)
            return keras.ops.convert_to_numpy(outputs).astype(float) * self.scale + self.center


class _EpochReporter(keras.callbacks.Callback):  # type: ignore[name-defined]
    def __init__(self, fitted: _FittedModel, report_epoch: Callable[[Any], bool]) -> None:
        super().__init__()
        self._fitted, self._report_epoch = fitted, report_epoch

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self._report_epoch(self._fitted):
            self.model.stop_training = True


def bind_fit_arguments(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of a call to `Model.fit` by name."""
    _, *names = inspect.signature(keras.Model.fit).parameters
    return dict(zip(names, args, strict=False)) | kwargs


def create_hypermodel(source: Any) -> Any:
    """Return a `HyperModel` for a build function, a subclass or an instance."""
    source = source() if isinstance(source, type) else source
    if isinstance(source, kt.HyperModel):
        return source
    hypermodel = kt.HyperModel()
    hypermodel.build = source
    return hypermodel


@contextmanager
def seed_global_generators(seed: int) -> Iterator[None]:
    """Seed Python's and NumPy's generators in the block. Keras draws seeds and shuffles there."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
