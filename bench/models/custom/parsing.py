"""Load the custom models that the option `models` specifies."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bench.config.settings import Metric
from bench.config.source import Source
from bench.config.tunable import Tunable
from bench.data.encoding import Schema, to_arrays
from bench.data.table import Table
from bench.errors import InputError, format_option
from bench.io.column_names import make_unique_names
from bench.models.custom import inputs, regressors
from bench.models.custom.boosters import create_booster
from bench.models.custom.fingerprint import compute_fingerprint
from bench.models.custom.inputs import selects_column
from bench.models.custom.learner import CustomModel
from bench.models.custom.regressor_space import read_regressor_space
from bench.models.custom.source_frame import add_source_frame, hash_source_frame
from bench.models.preprocessing import fit_feature_map
from bench.utils.formatting import format_list
from bench.utils.imports import import_object
from bench.utils.keras_import import check_backend, suppress_tensorflow_logs


def prepare_models(
    specs: Iterable[Any], table: Table, source: Source, metric: Metric
) -> tuple[Table, tuple[CustomModel, ...]]:
    """Load the models of a new run, whose `table` was loaded from `source`.

    The returned table has a source frame if a model takes it, and notes on the models' inputs.
    """
    if not (specs := list(specs)):
        return table, ()
    estimators = _list_scikit_learn_models(specs)
    table = add_source_frame(
        table, source, lambda name: any(selects_column(e, name) for e in estimators)
    )
    models = load_models(specs, table, metric)
    if not any(model.takes_frame for model in models):
        table = replace(table, source_frame=None)
    return table.with_notes(*_describe_inputs(models, table)), tuple(models)


def load_models(specs: Iterable[Any], table: Table, metric: Metric) -> list[CustomModel]:
    """Load each spec: a model, a dict of models by name, or names separated by commas."""
    sources: dict[str, Any] = {}
    for name, source in (pair for spec in specs for pair in _list_named_models(spec)):
        if sources.setdefault(name, source) is not source and sources[name] != source:
            raise InputError(f"Two models are called {name!r}. Label one, as in mine={name}.")
        if not name or "/" in name:
            raise InputError(f"A model's name must be non-empty and have no slash: got {name!r}.")
    models = []
    for name, source in sources.items():
        try:
            models.append(_load_model(name, source, table, metric))
        except InputError as error:
            raise InputError(f"The model {name}: {error}", "models") from error.__cause__
    if table.source_frame is None:
        return models
    digest = hash_source_frame(table.source_frame)
    return [replace(model, input_digest=digest) if model.takes_frame else model for model in models]


def _list_scikit_learn_models(specs: Iterable[Any]) -> list[Any]:
    models = []
    for _, source in (pair for spec in specs for pair in _list_named_models(spec)):
        if isinstance(source, str) and ":" in source:
            with suppress(InputError), suppress_tensorflow_logs():  # `load_models` reports it.
                source = import_object(source, "it from")
        models.append(source.model if isinstance(source, Tunable) else source)
    return [m for m in models if hasattr(m, "get_params") and not isinstance(m, type)]


def _list_named_models(spec: Any) -> list[tuple[str, Any]]:
    if isinstance(spec, Mapping):
        return [(str(name), source) for name, source in spec.items()]
    if isinstance(spec, str):
        parts = [part.strip().rpartition("=") for part in spec.split(",") if part.strip()]
        return [(label or source.rpartition(":")[2], source) for label, _, source in parts]
    if isinstance(spec, CustomModel):
        return [(spec.name, spec)]
    model = spec.model if isinstance(spec, Tunable) else spec
    return [(getattr(model, "__name__", type(model).__name__), spec)]


def _load_model(name: str, source: Any, table: Table, metric: Metric) -> CustomModel:
    if isinstance(source, CustomModel):
        return source
    is_builtin = isinstance(source, str) and ":" not in source
    if is_builtin:
        source = create_booster(source, metric)
    elif isinstance(source, str):
        with suppress_tensorflow_logs():  # The user's module may import it.
            source = import_object(source, "it from")
    tunable = source if isinstance(source, Tunable) else Tunable(source)
    model = tunable.model
    if hasattr(model, "build") or (callable(model) and not hasattr(model, "fit")):
        return _load_keras_model(name, tunable, table)
    # An unfitted `StackingRegressor` hides `predict`, but its class has it.
    methods = ("fit", "predict", "get_params")
    if not all(hasattr(model, method) or hasattr(type(model), method) for method in methods):
        raise InputError(
            "It should be a scikit-learn regressor, a bench.Tunable, or a KerasTuner function or "
            f"HyperModel, and is {model!r}."
        )
    model = model() if isinstance(model, type) else model
    space, objects = None, regressors.ObjectsByLabel()
    if tunable.space is not None:
        space, objects = read_regressor_space(model, tunable.space, table.training_row_count)
    frame = table.source_frame
    takes_frame = inputs.takes_frame(model, frame) if tunable.frame is None else tunable.frame
    if takes_frame and frame is not None:
        inputs.check_columns(model, frame)
    return CustomModel(
        name,
        type(model).__name__,
        compute_fingerprint((model, takes_frame, is_builtin, objects)),
        partial(regressors.train, model, objects),
        space,
        takes_frame=takes_frame,
        follows_metric=is_builtin,
    )


def _load_keras_model(name: str, tunable: Tunable, table: Table) -> CustomModel:
    check_backend([f"the model {name}"])
    from bench.models.custom.keras_space import discover_space  # TensorFlow takes seconds.

    fingerprint = compute_fingerprint((tunable.model, tunable.frame))
    frame, row_count = table.source_frame, table.training_row_count
    if frame is None:  # A stored run has no source frame unless one of its models took it.
        frame, tunable = table.features, replace(tunable, frame=bool(tunable.frame))
    data = to_arrays(table.features, Schema.from_table(table))
    encoded_width = fit_feature_map(data, np.arange(row_count), "standard", clipping="none").width
    space, trainer, takes_frame = discover_space(tunable, frame, row_count, encoded_width)
    return CustomModel(
        name,
        "Keras model",
        fingerprint,
        trainer,
        space,
        takes_frame=takes_frame,
        follows_metric=trainer.standardizes_target,
        uses_keras=True,
    )


def _describe_inputs(models: list[CustomModel], table: Table) -> list[str]:
    """Return notes on where a model's inputs are not the user's columns, or not the features."""
    notes = []
    is_builtin = [model.follows_metric and not model.uses_keras for model in models]
    if names := [
        f"{model.name} (with a standardized target)" if model.follows_metric else model.name
        for model, builtin in zip(models, is_builtin, strict=True)
        if not (model.takes_frame or builtin)
    ]:
        notes.append(
            f"Features are imputed, standardized and one-hot encoded for {format_list(names)}. "
            "To pass the columns unchanged, use bench.Tunable(model, frame=True)."
        )
    if table.source_frame is not None:
        columns = make_unique_names(table.source_frame.columns)
        if dropped := [repr(name) for name in columns if name not in table.features]:
            names = [model.name for model in models if model.takes_frame]
            notes.append(
                f"The DataFrame for {format_list(names)} includes {format_list(dropped, 10)}. "
                f"To withhold a column, use {format_option('drop')}."
            )
    return notes
