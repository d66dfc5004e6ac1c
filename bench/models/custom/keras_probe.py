"""Build a KerasTuner model and call its `fit` without training, to see what it uses."""

import inspect
import io
import re
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bench.errors import InputError
from bench.models.custom import keras_inputs
from bench.models.custom.hypermodels import (
    bind_fit_arguments,
    create_hypermodel,
    seed_global_generators,
)
from bench.models.custom.keras_hyperparameters import Keys, RecordingHyperParameters, ValueChooser
from bench.models.neural.keras_engine import keras
from bench.utils.keras_import import KERAS_LOCK, isolate_keras_state

_ROW_COUNT = 32
_DEFAULT_VALUES = {"epochs": 1, "batch_size": 32, "verbose": 0, "sample_weight": None}
_KEYWORDS = (*_DEFAULT_VALUES, "callbacks", "validation_data")


@dataclass
class Probe:
    """What one configuration did."""

    hp: RecordingHyperParameters
    keywords: set[str]
    """The keyword arguments that its `fit` was last called with."""
    fit_calls: list[dict[str, Any]] = field(default_factory=list)
    """The arguments of each call to `Model.fit`."""
    build_error: Exception | None = None
    fit_error: Exception | None = None
    preprocesses_inputs: bool = False
    raw_input_width: int | None = None
    """The width of its input, if that is declared and is the width of the unscaled columns."""
    allows_standardized_target: bool = True


class Prober:
    def __init__(self, source: Any, frame: pd.DataFrame) -> None:
        """`frame` has the columns that a model may name as its inputs."""
        self._source, self._frame = source, frame[:_ROW_COUNT]
        self._converter = keras_inputs.InputConverter.from_training_inputs(frame)
        self.keys: Keys = {}
        parameters = inspect.signature(create_hypermodel(source).fit).parameters
        required = [
            p.name for p in parameters.values() if p.default is p.empty and p.kind != p.VAR_KEYWORD
        ]
        has_varargs = any(p.kind == p.VAR_POSITIONAL for p in parameters.values())
        if not has_varargs and len([name for name in required if name not in _KEYWORDS]) > 4:
            raise InputError(
                f"Its `fit` requires {', '.join(required)}. It is called with hp, model, x, y and "
                f"any of these keywords: {', '.join(_KEYWORDS)}."
            )
        self.named_keywords = {name for name in _KEYWORDS if name in parameters}
        self._initial_keywords = {"callbacks"} | {
            name
            for name in self.named_keywords
            if name in ("validation_data", "sample_weight")
            or parameters[name].default is inspect.Parameter.empty
        }

    def run(self, choose_value: ValueChooser, **fit_values: int) -> Probe:
        """Probe a configuration, with `fit_values` and any other arguments that `fit` needs."""
        keywords = self._initial_keywords | set(fit_values)
        for _ in _KEYWORDS:
            with (
                KERAS_LOCK,
                isolate_keras_state(),
                seed_global_generators(0),
                redirect_stdout(io.StringIO()),
            ):
                probe = self._run_once(choose_value, keywords, fit_values)
            if (keywords := _adjust_keywords(probe)) == probe.keywords:
                break
        return probe

    def _run_once(
        self, choose_value: ValueChooser, keywords: set[str], fit_values: dict[str, int]
    ) -> Probe:
        probe = Probe(RecordingHyperParameters(choose_value, self.keys), keywords)
        try:
            hypermodel = create_hypermodel(self._source)
            hypermodel.declare_hyperparameters(probe.hp)
            model = hypermodel.build(probe.hp)
        except Exception as error:  # The user's code can raise anything.
            probe.build_error = error
            return probe
        if not isinstance(model, keras.Model):
            raise InputError(f"It should build a Keras model from `hp`, and gave {model!r}.")
        keras_inputs.check_column_inputs(model, self._frame)
        probe.preprocesses_inputs = keras_inputs.preprocesses_inputs(model)

        def record_fit(*args: Any, **kwargs: Any) -> Any:
            probe.fit_calls.append(kwargs := bind_fit_arguments(args, kwargs))
            history = keras.callbacks.History()
            history.epoch, history.history = [0], _MockLogs(_has_validation_rows(kwargs))
            model.history = history
            return history

        model.fit = record_fit
        try:
            rows = self._make_rows(model, probe)
            values = _DEFAULT_VALUES | {"callbacks": [], "validation_data": rows} | fit_values
            hypermodel.fit(probe.hp, model, *rows, **{name: values[name] for name in keywords})
        except Exception as error:  # Real rows may not cause it. If they do, the trial reports it.
            probe.fit_error = error
        # Its `fit` may be what compiles it.
        probe.allows_standardized_target = keras_inputs.allows_standardized_target(model)
        return probe

    def _make_rows(self, model: Any, probe: Probe) -> tuple[Any, np.ndarray]:
        rng, row_count = np.random.default_rng(0), len(self._frame)
        target = rng.uniform(1, 2, row_count).astype(np.float32)
        inputs = self._converter.convert(self._frame, model)
        shape = getattr(model, "input_shape", None)
        if isinstance(inputs, np.ndarray) and shape:
            probe.raw_input_width = shape[1] if shape[1:] == inputs.shape[1:] else None
            inputs = rng.normal(size=(row_count, *shape[1:])).astype(np.float32)
        return inputs, target


class _MockLogs(dict[str, list[float]]):
    def __init__(self, has_validation: bool) -> None:
        super().__init__(loss=[1.0], **({"val_loss": [1.0]} if has_validation else {}))

    def __missing__(self, name: str) -> list[float]:
        if name.startswith("val_") and "val_loss" not in self:
            raise KeyError("validation_data")
        return [1.0]


def _has_validation_rows(kwargs: dict[str, Any]) -> bool:
    return kwargs.get("validation_data") is not None or bool(kwargs.get("validation_split"))


def _adjust_keywords(probe: Probe) -> set[str]:
    """Return the keywords with one that `fit` lacked, or without one that it rejected."""
    message = str(probe.fit_error)
    if isinstance(probe.fit_error, KeyError) and message.strip("'") in _KEYWORDS:
        return probe.keywords | {message.strip("'")}
    pattern = r"(?:multiple values for|unexpected) keyword argument '(\w+)'"
    if isinstance(probe.fit_error, TypeError) and (match := re.search(pattern, message)):
        return probe.keywords - {match[1]}
    for kwargs in probe.fit_calls:
        monitors = [str(getattr(c, "monitor", "")) for c in kwargs.get("callbacks") or ()]
        if any(name.startswith("val_") for name in monitors) and not _has_validation_rows(kwargs):
            return probe.keywords | {"validation_data"}
    return probe.keywords
