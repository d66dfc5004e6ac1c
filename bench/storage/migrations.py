"""Upgrade the parts of a finished run from an earlier store format, in memory."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from bench.config.names import BEST_LINEAR, LEAST_SQUARES
from bench.data.encoding import to_arrays
from bench.data.table import Table
from bench.io.columns.numbers import rules_out_thousands
from bench.models.effects import EFFECT_COLUMNS, compute_effect_curves
from bench.storage.database import FORMAT, Entry
from bench.storage.results import Results

T = TypeVar("T", Entry, pd.DataFrame, Table, Results)


def migrate(stored: T, part: str, format_version: int) -> T:
    """Upgrade `stored` from `format_version` to the current format.

    `part` is "index", "predictor", "table", "results" or the name of a frame.
    """
    for version in range(format_version, FORMAT):
        if upgrade := _UPGRADES_BY_VERSION[version].get(part):
            stored = upgrade(stored)
    return stored


def _upgrade_index_from_1(index: Entry) -> Entry:
    fields, arrays = index.fields, dict(index.arrays)
    fields["info"]["tuners"] = fields["info"]["settings"].pop("tuners")
    fields["info"] |= {
        "explained": fields["info"]["exported"],
        "models": {},
        "reference": LEAST_SQUARES,
    }
    fields["model_spaces"] = {}
    fields["frames"]["effects"] = fields["frames"].pop("coefficients")
    table = fields["table"]
    table |= {"detected": False, "line_word": "row", "weight": None, "plain_file": ""}
    unset_fields = dict.fromkeys(["decimal", "date_order", "unit"])
    table["target_column"] = {
        "name": table["target"],
        "role": "numeric",
        "reason": "",
    } | unset_fields
    for column in (table["target_column"], *table["columns"]):
        column |= {"form": "", "missing": []}
    # Only a search uses conditions, and a run of this format cannot be resumed.
    fields["space"] |= {"conditions": {}, "defaults": {"epochs": 100}, "fidelity": "epochs"}
    for model, members in fields["models"].items():
        for member in members:
            # The lasso is a network without hidden layers, and the only member without parameters.
            is_lasso = model == "ensemble" and member is members[-1] and not member["params"]
            member["name"] = "lasso" if is_lasso and len(members) > 1 else "network"
            member["predictors"] = member.pop("networks")
    if "holdout" in arrays:
        # Format 1 gave all test rows one group and one time, but resampled them individually.
        for name in arrays.keys() & {"groups", "order"}:
            arrays[name] = arrays[name] + np.cumsum(arrays["holdout"])
    return Entry(fields, arrays)


def _upgrade_predictor_from_1(network: Entry) -> Entry:
    network.fields["kind"] = "network"
    network.fields["config"] |= {"restarts": [], "scale_rate": 0.0}
    network.fields["target"]["shift"] = 0.0
    return network


def _upgrade_trials_from_1(trials: pd.DataFrame) -> pd.DataFrame:
    """Charge each trial all of its epochs, since format 1 trained promotions from scratch."""
    return trials.assign(added_epochs=trials["epochs"])


def _upgrade_effects_from_1(coefficients: pd.DataFrame) -> pd.DataFrame:
    """Discard the least-squares coefficients that format 1 stored instead of effect curves."""
    return pd.DataFrame(columns=EFFECT_COLUMNS)


def _upgrade_results_from_1(results: Results) -> Results:
    """Compute the effect curves, which format 1 lacks, from its stored model."""
    results, table = replace(results, clips_ensembles=False), results.table
    if results.info.explained is None:
        return results
    importance = results.importance.groupby("feature", sort=False)["increase"].mean().astype(float)
    model = results.models[results.info.explained]
    row_indices = np.arange(table.training_row_count)
    effects = compute_effect_curves(model, to_arrays(table.features), row_indices, importance)
    return replace(results, effects=effects)


def _upgrade_index_from_2(index: Entry) -> Entry:
    """Add the parsing fields that reproduce how format 2 read its training data."""
    defaults = {"unseen_value_score": None, "reference": BEST_LINEAR}
    index.fields["info"] = defaults | index.fields["info"]
    table = index.fields["table"]
    forms = {"duration": "duration_hh_mm", "minutes and seconds": "duration_mm_ss", "thousands": ""}
    for column in (table["target_column"], *table["columns"]):
        column |= {
            "form": forms.get(column["form"], column["form"]),
            "magnitudes": ["k", "K", "M", "B", "bn"] if column["form"] == "thousands" else [],
            # In training, every value that was not in the column's one unit was missing.
            "affix_policy": "missing",
            "source": "",
            "longitude": "",
            "unit_family": "",
            "base_unit": "",
            "rules_out_thousands": False,
            # A typed source, which has no line numbers, may contain NaN as well as "NA" or "None".
            "nan_is_missing": table["line_word"] == "row",
        }
    return index


def _upgrade_trials_from_2(trials: pd.DataFrame) -> pd.DataFrame:
    """Add the pruning columns. Format 2 had no pruners and stored no penalty for divergence."""
    return trials.assign(reported_score=trials["inner_score"], intermediate_values="{}")


def _upgrade_table_from_2(table: Table) -> Table:
    """Derive `rules_out_thousands` from the training values.

    Format 2 let a new file determine the decimal mark, which now requires this flag.
    """
    columns = tuple(
        column.model_copy(update={"rules_out_thousands": True})
        if column.role == "numeric" and rules_out_thousands(table.features[column.name].to_numpy())
        else column
        for column in table.info.columns
    )
    return replace(table, info=table.info.model_copy(update={"columns": columns}))


_UPGRADES_BY_VERSION: dict[int, dict[str, Callable[[Any], Any]]] = {
    1: {
        "index": _upgrade_index_from_1,
        "predictor": _upgrade_predictor_from_1,
        "trials": _upgrade_trials_from_1,
        "effects": _upgrade_effects_from_1,
        "results": _upgrade_results_from_1,
    },
    2: {
        "index": _upgrade_index_from_2,
        "table": _upgrade_table_from_2,
        "trials": _upgrade_trials_from_2,
    },
}
