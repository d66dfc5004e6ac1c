"""Serialize predictors and encoders. The stored names are explicit, as in `shapes`."""

import dataclasses
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from bench.data.encoding import Encoder
from bench.models.base import Predictor
from bench.models.encoders.coordinates import DistanceEncoder, LocationEncoder
from bench.models.encoders.text import TextEncoder
from bench.models.linear.predictor import LinearAverage, LinearModel
from bench.models.linear.quadratic import Quadratic
from bench.models.neural.predictor import Network
from bench.models.trees.boosting import Boosted
from bench.models.trees.forest import Forest
from bench.models.trend import NO_TREND, Trend
from bench.storage.database import Entry
from bench.storage.shapes import FEATURE_MAP, NETWORK_SPEC, TARGET_MAP, Shape

_PREDICTOR_SHAPES: dict[str, Shape[Any]] = {
    "network": Shape(Network, weights="weights"),
    "linear": Shape(LinearModel, weights="weights", form="description"),
    "quadratic": Shape(Quadratic, weights="weights"),
    "boosted": Shape(
        Boosted, level_means="level_means", edges="edges", questions="questions", values="values"
    ),
    "forest": Shape(
        Forest, level_means="level_means", roots="roots", links="links", values="values"
    ),
}
_ENCODER_SHAPES: dict[str, Shape[Any]] = {
    "text": Shape(
        TextEncoder,
        column_index="column_index",
        terms="terms",
        weights="weights",
        norm_offset="norm_offset",
    ),
    "distance": Shape(DistanceEncoder, column_indices="column_indices"),
    "location": Shape(
        LocationEncoder, column_indices="column_indices", grids="grids", weights="weights"
    ),
}
_TREND = Shape(Trend, **{field.name: field.name for field in dataclasses.fields(Trend)})


def dump_encoder(encoder: Encoder) -> Entry:
    return _dump_by_kind(encoder, _ENCODER_SHAPES)


def load_encoder(entry: Entry) -> Encoder:
    fields = {k: tuple(v) if isinstance(v, list) else v for k, v in entry.fields.items()}
    return _ENCODER_SHAPES[entry.fields["kind"]].load(fields | dict(entry.arrays))


def _dump_by_kind(value: object, shapes: dict[str, Shape[Any]]) -> Entry:
    """Dump `value` with the one of `shapes` that has its type, whose key becomes its "kind"."""
    (kind,) = (name for name, shape in shapes.items() if shape.kind is type(value))
    attributes = shapes[kind].dump(value)
    arrays = {name: array for name, array in attributes.items() if isinstance(array, np.ndarray)}
    fields = {name: field for name, field in attributes.items() if name not in arrays}
    return Entry(fields | {"kind": kind}, arrays)


def dump_predictor(predictor: Any, add_encoder: Callable[[Encoder], str]) -> Entry:
    """`add_encoder` stores an encoder, which many predictors share, and returns its key."""
    if isinstance(predictor, LinearAverage):
        weights, models = zip(*predictor.components, strict=True)
        entries = [dump_predictor(model, add_encoder) for model in models]
        return Entry(
            {"kind": "average", "weights": weights, "components": [e.fields for e in entries]},
            {f"{i}/{name}": a for i, e in enumerate(entries) for name, a in e.arrays.items()},
        )
    entry = _dump_by_kind(predictor, _PREDICTOR_SHAPES)
    fields = entry.fields | {"width": predictor.features.width}
    fields["encoders"] = [add_encoder(encoder) for encoder in predictor.features.encoders]
    fields["target"] = TARGET_MAP.dump(predictor.target)
    fields["trend"] = _TREND.dump(predictor.target.trend) if predictor.target.trend else None
    if fields["kind"] == "network":
        fields["config"] = NETWORK_SPEC.dump(predictor.config)
    return Entry(fields, FEATURE_MAP.dump(predictor.features, **entry.arrays))


def load_predictor(entry: Entry, read_encoder: Callable[[str], Encoder]) -> Predictor:
    fields = entry.fields
    if fields["kind"] == "average":
        components = []
        for index, weight in enumerate(fields["weights"]):
            prefix = f"{index}/"
            arrays = {
                k.removeprefix(prefix): entry.arrays[k]
                for k in entry.arrays
                if k.startswith(prefix)
            }
            model = load_predictor(Entry(fields["components"][index], arrays), read_encoder)
            components.append((weight, cast(LinearModel, model)))
        return LinearAverage(tuple(components))
    trend = _TREND.load(fields["trend"]) if fields.get("trend") else NO_TREND
    encoders = tuple(map(read_encoder, fields.get("encoders", ())))
    parts: dict[str, Any] = {
        "features": FEATURE_MAP.load(entry.arrays, width=fields["width"], encoders=encoders),
        "target": TARGET_MAP.load(fields["target"], trend=trend),
    }
    if fields["kind"] == "network":
        parts["config"] = NETWORK_SPEC.load(fields["config"])
    return _PREDICTOR_SHAPES[fields["kind"]].load(fields | dict(entry.arrays), **parts)
