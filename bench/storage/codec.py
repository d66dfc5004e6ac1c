"""Serialize `Results` as JSON, Parquet and arrays, so that opening a store executes no code."""

import io
import json
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from bench.config.space import Choice, Space
from bench.data.encoding import Encoder
from bench.data.table import TableInfo
from bench.models.base import Predictor
from bench.models.custom.source_frame import dump_source_frame, load_source_frame
from bench.models.model import Model
from bench.storage import shapes
from bench.storage.database import Database, Entry
from bench.storage.migrations import migrate
from bench.storage.predictors import dump_encoder, dump_predictor, load_encoder, load_predictor
from bench.storage.results import Results, RunInfo

Fields = dict[str, Any]

_PREFIX = "results/"
_INDEX_KEY = f"{_PREFIX}index"
# Frames are stored in chunks, because SQLite limits one value to a gigabyte.
_CHUNK_BYTES = 2**28


def write_results(database: Database, results: Results) -> None:
    """Replace the stored results in one transaction."""
    entries: dict[str, Entry] = {}
    predictor_keys: dict[int, str] = {}  # A network may belong to several models.

    def add_encoder(encoder: Encoder) -> str:
        key = f"{_PREFIX}encoder/{encoder.digest.hex()}"
        entries[key] = dump_encoder(encoder)
        return key

    def add_predictor(predictor: Predictor) -> str:
        key = predictor_keys.setdefault(id(predictor), f"{_PREFIX}predictor/{len(predictor_keys)}")
        entries[key] = dump_predictor(predictor, add_encoder)
        return key

    def add_frame(name: str, frame: pd.DataFrame) -> list[str]:
        data = np.frombuffer(frame.to_parquet(index=False), np.uint8)
        chunks = {
            f"{_PREFIX}{name}/{start}": Entry({}, {"parquet": data[start : start + _CHUNK_BYTES]})
            for start in range(0, len(data), _CHUNK_BYTES)
        }
        entries.update(chunks)
        return list(chunks)

    frames = {
        "features": results.table.features,
        "predictions": results.predictions,
        "splits": results.splits,
        "trials": dump_trials(results.trials),
        "searches": results.searches,
        "loss_curves": results.loss_curves,
        "importance": results.importance,
        "effects": results.effects,
    }
    if results.table.ids is not None:
        frames["ids"] = results.table.ids.to_frame()
    if results.table.source_frame is not None:
        frames["source_frame"] = dump_source_frame(results.table.source_frame)
    if results.metric_errors is not None:
        frames["metric_errors"] = results.metric_errors
    fields = {
        "info": _dump_info(results.info),
        "table": _dump_table_info(results.table.info),
        "space": _dump_space(results.space),
        "model_spaces": {name: _dump_space(space) for name, space in results.model_spaces.items()},
        "frames": {name: add_frame(name, frame) for name, frame in frames.items()},
        "models": {
            name: [
                shapes.MEMBER.dump(member, predictors=[*map(add_predictor, member.predictors)])
                for member in model.members
            ]
            for name, model in results.models.items()
        },
    }
    arrays = {
        name: array for name, array in shapes.TABLE.dump(results.table).items() if array is not None
    }
    entries[_INDEX_KEY] = Entry(fields, arrays)
    database.put(entries, delete_prefix=_PREFIX)


def read_results(database: Database) -> Results | None:
    """Return the stored results in the current format, or None if no run has finished."""
    if _INDEX_KEY not in database:
        return None
    index = migrate(database.get(_INDEX_KEY), "index", database.format_version)

    def read_frame(name: str) -> pd.DataFrame:
        chunks = [database.get(key).arrays["parquet"] for key in index.fields["frames"][name]]
        return migrate(
            pd.read_parquet(io.BytesIO(np.concatenate(chunks).data)), name, database.format_version
        )

    @cache
    def read_encoder(key: str) -> Encoder:
        return load_encoder(database.get(key))

    @cache
    def read_predictor(key: str) -> Predictor:
        entry = migrate(database.get(key), "predictor", database.format_version)
        return load_predictor(entry, read_encoder)

    def read_model(members: list[Fields]) -> Model:
        return Model(
            tuple(
                shapes.MEMBER.load(
                    fields, predictors=tuple(map(read_predictor, fields["predictors"]))
                )
                for fields in members
            )
        )

    arrays = dict.fromkeys(shapes.TABLE.attributes) | dict(index.arrays)
    table_info, trials = _load_table_info(index.fields["table"]), read_frame("trials")
    ids = read_frame("ids").iloc[:, 0] if "ids" in index.fields["frames"] else None
    table = shapes.TABLE.load(arrays, info=table_info, features=read_frame("features"), ids=ids)
    frame_names = index.fields["frames"]
    if "source_frame" in frame_names:
        table = replace(table, source_frame=load_source_frame(read_frame("source_frame")))
    results = Results(
        metric_errors=read_frame("metric_errors") if "metric_errors" in frame_names else None,
        info=_load_info(index.fields["info"], database.format_version),
        table=migrate(table, "table", database.format_version),
        space=_load_space(index.fields["space"]),
        model_spaces={
            name: _load_space(fields) for name, fields in index.fields["model_spaces"].items()
        },
        predictions=read_frame("predictions"),
        splits=read_frame("splits"),
        trials=load_trials(trials),
        searches=read_frame("searches"),
        models={name: read_model(members) for name, members in index.fields["models"].items()},
        loss_curves=read_frame("loss_curves"),
        importance=read_frame("importance"),
        effects=read_frame("effects"),
    )
    return migrate(results, "results", database.format_version)


def read_info(database: Database) -> RunInfo | None:
    """Return the finished run's `RunInfo`, or None, without reading its frames and models."""
    if _INDEX_KEY not in database:
        return None
    index = migrate(database.get(_INDEX_KEY), "index", database.format_version)
    return _load_info(index.fields["info"], database.format_version)


def dump_trials(trials: pd.DataFrame) -> pd.DataFrame:
    """Return `trials` with its dicts as JSON text."""
    return trials.assign(
        params=trials["params"].map(json.dumps),
        intermediate_values=trials["intermediate_values"].map(json.dumps),
    )


def load_trials(trials: pd.DataFrame) -> pd.DataFrame:
    """Invert `dump_trials`."""
    return trials.assign(
        params=[json.loads(text) for text in trials["params"]],
        intermediate_values=[
            {int(step): value for step, value in json.loads(text).items()}
            for text in trials["intermediate_values"]
        ],
    )


def _dump_info(info: RunInfo) -> Fields:
    methods = [shapes.METHOD.dump(method) for method in info.methods]
    score = info.unseen_value_score and info.unseen_value_score.model_dump()
    settings = shapes.SETTINGS.dump(info.settings)
    return shapes.RUN_INFO.dump(info, settings=settings, methods=methods, unseen_value_score=score)


def _load_info(fields: Fields, format_version: int) -> RunInfo:
    settings = shapes.SETTINGS.load(fields["settings"])
    methods = [shapes.METHOD.load(method) for method in fields["methods"]]
    return shapes.RUN_INFO.load(fields, format=format_version, settings=settings, methods=methods)


def _dump_table_info(info: TableInfo) -> Fields:
    target, *columns = map(shapes.COLUMN.dump, (info.target_column, *info.columns))
    return shapes.TABLE_INFO.dump(info, columns=columns, target_column=target)


def _load_table_info(fields: Fields) -> TableInfo:
    target, *columns = map(shapes.COLUMN.load, (fields["target_column"], *fields["columns"]))
    return shapes.TABLE_INFO.load(fields, columns=columns, target_column=target)


def _dump_space(space: Space) -> Fields:
    searched = {
        name: shapes.CHOICE.dump(domain)
        if isinstance(domain, Choice)
        else shapes.RANGE.dump(domain)
        for name, domain in space.searched.items()
    }
    conditions = {
        name: shapes.CONDITION.dump(condition) for name, condition in space.conditions.items()
    }
    parts = {"searched": searched, "conditions": conditions}
    return shapes.SPACE.dump(space, **parts, tuple_literals=space.tuple_literals)


def _load_space(fields: Fields) -> Space:
    searched = {
        name: shapes.CHOICE.load(domain) if "values" in domain else shapes.RANGE.load(domain)
        for name, domain in fields["searched"].items()
    }
    conditions = {
        name: shapes.CONDITION.load(condition) for name, condition in fields["conditions"].items()
    }
    parts = {"searched": searched, "conditions": conditions}
    return shapes.SPACE.load(fields, **parts, tuple_literals=fields.get("tuple_literals", {}))
