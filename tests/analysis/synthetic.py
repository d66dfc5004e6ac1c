"""Build an `Analysis` from synthetic predictions, without training."""

from dataclasses import fields

import numpy as np
import pandas as pd

from bench.analysis.run import Analysis
from bench.config.settings import Settings
from bench.data.table import Table, TableInfo
from bench.storage.results import Method, Results, RunInfo


def make_analysis(residuals, *, target=None, x=None, metric="rmse", trials=None, **table_fields):
    """Return an analysis with these `residuals` by method.

    Row i is tested in fold i % 5, and the method `mean` predicts 0.
    """
    row_indices = np.arange(len(next(iter(residuals.values()))))
    target = 10.0 * np.cos(row_indices) if target is None else target
    features = pd.DataFrame({"x": row_indices.astype(float) if x is None else x})
    residuals = {"mean": -target, "linear": 99, "best_linear": 99} | residuals
    methods = tuple(Method(name=name, kind="baseline", seconds=0) for name in residuals)
    predictions = pd.DataFrame(
        {"row": row_indices, "repeat": 0, "fold": row_indices % 5, "target": target}
        | {name: target + residual for name, residual in residuals.items()}
    )
    fold_size = len(row_indices) // 5
    splits = pd.DataFrame({"split": [f"0.{fold}" for fold in range(5)], "test_rows": fold_size})
    values = {
        "info": RunInfo.model_construct(settings=Settings(metric=metric), methods=methods),
        "table": Table(
            TableInfo(name="", target="y", columns=()), features, target, **table_fields
        ),
        "predictions": predictions,
        "splits": splits.assign(train_rows=4 * fold_size),
        "trials": trials,
    }
    return Analysis(Results(**{field.name: values.get(field.name) for field in fields(Results)}))
